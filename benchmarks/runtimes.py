"""rejax's own program under JAX and under TensorFlow: `python -m benchmarks.runtimes`.

The two take turns for three rounds. A call runs 20 iterations of the race `cartpole-4x128`.
"""

import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers import python_of, timed

ITERATIONS = 20


def in_jax(file: Path) -> Callable[[], Any]:
    """It also writes the program and its arguments to the file."""
    import jax
    from rejax import PPO

    sizes = {"num_envs": 4, "num_steps": 128, "num_epochs": 4, "num_minibatches": 4}
    networks = {"activation": "tanh", "hidden_layer_sizes": (64, 64)}
    ppo = PPO.create(env="CartPole-v1", agent_kwargs=networks, **sizes)
    leaves, tree = jax.tree.flatten(ppo.init_state(jax.random.PRNGKey(0)))
    leaves = [np.asarray(jax.numpy.asarray(x)) for x in leaves]

    def advance(*flat: Any) -> Any:
        state = jax.tree.unflatten(tree, flat)
        return jax.tree.leaves(
            jax.lax.fori_loop(0, ITERATIONS, lambda _, s: ppo.train_iteration(s), state)
        )

    program = jax.jit(advance, keep_unused=True)
    exported = jax.export.export(program)(*leaves)
    module = np.frombuffer(exported.mlir_module_serialized, np.uint8)
    np.savez(file, module, exported.calling_convention_version, *leaves)
    return lambda: jax.block_until_ready(program(*leaves))


def in_tensorflow(file: Path) -> Callable[[], Any]:
    import tensorflow as tf
    from tensorflow.compiler.tf2xla.python import xla

    module, version, *leaves = np.load(file).values()
    results = {"Tout": [x.dtype for x in leaves], "Sout": [x.shape for x in leaves]}
    options = {"version": int(version), "module": module.tobytes(), "platforms": ["CPU"]}
    program = tf.function(lambda *x: xla.call_module(x, **options, **results), jit_compile=True)
    tensors = list(map(tf.constant, leaves))
    return lambda: program(*tensors)


def main() -> None:
    pythons = {"jax": python_of("rejax"), "tensorflow": sys.executable}
    with tempfile.TemporaryDirectory() as folder:
        command = ["-m", "benchmarks.runtimes", Path(folder, "program.npz")]
        rounds = [
            [float(timed([python, *command, name])[0]) for name, python in pythons.items()]
            for _ in range(3)
        ]
    for name, times in zip(pythons, zip(*rounds, strict=True), strict=True):
        print(f"{name}: {statistics.median(times):.1f} ms an iteration")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        call = {"jax": in_jax, "tensorflow": in_tensorflow}[sys.argv[2]](Path(sys.argv[1]))
        print(1000 * statistics.median(timeit.repeat(call, number=1, repeat=9)) / ITERATIONS)
