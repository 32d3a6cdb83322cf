"""The presets of games: `python -m benchmarks.games`. It can be stopped."""

import json
import tempfile
import time
from typing import Any

import agents
from agents.collect.tournament import outcome_figures
from agents.config.sources import load_config
from benchmarks.games.judges import Minimax, WinOrBlock, lost_lines
from benchmarks.peers import python_of, timed
from benchmarks.suite.scoring import SEEDS, kept

GAMES, PEER_SECONDS = 400, 1800


def judged(name: str, policy: Any) -> dict[str, Any]:
    if name == "tictactoe":
        return {"lost lines": [lost_lines(policy, is_due=is_first) for is_first in (True, False)]}
    if name == "simple_spread":
        return {"return": agents.evaluate_policy(policy, episodes=GAMES).mean_return}
    rivals = {"random": "random", "win or block": WinOrBlock(), "minimax 4": Minimax(4)}
    played = {
        k: agents.evaluate_policy(policy, opponent=x, episodes=GAMES) for k, x in rivals.items()
    }
    return {f"wins against {k}": outcome_figures([x])["wins"] for k, x in played.items()}


def ours(name: str, seed: int) -> dict[str, Any]:
    def measure() -> dict[str, Any]:
        began, cfg = time.perf_counter(), load_config(name, "ppo")
        with tempfile.TemporaryDirectory() as folder:
            with agents.PPOAgent(cfg | {"log_dir": folder}, seed, quiet=True) as agent:
                agent.learn()
            seconds = round(time.perf_counter() - began)
            return {"seconds": seconds} | judged(name, agents.load_policy(str(agent.run_dir)))

    return kept(f"games/{name}-{seed}", measure)


def theirs(seed: int) -> dict[str, Any]:
    work = json.dumps({"seed": seed, "seconds": PEER_SECONDS, "games": GAMES})
    command = [python_of("peers"), "-m", "benchmarks.contenders.supersuit_ppo", work]
    return kept(f"games/peer-{seed}", lambda: json.loads(timed(command)[0].splitlines()[-1]))


if __name__ == "__main__":
    for name in ("tictactoe", "simple_spread", "connect_four"):
        for seed in SEEDS:
            print(f"{name}, seed {seed}: {ours(name, seed)}")
    print(f"simple_spread with Stable-Baselines3 and SuperSuit: {theirs(0)}")
