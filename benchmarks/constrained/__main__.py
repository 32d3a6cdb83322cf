"""The safe agents' bare defaults: `python -m benchmarks.constrained [PATTERN...]`.

It can be stopped. `--undo` takes one of LBPO's departures from the paper out.
"""

import argparse
import fnmatch
from typing import Any

import agents
from benchmarks.constrained.tasks import SET_ASIDE, TASKS, Outcome, outcome
from benchmarks.suite.scoring import kept

UNDONE: dict[str, dict[str, Any]] = {
    "slope_at_anchor": {"solve_barrier": False, "beta": 0.01, "beta_thres": 0.05},
    "no_margin": {"cost_margin": None},
    "uncorrected_slopes": {"correct_slopes": False},
    "no_way_back": {"fall_back": False},
    "monte_carlo": {"gae_lambda": 1},
    "fixed_noise": {"noise_sigma": 0.05, "max_kl": 0.012},
}
UNDONE["published"] = {name: value for keys in UNDONE.values() for name, value in keys.items()}
UNDONE["published"]["budget_scale"] = 0.01


def measured(algorithm: str, name: str, seed: int, undo: str | None = None) -> Outcome:
    def measure() -> Outcome:
        cfg = TASKS[name].cfg | {"log_dir": None} | UNDONE.get(undo or "", {})
        with agents.agent_class(algorithm)(cfg, seed, quiet=True) as agent:
            return outcome(name, agent, agent.learn().history)

    return Outcome(*kept(f"constrained/{name}/{undo or algorithm}-{seed}", measure))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as tank")
    parser.add_argument("--agent", default="lbpo", choices=["lbpo", "cpo", "ppo_lagrangian"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--undo", choices=UNDONE)
    asked = parser.parse_args()
    if asked.undo and asked.agent != "lbpo":
        parser.error("--undo is for LBPO.")
    print("| task | steps | gain | over, % | far over twice | limit used |\n|" + "---|" * 6)
    for name, task in TASKS.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in asked.patterns):
            runs = [measured(asked.agent, name, seed, asked.undo) for seed in asked.seeds]
            each = [
                (f"{x.gain:.2f}", f"{100 * x.over:.1f}", f"{x.far_over}", f"{x.used:.2f}")
                for x in runs
            ]
            cells = [
                f"`{name}`{'†' if name in SET_ASIDE else ''}",
                f"{task.cfg['total_steps'] // 1000}k",
            ]
            print(
                f"| {' | '.join([*cells, *map(', '.join, zip(*each, strict=True))])} |", flush=True
            )


if __name__ == "__main__":
    main()
