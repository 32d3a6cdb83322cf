"""What a full replay buffer costs: `python -m benchmarks.replay [WORK]`, on an idle machine."""

import argparse
import functools
import itertools
import statistics
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import agents
from agents.config.sources import load_config
from agents.runs.checkpoints import save_checkpoint


def median_seconds(work: Callable[[], Any], rounds: int) -> float:
    return statistics.median(timeit.repeat(work, number=1, repeat=rounds))


def row(size: int, prioritized: bool, folder: Path) -> str:
    cfg = {"environment": "HalfCheetah-v5", "buffer_size": size, "prioritized_replay": prioritized}
    agent: Any = agents.DDPGAgent(cfg | {"log_dir": None, "warmup_steps": 0})
    replay, settings, rng = agent.replay, agent.config.settings_at(0), np.random.default_rng(0)

    def draw() -> None:
        rows, _ = replay.sample(rng, (50, 256))
        if prioritized:
            replay.priorities.update(rows, rng.exponential(size=rows.shape))

    with agent.rollouts.running():
        block = agent.rollouts.collect(0, agent.exploration(settings), settings)
        before = psutil.Process().memory_info().rss
        while len(replay) < size:
            replay.add(block)
        grown = psutil.Process().memory_info().rss - before
        fields = sum(field.nbytes for field in replay.state()["fields"].values())
        update = median_seconds(functools.partial(agent.update, block, settings), 15) / 50
        drawing = median_seconds(draw, 15) / 50
        saving = median_seconds(lambda: save_checkpoint(folder, 0, agent.run.capture(agent)), 3)
    memory = f"{fields / 1e6:.0f} | {replay.nbytes / fields:.3f} | {grown / 1e6:.0f}"
    times = f"{1e6 * update:.0f} | {1e6 * drawing:.0f} | {saving:.2f}"
    return f"| {'prioritised' if prioritized else 'uniform'} | {size:,} | {memory} | {times} |"


def hindsight(algorithm: str, preset: str) -> str:
    """An update with hindsight over one without, in alternated rounds, on a run's steps."""
    updates, cfg = [], load_config(preset, algorithm) | {"log_dir": None, "warmup_steps": 0}
    for is_on in (True, False):
        agent: Any = agents.agent_class(algorithm)(cfg | {"hindsight": is_on})
        settings = agent.config.settings_at(0)
        with agent.rollouts.running():
            block = agent.rollouts.collect(0, agent.exploration(settings), settings)
        while len(agent.replay) < agent.config.total_steps:
            agent.replay.add(block)
        updates.append(functools.partial(agent.update, block, settings))
    ratios = [median_seconds(updates[0], 3) / median_seconds(updates[1], 3) for _ in range(15)]
    return f"Hindsight adds {statistics.median(ratios) - 1:.0%} to an update of {preset}."


def atari(steps: int = 1_000_000) -> str:
    """The buffer, filled with the same few games of Breakout at random over and over."""
    agent: Any = agents.DQNAgent(load_config("atari", "dqn") | {"log_dir": None})
    settings = agent.config.settings_at(0)
    with agent.rollouts.running():
        exploration = agent.exploration(settings)
        blocks = [agent.rollouts.collect(200 * n, exploration, settings) for n in range(10)]
    before = psutil.Process().memory_info().rss
    for block in itertools.islice(itertools.cycle(blocks), steps // 200):
        agent.replay.add(block)
    grown = psutil.Process().memory_info().rss - before
    return f"{len(agent.replay):,} steps of Atari grew the process by {grown / 1e9:.2f} GB."


def sizes() -> None:
    titles = ["replay", "transitions", "fields, MB", "buffer / fields", "process grew, MB"]
    titles += ["an update, µs", "of that in replay, µs", "a checkpoint, s"]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    with tempfile.TemporaryDirectory() as folder:
        for prioritized in (False, True):
            for size in (100_000, 1_000_000):
                print(row(size, prioritized, Path(folder)), flush=True)


def main() -> None:
    works = {
        "sizes": sizes,
        "atari": lambda: print(atari()),
        "bit_flip": lambda: print(hindsight("dqn", "bit_flip")),
        "fetch_reach": lambda: print(hindsight("sac", "fetch_reach")),  # in the robotics venv
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="?", choices=works, default="sizes")
    works[parser.parse_args().work]()


if __name__ == "__main__":
    main()
