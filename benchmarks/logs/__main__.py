"""Policies and verdicts from logs: `python -m benchmarks.logs`. It can be stopped."""

import json
import shutil
import time
from functools import partial
from typing import Any

import numpy as np

import agents
from agents.collect.scores import margin
from agents.fitted.estimate import estimate
from benchmarks.logs.operators import LOGS, within, write_log
from benchmarks.peers import RUNS, python_of, timed
from benchmarks.suite.scoring import kept

EPISODES = 200


def judged(name: str, player: Any) -> dict[str, Any]:
    """The estimate, beside the truth on the plant."""
    limit = LOGS[name].cost_limit
    truth = agents.evaluate_policy(player, LOGS[name].make, episodes=EPISODES)
    found = estimate(player, RUNS / "logs" / name / "plant", cost_limit=limit)
    found |= {"true": truth.mean_return, "noise": margin(truth.returns), "seeds": truth.seeds}
    return found | {"true_cost": truth.means()[2]}


def ours(name: str) -> dict[str, Any]:
    def measure() -> dict[str, Any]:
        folder, limit = RUNS / "logs" / name, LOGS[name].cost_limit
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        options, began = write_log(name, folder / "log.csv"), time.perf_counter()
        agents.fit_simulator(folder / "log.csv", folder / "plant", **options)
        cfg: dict[str, Any] = {"environment": (plant := f"fitted:{folder / 'plant'}")}
        kind, keys = (agents.CPOAgent, {"cost_limit": limit}) if limit else (agents.PPOAgent, {})
        with kind(cfg | keys, run_dir=folder / "run", quiet=True) as agent:
            agent.learn()
        seconds, frames = time.perf_counter() - began, agent.config.frame_stack
        with agents.PPOAgent(cfg | {"demonstrations": plant, "log_dir": None}, quiet=True) as clone:
            players = {"trained": agent.policy(), "clone": clone.policy()}
        found = {role: judged(name, player) for role, player in players.items()}
        return found | {"seconds": seconds, "frames": frames, "discrete": options["discrete"]}

    return kept(f"logs/{name}", measure)


def rules(name: str) -> list[dict[str, Any]]:
    """A good rule, and the first operator's with too much and too little."""
    logged, _ = LOGS[name], ours(name)
    moved = partial(within, space=logged.make().action_space)
    own = [moved(logged.good_rule), *(moved(logged.operators[0][0], shift=x) for x in (-0.15, 0.3))]
    return kept(f"logs/{name}-rules", lambda: [judged(name, rule) for rule in own])


def theirs(name: str) -> dict[str, Any]:
    """In twice our time."""
    own = ours(name)
    work = {
        "name": name,
        "log": str(RUNS / "logs" / name / "log.csv"),
        "seconds": 2 * own["seconds"],
    }
    work |= {"frames": own["frames"], "discrete": own["discrete"], "seeds": own["trained"]["seeds"]}
    command = [python_of("d3rlpy"), "-m", "benchmarks.contenders.offline", json.dumps(work)]
    return kept(f"logs/{name}-d3rlpy", lambda: json.loads(timed(command)[0].splitlines()[-1]))


def main() -> None:
    print(
        "| log | operator | clone | ours | d3rlpy | estimate | verdict | our seconds |\n|"
        + "---|" * 8
    )
    pairs = []
    for name, logged in LOGS.items():
        own, trained = ours(name), ours(name)["trained"]
        pairs += [trained, own["clone"], *rules(name)]
        is_raced = logged.operators[0][1] and not logged.cost_limit
        figures = [trained["log"], own["clone"]["true"], trained["true"]]
        cells = [f"{x:,.6g}" for x in figures] + [
            f"{theirs(name)['return']:,.6g}" if is_raced else ""
        ]
        cells += [f"{trained['low']:,.6g} to {trained['high']:,.6g}", trained["verdict"]]
        print(f"| `{name}` | {' | '.join(cells)} | {own['seconds']:.0f} |")
    said = np.array([x["verdict"] == "better" for x in pairs])
    is_better = np.array([x["true"] > x["log"] for x in pairs])
    is_held = [x["low"] <= x["true"] <= x["high"] for x in pairs]
    print(
        f"\n{len(pairs)} pairs. 'better' is wrong {np.sum(said & ~is_better)} times, and is given"
    )
    print(f"for {np.sum(said & is_better)} of the {is_better.sum()} that are.")
    print(f"The interval holds the truth for {sum(is_held)}.")
    for pair in (x for x in pairs if "cost" in x):
        print(f"Cost {pair['true_cost']:.3g} on the plant: {pair['cost']['verdict']}")


if __name__ == "__main__":
    main()
