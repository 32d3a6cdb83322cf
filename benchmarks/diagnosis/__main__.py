"""How often the diagnosis is right: `python -m benchmarks.diagnosis`. It can be stopped."""

import math
import shutil
from pathlib import Path
from typing import Any

import numpy as np

import agents
from agents.config.limits import by_name
from benchmarks.diagnosis.runs import FAULTY, HEALTHY, SET_ASIDE
from benchmarks.peers import RUNS
from benchmarks.suite.scoring import kept

SEEDS, EPISODES = (2, 3), 30


def trained(name: str, seed: int = 0, keys: dict[str, Any] | None = None) -> tuple[Path, Any]:
    """The run's folder, and its last policy's returns and costs."""
    label = "-".join([name, str(seed), *(f"{k}={x}" for k, x in (keys or {}).items())])
    trial, folder = (FAULTY | HEALTHY)[name], RUNS / "diagnosis" / label

    def measure() -> dict[str, Any]:
        shutil.rmtree(folder, ignore_errors=True)
        cfg = trial.cfg | {"save_models": False, "eval_interval": None} | (keys or {})
        with agents.agent_class(trial.algorithm)(cfg, seed, run_dir=folder, quiet=True) as agent:
            agent.learn()
            result = agents.evaluate_policy(agent, episodes=EPISODES)
        figures = {"returns": result.returns, "lengths": result.lengths}
        return {k: x.tolist() for k, x in (figures | {"costs": by_name(result.costs)[""]}).items()}

    return folder, kept(f"diagnosis/{label}", measure)


def is_better(finding: str, before: dict[str, Any], after: dict[str, Any]) -> bool:
    """By two standard errors. A policy that failed must last, and one that was over spend less."""
    name, sign = {"over_limit": ("costs", -1), "ends_early": ("lengths", 1)}.get(
        finding, ("returns", 1)
    )
    gains = sign * np.subtract(after[name], before[name])
    return bool(gains.mean() > 2 * gains.std() / math.sqrt(EPISODES) + 1e-9)


def judged(name: str) -> tuple[list[str], bool, bool | None]:
    """The findings, whether one is right, and whether its keys help, if it has any."""
    folder, before = trained(name)
    found = agents.diagnose_run(folder)
    right = [x for x in found if x["finding"] in FAULTY[name].right.split()]
    helps = None
    if right and right[0]["set"]:
        helps = is_better(right[0]["finding"], before, trained(name, 0, right[0]["set"])[1])
    return [x["finding"] for x in found], bool(right), helps


def main() -> None:
    print("| run | findings | right | its keys help |\n|---|---|---|---|")
    outcomes = {name: judged(name) for name in FAULTY}
    for name, (found, is_right, helps) in outcomes.items():
        print(f"| {name}{'†' * (name in SET_ASIDE)} | {', '.join(found)} | {is_right} | {helps} |")
    for title, names in (("Faulty", FAULTY), ("Set aside (†)", SET_ASIDE)):
        print(f"{title}: {sum(outcomes[x][1] for x in names)} of {len(names)} are right.")
    tried = [helps for *_, helps in outcomes.values() if helps is not None]
    print(f"The keys help in {sum(tried)} of {len(tried)}.")
    alarms = {
        f"{name}-{seed}": {x["finding"] for x in agents.diagnose_run(trained(name, seed)[0])}
        for name in HEALTHY
        for seed in SEEDS
    }
    false = {name: x for name, found in alarms.items() if (x := found - {"still_improving"})}
    print(f"Healthy: {len(false)} of {len(alarms)} have a finding. {false}")


if __name__ == "__main__":
    main()
