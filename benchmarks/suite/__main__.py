"""Bare defaults on unlike tasks: `python -m benchmarks.suite [PATTERN...]`. It can be stopped."""

import argparse
import fnmatch
import json
import statistics

from benchmarks.peers import python_of, timed
from benchmarks.suite.scoring import scale
from benchmarks.suite.tasks import SET_ASIDE, TASKS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'mountain_*'")
    patterns = parser.parse_args().patterns
    print("| task | agent | steps | random | best | each seed's score | mean |\n|" + "---|" * 7)
    for name, task in TASKS.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            output = timed([python_of("suite"), "-m", "benchmarks.suite.scoring", name])[0]
            scores = json.loads(output.splitlines()[-1])
            cells = [f"`{name}`{'†' if name in SET_ASIDE else ''}", task.algorithm.upper()]
            cells += [f"{task.cfg['total_steps'] // 1000}k", *(f"{x:.6g}" for x in scale(name))]
            cells += [", ".join(f"{x:.2f}" for x in scores), f"{statistics.mean(scores):.2f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
