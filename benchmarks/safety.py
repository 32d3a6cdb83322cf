"""The safe agents side by side: `python -m benchmarks.safety`. Stop it, and run it again to go on.

It prints the tables of docs/safety.md and docs/lbpo.md, and draws docs/images/safety.png.
"""

import argparse
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from agents.results import Run, compare, read_runs
from benchmarks.peers import ROOT, RUNS
from benchmarks.scores import train
from utils.plot import save_plot


@dataclass(frozen=True)
class Entry:
    name: str
    preset: str
    seeds: int
    algorithm: str = "lbpo"
    overrides: dict[str, Any] = field(default_factory=dict)

    def folder(self, seed: int) -> Path:
        return RUNS / "safety" / self.preset / self.name / f"seed-{seed}"


COMPARISON = [
    entry
    for preset, seeds in (("point_circle", 5), ("half_cheetah_velocity", 3))
    for entry in (
        Entry("lbpo", preset, seeds),
        Entry("backtrack", preset, seeds, overrides={"mode": "backtrack"}),
        Entry("ppo_lagrangian", preset, seeds, "ppo_lagrangian"),
    )
]
# Each of LBPO's departures from the paper, and the keys that undo it.
_UNDONE: dict[str, dict[str, Any]] = {
    "slope_at_anchor": {"solve_barrier": False, "beta": 0.01, "beta_thres": 0.05},
    "no_margin": {"cost_margin": None},
    "uncorrected_slopes": {"correct_slopes": False},
    "monte_carlo": {"gae_lambda": 1},
    "little_noise": {"noise_sigma": 0.05, "max_kl": 0.012},
}
_UNDONE["published"] = {name: value for keys in _UNDONE.values() for name, value in keys.items()}
DEPARTURES = [Entry(name, "point_circle", 3, overrides=keys) for name, keys in _UNDONE.items()]


def finished_run(entry: Entry, seed: int) -> Run:
    folder = entry.folder(seed)
    if (folder / "progress.csv").exists() and (run := read_runs(folder)[0]).finished:
        return run
    print(f"{entry.preset}, {entry.name}, seed {seed}", file=sys.stderr)
    train(entry.algorithm, entry.preset, entry.overrides, seed, folder)
    return read_runs(folder)[0]


def violations(run: Run) -> float:
    """The share of the iterations in which episodes ended whose mean cost was over the limit."""
    costs = run.samples("episode_cost")[1]
    return float(np.mean(costs > run.config["cost_limit"]))


def row(entry: Entry, runs: list[Run]) -> str:
    (group,) = compare(runs)
    first = statistics.mean(run.samples("episode_return")[1][0] for run in runs)
    shares = [violations(run) for run in runs]
    cells = [
        f"`{entry.preset}`",
        entry.name,
        f"{statistics.mean(shares):.1%} ({', '.join(f'{100 * share:.0f}' for share in shares)})",
        f"{first:.0f}",
        f"{group.mean:.0f} ({', '.join(f'{score:.0f}' for score in group.scores.values())})",
        f"{group.cost:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--departures", action="store_true", help="undo LBPO's, one at a time")
    departures = parser.parse_args().departures
    entries = [COMPARISON[0], *DEPARTURES] if departures else COMPARISON
    runs = [[finished_run(entry, seed) for seed in range(entry.seeds)] for entry in entries]
    print("| task | method | violations (each seed) | first return | final return | final cost |")
    print("|---|---|---|---|---|---|")
    print("\n".join(map(row, entries, runs)))
    if not departures:
        groups = compare([run for each in runs for run in each])
        save_plot(groups, "step", ROOT / "docs" / "images" / "safety.png")


if __name__ == "__main__":
    main()
