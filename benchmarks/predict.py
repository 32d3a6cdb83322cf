"""`load_policy` against Stable-Baselines3's `predict`: `python -m benchmarks.predict`.

Each library saves a PPO policy of 64x64. A fresh process then loads it and acts on one observation
a call. Ours normalises it too, which `predict` leaves out. Run this on an idle machine.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time

from benchmarks.peers import RUNS, python_of, timed

ENVIRONMENTS = ["CartPole-v1", "HalfCheetah-v5"]
Figures = dict[str, float]


def measure(environment: str, rounds: int) -> dict[str, Figures]:
    """Each library's medians over rounds in which they take turns."""
    pythons = {"ours": sys.executable, "SB3": python_of("peers")}
    with tempfile.TemporaryDirectory() as folder:

        def run(library: str, job: str) -> str:
            module = ["-m", "benchmarks.contenders.acting"]
            return timed([pythons[library], *module, library, job, environment, folder])[0]

        def act(library: str) -> Figures:
            began = time.time()
            figures = json.loads(run(library, "act").splitlines()[-1])
            return {"start": figures.pop("first_action_at") - began, **figures}

        for library in pythons:
            run(library, "save")
        results = [{library: act(library) for library in pythons} for _ in range(rounds)]
    return {
        name: {what: statistics.median(each[name][what] for each in results) for what in figures}
        for name, figures in results[0].items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environments", nargs="*", default=ENVIRONMENTS)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    results = {name: measure(name, arguments.rounds) for name in arguments.environments}
    RUNS.mkdir(exist_ok=True)
    (RUNS / "predict.json").write_text(json.dumps(results, indent=2))
    print("| environment | start, ours | start, SB3 | a call, ours | a call, SB3 | ours is |")
    print("|---|---|---|---|---|---|")
    for name, of in results.items():
        ours, theirs = of["ours"], of["SB3"]
        print(
            f"| {name} | {ours['start']:.2f} s | {theirs['start']:.2f} s "
            f"| {1e6 * ours['call']:.0f} µs | {1e6 * theirs['call']:.0f} µs "
            f"| {theirs['call'] / ours['call']:.1f} times as fast |"
        )


if __name__ == "__main__":
    main()
