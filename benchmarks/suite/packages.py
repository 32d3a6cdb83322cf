"""Other packages' tasks that need more than an id, and rules to judge them by."""

import itertools
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, MultiDiscrete


def motor() -> gymnasium.Env[Any, Any]:
    """gym-electric-motor's current control. Too much current trips it, which costs 10."""
    import gym_electric_motor

    return gym_electric_motor.make("Cont-CC-PermExDc-v0", visualization=())


def motor_rule(observation: Any) -> Any:
    """The voltage that gives the wanted current in one step, by the motor's own equation."""
    (speed, _, current, _, _), (wanted,) = observation
    volts = 0.165 * 400 * speed + 210 * (0.016 * current + 0.198 * (wanted - current))
    return np.clip([volts / 60], -1, 1)


class Spread(gymnasium.Env[Any, Any]):
    """MPE's simple_spread, with one policy that moves all three and sees what the first sees."""

    action_space = MultiDiscrete([5] * 3)
    observation_space = Box(-np.inf, np.inf, (18,), np.float32)

    def __init__(self) -> None:
        from mpe2.simple_spread_v4 import parallel_env

        self.game = parallel_env()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._joined(self.game.reset(seed=seed)[0]), {}

    def step(self, action: Any) -> Any:
        seen, paid, _, cut, _ = self.game.step(dict(zip(self.game.agents, action, strict=True)))
        return self._joined(seen), float(np.mean(list(paid.values()))), False, all(cut.values()), {}

    def _joined(self, seen: dict[str, Any]) -> Any:
        first, *others = seen.values()
        return np.concatenate([first[:14], *(other[:2] for other in others)])

    @staticmethod
    def rule(observation: Any) -> Any:
        """Each heads for its mark in the assignment with the least distance."""
        first_speed, _, *rest = observation.reshape(9, 2)
        marks, places, speeds = rest[:3], [np.zeros(2), *rest[3:5]], [first_speed, *rest[5:]]
        ways = (np.subtract(order, places) for order in itertools.permutations(marks))
        gaps = min(ways, key=lambda way: np.linalg.norm(way, axis=1).sum()) - 0.35 * np.array(
            speeds
        )
        pulls = [[0.05, -x, x, -y, y] for x, y in gaps]
        return np.argmax(pulls, axis=1)


def concentration() -> gymnasium.Env[Any, Any]:
    """pcgym's reactor, whose concentration is to follow three set points."""
    import pcgym

    return pcgym.make_env(
        {
            "model": "cstr",
            "N": 60,
            "tsim": 26,
            "SP": {"Ca": [0.85] * 20 + [0.9] * 20 + [0.87] * 20},
            "x0": np.array([0.8, 330, 0.85]),
            "a_space": {"low": np.array([295.0]), "high": np.array([302.0])},
            "o_space": {"low": np.array([0.7, 300, 0.8]), "high": np.array([1, 350, 0.9])},
            "r_scale": {"Ca": 1e3},
            "noise": True,
            "noise_percentage": 0.001,
        }
    )


def concentration_rule(observation: Any) -> Any:
    """The best linear law that Nelder-Mead finds."""
    return np.clip([0.665 + np.dot([4.04, -1.73, -1.88], observation)], -1, 1)
