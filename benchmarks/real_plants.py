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
SEEING = {"critic_only": "state"}
SMOOTHING = {"action_change_penalty": 2.0}  # chosen on seed 100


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


def mean_of(runs: list[dict[str, Any]], name: str) -> Any:
    return np.mean([run[name] for run in runs], axis=0)


def main() -> None:
    print("Each pair has the plain run first.\n| plant | steps to 99% of the plain gain | return |")
    for plant in HIDDEN:
        sides = [[trained(plant, seed, **keys) for seed in range(5)] for keys in ({}, SEEING)]
        curves = [mean_of(side, "curve") for side in sides]
        first, last = curves[0][0, 1], curves[0][-len(curves[0]) // 10 :, 1].mean()
        aim = first + 0.99 * (last - first)
        steps = [next((f"{x:,.0f}" for x, y in curve if y >= aim), "never") for curve in curves]
        returns = [f"{mean_of(side, 'return'):.6g}" for side in sides]
        print(f"| {plant} | {'; '.join(steps)} | {'; '.join(returns)} |")
    print("\n| plant | mean change | return | share of the gain |")
    for plant in SMOOTHED:
        sides = [[trained(plant, seed, **keys) for seed in range(3)] for keys in ({}, SMOOTHING)]
        first = mean_of(sides[0], "curve")[0, 1]
        (rough, smooth), (plain, own) = (
            [mean_of(x, k) for x in sides] for k in ("change", "return")
        )
        share = (own - first) / (plain - first)
        print(f"| {plant} | {rough:.3g}; {smooth:.3g} | {plain:.6g}; {own:.6g} | {share:.1%} |")


if __name__ == "__main__":
    main()
