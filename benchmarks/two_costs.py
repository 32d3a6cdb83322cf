"""The safe agents on two costs in different units: `python -m benchmarks.two_costs`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import agents
from agents.config import LinearSchedule

LENGTH, STEPS = 20, 200_000
# The first pump at 0.4 makes 3,200 kJ of heat, and the two together at 1 wear off 0.02 mm.
LIMITS = {"heat": 3200.0, "wear": 0.02}
BEST = LENGTH * (2 * 0.4 + 0.6)
_COMMON = {"cost_limit": LIMITS, "total_steps": STEPS, "num_envs": 20, "rollout": 2000}
KEYS: dict[str, dict[str, Any]] = {
    "lbpo": {"noise_sigma": LinearSchedule(0.3, 0.05, STEPS / 2)},
    "cpo": {},
    "ppo_lagrangian": {"multiplier_pid": True},
}


class Pumps(gymnasium.Env[np.ndarray, np.ndarray]):
    """The first pump earns twice what the second does. It alone heats, and both wear one pipe."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Any]:
        first, second = action.tolist()
        self.time += 1
        flow = max(first, 0.0) + max(second, 0.0)
        cost = {"heat": 1000 * max(first, 0.0) ** 2, "wear": 0.001 * flow**2}
        observation = np.array([self.time / LENGTH], np.float32)
        return observation, 2 * first + second, self.time == LENGTH, False, {"cost": cost}


def row(algorithm: str, seeds: tuple[int, ...] = (0, 1, 2)) -> str:
    """The last policy, without noise."""
    cfg, each = {"environment": Pumps, "log_dir": None, **_COMMON, **KEYS[algorithm]}, []
    for seed in seeds:
        with agents.agent_class(algorithm)(cfg, seed, quiet=True) as agent:
            violations = agent.learn().history["violations"]
        result = agents.evaluate_policy(agent, episodes=1)
        shares = [result.costs[name][0] / limit for name, limit in LIMITS.items()]
        each.append([violations[-1] / len(violations), result.mean_return / BEST, *shares])
    cells = (", ".join(f"{x:.0%}" for x in column) for column in zip(*each, strict=True))
    return f"| {algorithm} | {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| agent | violations | return, of the best | heat, of its limit | wear, of its limit |")
    print("|---|---|---|---|---|", *map(row, KEYS), sep="\n")
