"""`critic_only` and smooth actions: `python -m benchmarks.real_plants`. It can be stopped."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

import agents
from benchmarks.suite import plants
from benchmarks.suite.scoring import kept

# A plant's steps, and the noise of each sensor. The other readings have none.
SENSORS = {
    "Reactor": (150_000, {1: 0.3, 2: 0.0}),
    "Crane": (300_000, {0: 20.0, 2: 0.3}),
    "Oven": (100_000, {1: 1.0, 2: 0.0}),
}
HIDDEN, SMOOTHED = ("Reactor", "Crane"), ("Reactor", "Oven")
SMOOTHING = {"action_change_penalty": 1.0}


def sensed(plant: str, with_state: bool = False) -> gymnasium.Env[Any, Any]:
    env, noise = getattr(plants, plant)(), SENSORS[plant][1]

    def read(state: Any) -> dict[str, Any]:
        sensors = env.np_random.normal(state[[*noise]], [*noise.values()]).astype(np.float32)
        return {"sensors": sensors} | ({"state": state} if with_state else {})

    space = {"sensors": Box(-np.inf, np.inf, (len(noise),))}
    space |= {"state": env.observation_space} if with_state else {}
    return gymnasium.wrappers.TransformObservation(env, read, Dict(space))  # type: ignore[arg-type]


def trained(plant: str, seed: int, **keys: Any) -> dict[str, Any]:
    """PPO on its defaults, with four frames."""

    def measure() -> dict[str, Any]:
        kwargs = {"plant": plant, "with_state": "critic_only" in keys}
        cfg = {"environment": sensed, "env_kwargs": kwargs, "total_steps": SENSORS[plant][0]}
        with agents.PPOAgent(
            cfg | {"frame_stack": 4, "log_dir": None} | keys, seed, quiet=True
        ) as agent:
            history, result = agent.learn().history, agents.evaluate_policy(agent, episodes=30)
        curve = [x for x in zip(history["step"], history["episode_return"], strict=True) if x[1]]
        return {"curve": curve, "return": result.mean_return, "change": result.mean_action_change}

    name = "-".join([plant, str(seed), *(f"{name}={x}" for name, x in keys.items())])
    return kept(f"real_plants/{name}", measure)


def main() -> None:
    print(
        "| plant | steps to 95% of the plain gain: plain | `critic_only` | last return: plain | `critic_only` |"
    )
    for plant in HIDDEN:
        sides = [
            [trained(plant, x, **keys) for x in range(5)] for keys in ({}, {"critic_only": "state"})
        ]
        curves = [np.mean([run["curve"] for run in side], axis=0) for side in sides]
        first, last = curves[0][0, 1], curves[0][-len(curves[0]) // 10 :, 1].mean()
        reached = [
            next((f"{x:,.0f}" for x, y in curve if y >= first + 0.95 * (last - first)), "never")
            for curve in curves
        ]
        returns = [f"{np.mean([run['return'] for run in side]):.5g}" for side in sides]
        print(f"| {' | '.join([plant, *reached, *returns])} |")
    print("\n| plant | mean change: plain | smoothed | share of the gain |")
    for plant in SMOOTHED:
        sides = [[trained(plant, seed, **keys) for seed in range(3)] for keys in ({}, SMOOTHING)]
        first = np.mean([run["curve"][0][1] for run in sides[0]])
        changes, gains = (
            [np.mean([run[x] for run in side]) for side in sides] for x in ("change", "return")
        )
        print(
            f"| {plant} | {changes[0]:.3g} | {changes[1]:.3g} | {(gains[1] - first) / (gains[0] - first):.1%} |"
        )


if __name__ == "__main__":
    main()
