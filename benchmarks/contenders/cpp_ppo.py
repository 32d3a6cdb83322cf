"""RLtools' PPO, whose networks are compiled C++, set up from our config keys. Runs in its venv."""

import json
import sys
from typing import Any

import gymnasium
from rltools import PPO

from benchmarks.contenders.stopwatch import Stopwatch


def main(work: dict[str, Any]) -> None:
    keys = work["keys"]
    (width,), depth = {*keys["hidden_sizes"]}, len(keys["hidden_sizes"]) + 1
    shape = {"HIDDEN_DIM": width, "NUM_LAYERS": depth, "ACTIVATION_FUNCTION": "TANH"}
    ppo = PPO(
        lambda: gymnasium.make(keys["environment"]),
        enable_evaluation=False,
        N_ENVIRONMENTS=keys["num_envs"],
        ON_POLICY_RUNNER_STEPS_PER_ENV=keys["rollout"] // keys["num_envs"],
        N_EPOCHS=keys["epochs"],
        BATCH_SIZE=keys["batchsize"],
        TOTAL_STEP_LIMIT=keys["total_steps"],
        **{f"{role}_{name}": x for role in ("ACTOR", "CRITIC") for name, x in shape.items()},
    )
    state, stopwatch = ppo.State(keys["seed"]), Stopwatch(work["began"])
    for step in range(keys["rollout"], keys["total_steps"] + 1, keys["rollout"]):
        state.step()
        stopwatch.lap(step)
    print("\n" + json.dumps(stopwatch.figures()))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
