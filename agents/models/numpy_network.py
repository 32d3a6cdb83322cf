"""A network's forward pass in NumPy: about 10 µs for 64x64, where TensorFlow takes hundreds.

A *recipe* is the network as JSON: a list of operations, each reading earlier values and adding
one. The first values are the inputs, and the last is the output.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Recipe = list[dict[str, Any]]
Array = np.ndarray


def _sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _elu(x: Array, alpha: float = 1.0) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def _gelu(x: Array) -> Array:
    # NumPy has no erf; Abramowitz and Stegun's formula 7.1.26 is within 2e-7 of it.
    t = 1 / (1 + 0.3275911 * 0.5**0.5 * np.abs(x))
    series = 1.421413741 + t * (-1.453152027 + t * 1.061405429)
    tail = 0.5 * t * (0.254829592 + t * (-0.284496736 + t * series)) * np.exp(-0.5 * x * x)
    return x * np.where(x > 0, 1 - tail, tail)


def _dense(kernel: Array, bias: Array | None = None) -> Callable[[Array], Array]:
    row = None if bias is None else bias[None]  # adding equal shapes is twice as quick

    def dense(x: Array) -> Array:
        # Row by row, so that an action does not depend on how environments are split over workers.
        y = np.vecmat(x, kernel)
        if row is not None:
            y += row
        return y

    return dense


def _conv2d(
    kernel: Array, bias: Array | float = 0.0, *, strides: list[int], padding: str
) -> Callable[[Array], Array]:
    matrix = kernel.reshape(-1, kernel.shape[-1])

    def conv2d(x: Array) -> Array:
        if padding == "same":
            sides = zip(x.shape[1:3], kernel.shape[:2], strides, strict=True)
            extra = [max(size - (side % stride or stride), 0) for side, size, stride in sides]
            x = np.pad(x, [(0, 0), *((pad // 2, pad - pad // 2) for pad in extra), (0, 0)])
        patches = _patches(x, kernel.shape[:2], strides)
        return patches.reshape(*patches.shape[:3], -1) @ matrix + bias

    return conv2d


def _conv1d(
    kernel: Array, bias: Array | float = 0.0, *, stride: int, padding: str
) -> Callable[[Array], Array]:
    before = (len(kernel) - 1) * (padding == "causal")
    conv2d = _conv2d(kernel[None], bias, strides=[1, stride], padding=padding)

    def conv1d(x: Array) -> Array:
        x = np.pad(x, [(0, 0), (before, 0), (0, 0)]) if before else x
        return conv2d(x[:, None])[:, 0]

    return conv1d


def _pool(how: str, size: list[int], strides: list[int]) -> Callable[[Array], Array]:
    """The 'max' or the 'mean' of windows along one axis or two."""
    reduce: Any = {"max": np.max, "mean": np.mean}[how]
    if len(size) == 2:
        return lambda x: reduce(_patches(x, size, strides), axis=(3, 4))
    return lambda x: reduce(_patches(x[:, None], [1, *size], [1, *strides]), axis=(3, 4))[:, 0]


def _leaky(slope: float) -> Callable[[Array], Array]:
    # 0 times −∞ is NaN, and the maximum over an empty set is −∞.
    return (lambda x: np.where(x > 0, x, slope * x)) if slope else ACTIVATIONS["relu"]


def _softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)


def _patches(x: Array, size: Sequence[int], strides: Sequence[int]) -> Array:
    """`[B, H, W, C]` as `[B, rows, columns, *size, C]`."""
    windows = np.lib.stride_tricks.sliding_window_view(x, tuple(size), axis=(1, 2))
    return np.moveaxis(windows[:, :: strides[0], :: strides[1]], 3, -1)


def _batch_norm(
    gamma: Array, beta: Array, mean: Array, variance: Array, *, epsilon: float
) -> Callable[[Array], Array]:
    scale = gamma / np.sqrt(variance + epsilon)
    return lambda x: (x - mean) * scale + beta


def _layer_norm(gamma: Array, beta: Array, *, epsilon: float) -> Callable[[Array], Array]:
    def layer_norm(x: Array) -> Array:
        spread = np.sqrt(x.var(-1, keepdims=True) + epsilon)
        return (x - x.mean(-1, keepdims=True)) / spread * gamma + beta

    return layer_norm


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.2 * x),
    "elu": _elu,
    "selu": lambda x: 1.05070098 * _elu(x, 1.67326324),
    "gelu": _gelu,
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "softplus": lambda x: np.logaddexp(x, 0),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "softmax": _softmax,
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
}

# Each takes an operation's weights and options, and gives the function of its inputs.
_OPERATIONS: dict[str, Callable[..., Callable[..., Array]]] = {
    "dense": _dense,
    "conv2d": _conv2d,
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "activation": lambda name: ACTIVATIONS[name],
    "leaky": _leaky,
    "rescale": lambda scale, offset: lambda x: x * np.float32(scale) + np.float32(offset),
    "reshape": lambda shape: lambda x: x.reshape(len(x), *shape),
    "conv1d": _conv1d,
    "max_pool": functools.partial(_pool, "max"),
    "mean_pool": functools.partial(_pool, "mean"),
    "global_max": lambda: lambda x: x.max(axis=tuple(range(1, x.ndim - 1)), initial=-np.inf),
    "global_mean": lambda: lambda x: x.mean(axis=tuple(range(1, x.ndim - 1))),
    "crop": lambda start, stop: lambda x: x[:, start:stop],
    "permute": lambda axes: lambda x: x.transpose(0, *axes),
    "repeat": lambda count: lambda x: x[:, None].repeat(count, axis=1),
    "multiply": lambda: lambda *xs: functools.reduce(np.multiply, xs),
    "dot": lambda: np.matmul,
    "subtract": lambda: np.subtract,
    "average": lambda: lambda *xs: functools.reduce(np.add, xs) / len(xs),
    "concatenate": lambda axis: lambda *xs: np.concatenate(xs, axis),
    "add": lambda: lambda *xs: functools.reduce(np.add, xs),
}


class NumpyNetwork:
    """Parts ↦ scores, by a recipe and the weights that it numbers."""

    def __init__(self, recipe: Recipe, weights: Sequence[Array]) -> None:
        self.recipe, self.weights = recipe, weights
        self._steps = []
        for step in recipe:
            own = [weights[index] for index in step["weights"]]
            self._steps.append((_OPERATIONS[step["op"]](*own, **step["options"]), step["inputs"]))
        is_chain = all(list(step["inputs"]) == [index] for index, step in enumerate(recipe))
        self.chain = [function for function, _ in self._steps] if is_chain else None

    def __call__(self, inputs: Sequence[Array]) -> Array:
        if self.chain and len(inputs) == 1:
            x = inputs[0]
            for function in self.chain:
                x = function(x)
            return x
        return self.values(inputs)[-1]

    def values(self, inputs: Sequence[Array]) -> list[Array]:
        """The inputs, and each operation's output."""
        values = list(inputs)
        for function, sources in self._steps:
            if len(sources) == 1:
                values.append(function(values[sources[0]]))
            else:
                values.append(function(*[values[source] for source in sources]))
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        return NumpyNetwork, (self.recipe, self.weights)
