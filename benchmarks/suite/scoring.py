"""A task's scale, from 0 for random play to 1 for the best known, and our defaults on it."""

import json
import sys
from collections.abc import Callable
from typing import Any

import agents
from agents.envs.source import EnvSource
from benchmarks.peers import RUNS
from benchmarks.suite.tasks import TASKS

SEEDS = range(3)  # the defaults were tuned on seeds from 100


def kept(name: str, measure: Callable[[], Any]) -> Any:
    """Measured once, so that a stopped benchmark goes on where it was."""
    file = RUNS / "suite" / f"{name}.json"
    if not file.exists():
        found = measure()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(found))
    return json.loads(file.read_text())


def mean_return(name: str, player: Any) -> float:
    """Every player gets the same episodes."""
    task = TASKS[name]
    cut, environment = task.cfg.get("clip_eplength"), task.cfg["environment"]
    played = agents.evaluate_policy(
        player, environment, episodes=task.episodes, max_steps=cut, cfg=task.cfg
    )
    return float(played.mean_return)


def scale(name: str) -> list[float]:
    """The returns of random play, within any mask, and of the best known."""

    def measure() -> list[float]:
        task = TASKS[name]
        with EnvSource.of(task.cfg).make() as env:
            (space := env.action_space).seed(0)

        def at_random(observation: Any, mask: Any = None) -> Any:
            return space.sample() if mask is None else space.sample(mask.astype("int8"))

        best = mean_return(name, task.best) if callable(task.best) else task.best
        return [mean_return(name, at_random), best]

    return kept(f"{name}/scale", measure)


def as_score(name: str, value: float) -> float:
    low, best = scale(name)
    return (value - low) / (best - low)


def last_return(name: str, seed: int) -> float:
    def measure() -> float:
        # Neither logs nor evaluations change what a run learns.
        task, silent = TASKS[name], {"log_dir": None, "eval_interval": None}
        with agents.agent_class(task.algorithm)(task.cfg | silent, seed, quiet=True) as agent:
            agent.learn()
            return mean_return(name, agent)

    return kept(f"{name}/seed-{seed}", measure)


if __name__ == "__main__":
    print(json.dumps([as_score(sys.argv[1], last_return(sys.argv[1], seed)) for seed in SEEDS]))
