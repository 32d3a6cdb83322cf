"""The safe agents side by side: `python -m benchmarks.safety`. Stop it, and run it again to go on.

It prints the presets' table in docs/safety.md, and draws docs/images/safety.png.
All of it takes hours, so you may name the presets that you want.
"""

import argparse
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import agents
from agents.collect.scores import margin
from agents.config.sources import load_config
from agents.results import Run, compare, read_runs
from agents.results.pictures import save_picture
from benchmarks.peers import ROOT, RUNS
from utils.plot import draw


@dataclass(frozen=True)
class Entry:
    name: str
    preset: str
    seeds: int
    algorithm: str = "lbpo"
    overrides: dict[str, Any] = field(default_factory=dict)

    def folder(self, seed: int) -> Path:
        return RUNS / "safety" / self.preset / self.name / f"seed-{seed}"


_ROBOTS = ("hopper", "half_cheetah", "swimmer", "walker2d")
COMPARISON = [
    entry
    for preset, seeds in [("point_circle", 10), *((f"{x}_velocity", 3) for x in _ROBOTS)]
    for entry in (
        Entry("lbpo", preset, seeds),
        Entry("backtrack", preset, seeds, "lbpo", {"mode": "backtrack"}),
        Entry("cpo", preset, seeds, "cpo"),
        Entry("pid_lagrangian", preset, seeds, "ppo_lagrangian"),
    )
]
PICTURED = ("point_circle", "half_cheetah_velocity")


def finished_run(entry: Entry, seed: int) -> Run:
    folder = entry.folder(seed)
    if (folder / "progress.csv").exists() and (run := read_runs(folder)[0]).finished:
        return run
    print(f"{entry.preset}, {entry.name}, seed {seed}", file=sys.stderr)
    kind, cfg = agents.agent_class(entry.algorithm), load_config(entry.preset, entry.algorithm)
    cfg |= entry.overrides | {"seed": seed, "save_models": False}
    has_begun = (folder / "config.json").exists()
    agent = (
        kind.resume(folder, cfg, quiet=True) if has_begun else kind(cfg, run_dir=folder, quiet=True)
    )
    with agent:
        agent.learn()
    return read_runs(folder)[0]


def excess(run: Run) -> tuple[float, float]:
    """The share of iterations over the limit, and their cost above it, over all their episodes."""
    _, costs, episodes = run.samples("episode_cost")
    over = np.maximum(costs - run.config["cost_limit"], 0)
    return float(np.mean(over > 0)), float(over @ episodes)


def row(entry: Entry, runs: list[Run]) -> str:
    shares, sums = np.transpose(list(map(excess, runs)))
    returns, costs = (
        np.array([run.final(x) for run in runs]) for x in ("episode_return", "episode_cost")
    )

    def with_spread(values: np.ndarray, style: str) -> str:
        if len(values) <= 3:
            return f"{values.mean():{style}} ({', '.join(f'{x:{style}}' for x in values)})"
        return f"{values.mean():{style}} ± {margin(values):{style}}"

    cells = [
        f"`{entry.preset}`",
        entry.name,
        with_spread(100 * shares, ".1f"),
        f"{sums.mean():,.0f}",
    ]
    return f"| {' | '.join([*cells, with_spread(returns, '.0f'), with_spread(costs, '.1f')])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", help="such as hopper_velocity; by default, all")
    arguments = parser.parse_args()
    known = sorted({entry.preset for entry in COMPARISON})
    presets = set(arguments.presets or known)
    if unknown := presets.difference(known):
        parser.error(f"No preset {', '.join(sorted(unknown))}. There are: {', '.join(known)}.")
    entries = [entry for entry in COMPARISON if entry.preset in presets]
    runs = [[finished_run(entry, seed) for seed in range(entry.seeds)] for entry in entries]
    print("| task | method | violations, % | cost over the limit | final return | final cost |")
    print("|---|---|---|---|---|---|")
    print("\n".join(map(row, entries, runs)))
    if presets.issuperset(PICTURED):
        shown = [
            run
            for x, each in zip(entries, runs, strict=True)
            if x.preset in PICTURED
            for run in each
        ]
        save_picture(lambda: draw(compare(shown), "step"), ROOT / "docs" / "images" / "safety.png")


if __name__ == "__main__":
    main()
