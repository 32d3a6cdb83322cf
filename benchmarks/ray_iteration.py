"""The bytes and time of one iteration on Ray: `python -m benchmarks.ray_iteration`.

PPO's `half_cheetah` preset, with one worker, so that the learner has a core of its own.
"""

import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import cloudpickle

import agents
from agents.config.sources import load_config
from agents.jobs.cluster import on_ray

WARM_UP, ITERATIONS = 2, 15


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments), 1000 * (time.perf_counter() - start)


def measure(agent: Any, first: int) -> dict[str, float]:
    """Medians of an iteration, in milliseconds. 'learner' is processor time in this process."""
    settings, rows = agent.config.settings_at(0), []
    for iteration in range(first, first + WARM_UP + ITERATIONS):
        step, before = iteration * agent.config.rollout, time.process_time()
        batch, rollout = timed(agent.rollouts.collect, step, agent.exploration(settings), settings)
        learner = 1000 * (time.process_time() - before)
        _, update = timed(agent.update, batch, settings)
        rows.append({"rollout": rollout, "learner in it": learner, "update": update})
    return {name: statistics.median(row[name] for row in rows[WARM_UP:]) for name in rows[0]}


def message_sizes(agent: Any) -> tuple[int, int]:
    """The bytes of one call of a Ray actor, and of its answer."""
    settings = agent.config.settings_at(0)
    with (
        patch("cloudpickle.dumps", wraps=cloudpickle.dumps) as dumps,
        patch("cloudpickle.loads", wraps=cloudpickle.loads) as loads,
    ):
        agent.rollouts.collect(0, agent.exploration(settings), settings)
    return len(cloudpickle.dumps(dumps.call_args.args[0])), len(loads.call_args.args[0])


def main() -> None:
    cfg = load_config("half_cheetah", "ppo") | {"workers": 1, "log_dir": None, "device": "cpu"}
    agent = agents.PPOAgent(cfg)
    print("| worker | rollout, ms | learner's processor time in it, ms | update, ms |")
    print("|---|---:|---:|---:|")
    for index, name in enumerate(["local process", "Ray actor"]):
        with on_ray() if index else nullcontext(), agent.rollouts.running():
            medians = measure(agent, index * (WARM_UP + ITERATIONS))
            print(f"| {name} | {' | '.join(f'{x:.1f}' for x in medians.values())} |", flush=True)
            if index:
                print("\n{:,} bytes to the actor, and {:,} back.".format(*message_sizes(agent)))
    workers = medians["rollout"] / medians["update"]
    print(f"The update takes as long as the rollout at about {workers:.1f} workers.")


if __name__ == "__main__":
    main()
