"""rejax's PPO on its compiled CartPole, set up from our config keys. Runs in rejax's venv."""

import json
import sys
from typing import Any

import jax
from rejax import PPO

from benchmarks.contenders.stopwatch import Stopwatch

_CALLS = 6


def main(work: dict[str, Any]) -> None:
    keys = work["keys"]
    ppo = PPO.create(
        env="CartPole-v1",
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": keys["hidden_sizes"]},
        num_envs=keys["num_envs"],
        num_steps=keys["rollout"] // keys["num_envs"],
        num_epochs=keys["epochs"],
        num_minibatches=keys["rollout"] // keys["batchsize"],
    )
    # Many iterations in each call, and no evaluation: rejax at its fastest.
    iterations = keys["total_steps"] // keys["rollout"] // _CALLS
    advance = jax.jit(
        lambda state: jax.lax.fori_loop(0, iterations, lambda _, s: ppo.train_iteration(s), state)
    )
    state, stopwatch = ppo.init_state(jax.random.PRNGKey(keys["seed"])), Stopwatch(work["began"])
    for call in range(1, _CALLS + 1):
        state = jax.block_until_ready(advance(state))
        stopwatch.lap(call * iterations * keys["rollout"])
    print(json.dumps(stopwatch.figures()))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
