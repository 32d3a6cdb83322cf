"""agents-compare's time as the runs grow tenfold: `python -m benchmarks.compare_scaling`."""

import csv
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROWS, SEEDS, FIGURES = 1000, 5, 20
COLUMNS = ["step", "iteration", "episodes", "episode_return", "episode_length", "episode_cost"]
COLUMNS += ["steps_per_second", "wall_seconds", *(f"figure_{index}" for index in range(FIGURES))]
COMMAND = "import sys, utils.compare; sys.exit(utils.compare.main())"


def write_run(folder: Path, number: int) -> None:
    """A noisy rising curve, with as many columns as PPO writes."""
    rng, count = np.random.default_rng(number), np.arange(1, ROWS + 1)
    values = rng.normal(size=(ROWS, len(COLUMNS)))
    values[:, :3] = count[:, None] * [1024, 1, 5]
    values[:, 3] += np.log(count)
    config = {"format_version": 1, "algorithm": "ppo", "environment": "Task-v0"}
    keys = {"seed": number % SEEDS, "epochs": 1 + number // SEEDS, "total_steps": 1024 * ROWS}
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config | keys))
    with (folder / "progress.csv").open("w", newline="") as file:
        csv.writer(file).writerows([COLUMNS, *values.tolist()])


def processor_seconds(folder: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-c", COMMAND, folder], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    print("| runs | processor seconds |\n|---:|---:|")
    with tempfile.TemporaryDirectory() as name:
        written = 0
        for runs in (10, 100, 1000):
            for number in range(written, runs):
                write_run(Path(name, str(number)), number)
            written = runs
            print(f"| {runs} | {processor_seconds(Path(name)):.1f} |", flush=True)


if __name__ == "__main__":
    main()
