"""Whether scores depend on units: `python -m benchmarks.units [AGENT...]`.

The agent sees `unit × (observation + 30)` and earns `unit × reward`. Scores are in the task's own
unit, from the last policy over 20 episodes.
"""

import argparse
from typing import Any

import gymnasium
import numpy as np

import agents

UNITS, SEEDS = (1e-6, 1.0, 1e6), 3
_SMALL = {"hidden_sizes": (64, 64), "total_steps": 20_000}
_SAFE = {"environment": "agents/PointCircle-v0", "cost_limit": 5, "total_steps": 100_000}
TASKS: dict[str, dict[str, Any]] = {
    **{x: {"environment": "CartPole-v1", "total_steps": 50_000} for x in ("ppo", "trpo")},
    **dict.fromkeys(("sac", "td3", "ddpg"), _SMALL | {"environment": "Pendulum-v1"}),
    "dqn": _SMALL | {"environment": "CartPole-v1"},
    **dict.fromkeys(("lbpo", "ppo_lagrangian", "cpo"), _SAFE),
}


class InUnits(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gymnasium.Env[Any, Any], unit: float) -> None:
        super().__init__(env)
        self.unit, shape = unit, env.observation_space.shape
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, shape, np.float32)

    def reset(self, **options: Any) -> Any:
        observation, info = self.env.reset(**options)
        return np.float32(self.unit * (observation + 30)), info

    def step(self, action: Any) -> Any:
        observation, reward, *rest = self.env.step(action)
        return np.float32(self.unit * (observation + 30)), self.unit * float(reward), *rest


def score(algorithm: str, unit: float, seed: int) -> float:
    cfg = {"env_wrappers": [(InUnits, {"unit": unit})], "log_dir": None, "eval_interval": None}
    with agents.agent_class(algorithm)(TASKS[algorithm] | cfg, seed, quiet=True) as agent:
        agent.learn()
        return float(agents.evaluate_policy(agent, episodes=20).mean_return / unit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithms", nargs="*", default=list(TASKS))
    print(f"| agent | task | {' | '.join(f'{unit:g}' for unit in UNITS)} |\n|" + "---|" * 5)
    for algorithm in parser.parse_args().algorithms:
        cells = [", ".join(f"{score(algorithm, x, s):.4g}" for s in range(SEEDS)) for x in UNITS]
        task = TASKS[algorithm]["environment"]
        print(f"| `{algorithm}` | {task} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
