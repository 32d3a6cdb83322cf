"""What no library can beat: `python -m benchmarks.limits`, on an idle machine.

The environment alone, and the matrix products of an update alone, through NumPy's BLAS.
"""

import itertools
import timeit

import gymnasium
import numpy as np

READINGS, ACTIONS = 17, 6


def environment_seconds(name: str) -> float:
    """One step, without wrappers."""
    env = gymnasium.make(name).unwrapped
    env.reset(seed=0)
    actions = iter(np.random.default_rng(0).uniform(-1, 1, (25_000, ACTIONS)))
    return min(timeit.repeat(lambda: env.step(next(actions)), number=5000, repeat=5)) / 5000


def product_seconds(batch: int, *widths: int) -> float:
    """One pass through dense layers. A gradient for the weights or the inputs costs as much."""
    # The third array takes the result, since fresh memory can cost more than the product.
    terms = [
        [np.ones(shape, np.float32) for shape in ((batch, n), (n, m), (batch, m))]
        for n, m in itertools.pairwise(widths)
    ]
    return min(timeit.repeat(lambda: [np.matmul(*x) for x in terms], number=50, repeat=40)) / 50


def ppo_products(batch: int, features: int, actions: int) -> float:
    """For one transition in one epoch: both networks forwards, and twice backwards."""
    return 3 * sum(product_seconds(batch, features, 64, 64, out) for out in (actions, 1)) / batch


def main() -> None:
    actor, critic = (READINGS, 64, 64, ACTIONS), (READINGS, 64, 64, 1)
    # TRPO: a Fisher product is about 5 passes; 3 more are the gradient, and 3 the line search.
    trpo = (15 * 5 + 6) * product_seconds(2048, *actor) / 2048
    trpo += 10 * 3 * product_seconds(128, *critic) / 128
    # DDPG: the target, a step of the critic (3 passes), and one of the actor (3) through it (2).
    ddpg = 4 * product_seconds(256, READINGS, 256, 256, ACTIONS)
    ddpg += 6 * product_seconds(256, READINGS + ACTIONS, 256, 256, 1)
    rows = {
        "HalfCheetah-v5 alone": environment_seconds("HalfCheetah-v5"),
        "PPO's products": 10 * ppo_products(64, READINGS, ACTIONS),
        "TRPO's products": trpo,
        "DDPG's products": ddpg,
        "CartPole 8x256's products": 10 * ppo_products(64, 4, 2),
        "CartPole 4x128's products": 4 * ppo_products(128, 4, 2),
        "CartPole 64x32's products": 4 * ppo_products(512, 4, 2),
    }
    print("| work | µs for each environment step |\n|---|---|")
    print("\n".join(f"| {name} | {1e6 * seconds:.1f} |" for name, seconds in rows.items()))


if __name__ == "__main__":
    main()
