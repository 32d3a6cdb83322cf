"""How often the small presets succeed: `python -m benchmarks.reliability [PATTERN...]`.

Each trains on seeds 0 to 19, and its last policy plays 100 episodes without noise. Stop it, and run
it again to go on.
"""

import argparse
import fnmatch
import json
import statistics

import agents
from agents.config.sources import load_config
from benchmarks.peers import RUNS

SEEDS, EPISODES = 20, 100
# preset: (the score that counts as success, the agents that have it)
PRESETS = {
    "reaching_dot": (94, ("ppo", "trpo", "ddpg", "td3")),
    "cartpole": (475, ("ppo", "trpo")),
    "pendulum": (-200, ("ppo", "trpo", "ddpg", "td3")),
    "mountain_car": (-130, ("ppo", "trpo")),
}
ENTRIES = [(name, preset, bar) for preset, (bar, names) in PRESETS.items() for name in names]
ENTRIES += [("dqn", "cartpole", 475)]
ENTRIES += [(name, "mountain_car", 90) for name in ("ddpg", "td3")]  # the continuous form


def score(algorithm: str, preset: str, seed: int) -> float:
    result = RUNS / "reliability" / f"{algorithm}-{preset}" / f"seed-{seed}.json"
    if not result.exists():
        # Neither logs nor evaluations change what a run learns.
        cfg = load_config(preset, algorithm) | {"log_dir": None, "eval_interval": None}
        agent = agents.agent_class(algorithm)(cfg, seed, quiet=True)
        agent.learn()
        mean = agents.evaluate_policy(agent, episodes=EPISODES).mean_return
        result.parent.mkdir(parents=True, exist_ok=True)
        result.write_text(json.dumps(mean))
    return json.loads(result.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'ppo-*'")
    patterns = parser.parse_args().patterns
    print("| entry | success is | seeds that succeed | worst | median |\n|---|---|---|---|---|")
    for algorithm, preset, bar in ENTRIES:
        if any(fnmatch.fnmatch(f"{algorithm}-{preset}", pattern) for pattern in patterns):
            scores = [score(algorithm, preset, seed) for seed in range(SEEDS)]
            cells = [f"`{algorithm}-{preset}`", bar, f"{sum(x >= bar for x in scores)} of {SEEDS}"]
            cells += [f"{min(scores):.1f}", f"{statistics.median(scores):.1f}"]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
