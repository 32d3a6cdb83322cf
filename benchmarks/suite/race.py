"""Wall time to a score of 0.9 on bare defaults: `python -m benchmarks.suite.race`, when idle."""

import json
import math
import statistics
import sys
import tempfile
import time
from functools import partial

from benchmarks.peers import python_of, timed
from benchmarks.suite.scoring import SEEDS, kept, scale
from benchmarks.suite.tasks import TASKS

# Tasks that the peers' PPO solves on its defaults.
RACES = ("cartpole", "acrobot", "reaching_dot", "double_pendulum", "reacher")


def seconds(library: str, name: str, seed: int, patience: float = math.inf) -> float:
    """From the start of a fresh process. Infinite if it runs out of steps or of patience."""
    python, (low, best) = sys.executable if library == "ours" else python_of("peers"), scale(name)
    with tempfile.TemporaryDirectory() as folder:
        work = {"library": library, "cfg": TASKS[name].cfg, "seed": seed, "folder": folder}
        work |= {"bar": low + 0.9 * (best - low), "patience": patience, "began": time.time()}
        output = timed([python, "-m", "benchmarks.contenders.on_defaults", json.dumps(work)])[0]
    return json.loads(output.splitlines()[-1]) or math.inf


def one_round(name: str, seed: int) -> list[float]:
    """Ours and the quicker peer. The second peer stops once it is the slower."""
    ours, first = seconds("ours", name, seed), seconds("SBX", name, seed)
    return [ours, min(first, seconds("SB3", name, seed, patience=first))]


def main() -> None:
    rounds: dict[str, list[list[float]]] = {name: [] for name in RACES}
    for seed in SEEDS:
        for name in RACES:
            rounds[name].append(kept(f"{name}/race-{seed}", partial(one_round, name, seed)))
    print("| task | ours, s | the quicker peer, s | ratio |\n|---|---|---|---|")
    ratios = []
    for name, each in rounds.items():
        ratios.append(statistics.median(ours / peer for ours, peer in each))
        times = (f"{statistics.median(column):.0f}" for column in zip(*each, strict=True))
        print(f"| `{name}` | {' | '.join(times)} | {ratios[-1]:.2f} |")
    print(f"The median ratio is {statistics.median(ratios):.2f}.")


if __name__ == "__main__":
    main()
