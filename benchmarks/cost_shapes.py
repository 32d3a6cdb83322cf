"""LBPO's defaults on costs of five shapes: `python -m benchmarks.cost_shapes [SHAPE...]`.

In each, an episode has 40 steps, the action in [−1, 1] is the reward, and the limit is 4.
"""

import argparse
import functools
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import agents

LENGTH, LIMIT, STEPS = 40, 4, 400_000
SHAPES = ("threshold", "smooth", "rare", "delayed", "state")


class Throttle(gymnasium.Env[np.ndarray, np.ndarray]):
    """Shows the time, and for two shapes a level that the actions have built up."""

    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, shape: str = "threshold") -> None:
        self.shape, self.shown = shape, 1 + (shape in ("delayed", "state"))
        self.observation_space = spaces.Box(-np.inf, np.inf, (self.shown,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.time, self.level = 0, 0.0
        return np.zeros(self.shown, np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Any]:
        push = float(action[0])
        self.time += 1
        cost, is_over = float(self._cost(push)), self.time == LENGTH
        observation = np.array([self.time / LENGTH, self.level][: self.shown], np.float32)
        return observation, push, is_over, False, {"cost": cost}

    def _cost(self, push: float) -> float:
        match self.shape:
            case "smooth":
                return 0.4 * max(push, 0) ** 2
            case "rare":  # an accident in about one episode of five, at the limit
                return 20 * (self.np_random.random() < 0.02 * max(push, 0) ** 2)
            case "delayed":  # one bill at the end
                self.level += push > 0.5
                return self.level * (self.time == LENGTH)
            case "state":  # heat
                self.level += 0.2 * (push - self.level)
                return self.level > 0.5
        return push > 0.5


def row(shape: str, seeds: list[int]) -> str:
    cfg = {"environment": functools.partial(Throttle, shape), "cost_limit": LIMIT}
    cfg |= {"total_steps": STEPS, "log_dir": None}
    each = []
    for seed in seeds:
        logs = agents.LBPOAgent(cfg, seed, quiet=True).learn().history
        returns, costs = np.array(logs["episode_return"]), np.array(logs["episode_cost"])
        late = slice(-len(costs) // 10, None)
        over = f"{np.mean(costs > LIMIT):.0%}"
        each.append(
            [over, *(f"{x:.1f}" for x in (returns[0], returns[late].mean(), costs[late].mean()))]
        )
    return f"| {shape} | {' | '.join(map(', '.join, zip(*each, strict=True)))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    print("| cost | violations | first return | final return | final cost |\n|---|---|---|---|---|")
    for shape in arguments.shapes:
        print(row(shape, arguments.seeds), flush=True)


if __name__ == "__main__":
    main()
