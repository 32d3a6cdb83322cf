"""Sets on bare defaults, against rules and MaskablePPO: `python -m benchmarks.sets`."""

import json
import tempfile
import time
from typing import Any

import numpy as np

import agents
from agents.collect.scores import margin, with_interval
from benchmarks.peers import python_of, timed
from benchmarks.sets.tasks import EPISODES, RULES, STEPS, TASKS, Knapsack
from benchmarks.suite.scoring import SEEDS, kept


def ours(name: str, seed: int) -> dict[str, Any]:
    def measure() -> dict[str, Any]:
        environment, key, tests = TASKS[name]
        cfg = {"environment": environment, "sets": {key: "present"}, "choose_from": key}
        cfg["total_steps"] = STEPS[name]
        began = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            with agents.PPOAgent(cfg | {"log_dir": folder}, seed, quiet=True) as agent:
                agent.learn()
            seconds, policy = time.perf_counter() - began, agents.load_policy(str(agent.run_dir))
            played = [
                agents.evaluate_policy(policy, env_kwargs=x, episodes=EPISODES[name]) for x in tests
            ]
        return {"seconds": seconds, "returns": [x.returns.tolist() for x in played]}

    return kept(f"sets/{name}-{seed}", measure)


def theirs(name: str, seed: int) -> dict[str, Any]:
    work = json.dumps({"name": name, "seed": seed, "seconds": ours(name, seed)["seconds"]})
    command = [python_of("peers"), "-m", "benchmarks.contenders.maskable", work]
    return kept(f"sets/{name}-{seed}-peer", lambda: json.loads(timed(command)[0].splitlines()[-1]))


def main() -> None:
    rules = {
        name: agents.evaluate_policy(rule, TASKS["dispatch"][0], episodes=EPISODES["dispatch"])
        for name, rule in RULES.items()
    }
    print(*(f"{name}: {x.mean_return:.1f}" for name, x in rules.items()), sep="\n")
    best = max(rules.values(), key=lambda x: x.mean_return)
    for seed in SEEDS:
        own, peer = ours("dispatch", seed), theirs("dispatch", seed)
        lead = own["returns"][0] - best.returns
        print(
            f"dispatch, seed {seed}, {own['seconds']:.0f} s: {np.mean(own['returns']):.1f}, over "
            f"the best rule by {with_interval(lead.mean(), margin(lead))}. "
            f"MaskablePPO: {np.mean(peer['returns']):.1f} after {peer['steps']:,} steps"
        )
    seeds = best.seeds[: EPISODES["knapsack"]]
    optima = [np.mean(list(map(Knapsack(**x).optimum, seeds))) for x in TASKS["knapsack"][2]]
    for seed in SEEDS:
        own, peer = ours("knapsack", seed), theirs("knapsack", seed)
        gaps = (1 - np.mean(x["returns"], axis=1) / optima for x in (own, peer))
        words = [" and ".join(f"{gap:.1%}" for gap in each) for each in gaps]
        print(
            f"knapsack, seed {seed}, {own['seconds']:.0f} s: under the optimum on 10 to 20 items "
            f"and on 50 by {words[0]}. MaskablePPO: {words[1]} after {peer['steps']:,} steps"
        )


if __name__ == "__main__":
    main()
