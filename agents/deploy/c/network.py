"""Each operation of the NumPy actor as C loops. Shapes have no batch axis."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from agents.deploy.c.program import CProgram, View, literal, loops
from agents.models.numpy_network import NumpyNetwork, Recipe

# Of `x`. expf is several times as quick as tanhf, and the two agree to 2e-7.
TANH = "1.0f - 2.0f / (expf(2.0f * (x < 20.0f ? x : 20.0f)) + 1.0f)"
_SIGMOID = "1.0f / (1.0f + expf(x > -80.0f ? -x : 80.0f))"
_SOFTPLUS = "(x > 20.0f ? x : log1pf(expf(x)))"
_ACTIVATIONS = {
    "tanh": TANH,
    "relu": "x < 0.0f ? 0.0f : x",
    "leaky_relu": "x < 0.0f ? 0.2f * x : x",
    "elu": "x > 0.0f ? x : expm1f(x)",
    "selu": "1.05070098f * (x > 0.0f ? x : 1.67326324f * expm1f(x))",
    "gelu": "0.5f * x * (1.0f + erff(0.70710678f * x))",
    "sigmoid": _SIGMOID,
    "silu": f"x * ({_SIGMOID})",
    "softplus": _SOFTPLUS,
    "softsign": "x / (1.0f + fabsf(x))",
    "mish": f"x * tanhf{_SOFTPLUS}",
}


def write_network(c: CProgram, recipe: Recipe, weights: Sequence[Any], inputs: list[View]) -> View:
    """Gives the output. An array's room is used again after its last reader."""
    blanks = [np.zeros((1, *x.shape), np.float32) for x in inputs]
    shapes = [x.shape[1:] for x in NumpyNetwork(recipe, weights).values(blanks)]
    last_read = {source: index for index, step in enumerate(recipe) for source in step["inputs"]}
    values = list(inputs)
    for index, step in enumerate(recipe):
        sources, shape = [values[x] for x in step["inputs"]], shapes[len(values)]
        spent = {x for x in step["inputs"] if last_read[x] == index}
        op, own = step["op"], [weights[x] for x in step["weights"]]
        in_place = op in ("reshape", "activation") and spent and sources[0].array == "work"
        out = sources[0].reshaped(*shape) if in_place else c.allocate(*shape)
        if not (in_place and op == "reshape"):
            OPERATIONS[op](c, out, sources, *own, **step["options"])
        values.append(out)
        for source in () if in_place else spent:
            c.free(values[source])
    return values[-1]


def _dense(c: CProgram, out: View, xs: Any, kernel: Any, bias: Any = None) -> None:
    (width, units), w = kernel.shape, c.constant(kernel)
    x, y = xs[0].reshaped(xs[0].size // width, width), out.reshaped(out.size // units, units)
    _start_from(c, y, bias)
    # The innermost loop runs along a row of weights, which a compiler can vectorise.
    c.loop((*x.shape, units), lambda r, i, j: f"{y.at(r, j)} += {x.at(r, i)} * {w.at(i, j)};")


def _dot(c: CProgram, out: View, xs: Any) -> None:
    _start_from(c, out, None)
    (a, b), sides = xs, (*xs[0].shape, out.shape[1])
    c.loop(sides, lambda r, i, j: f"{out.at(r, j)} += {a.at(r, i)} * {b.at(i, j)};")


def _start_from(c: CProgram, out: View, bias: Any) -> None:
    c.fill(out, (lambda *_: "0.0f") if bias is None else c.constant(bias).at)


def _conv2d(
    c: CProgram, out: View, xs: Any, kernel: Any, bias: Any = None, *, strides: Any, padding: str
) -> None:
    (x,), w, sizes = xs, c.constant(kernel), kernel.shape[:2]
    before = [0, (sizes[1] - 1) * (padding == "causal")]
    if padding == "same":
        sides = zip(x.shape, sizes, strides, strict=False)
        before = [max(size - (side % stride or stride), 0) // 2 for side, size, stride in sides]
    _start_from(c, out, bias)

    def window(row: str, column: str, down: str, right: str) -> list[str]:
        def product(i: str, j: str) -> str:
            return f"{out.at(row, column, j)} += {x.at('y', 'x', i)} * {w.at(down, right, i, j)};"

        return [
            f"const long y = {row} * {strides[0]} + {down} - {before[0]};",
            f"const long x = {column} * {strides[1]} + {right} - {before[1]};",
            f"if (y >= 0 && y < {x.shape[0]} && x >= 0 && x < {x.shape[1]}) {{",
            *(f"    {line}" for line in loops(kernel.shape[2:], product, "k")),
            "}",
        ]

    c.loop((*out.shape[:2], *sizes), window)


def _conv1d(
    c: CProgram, out: View, xs: Any, kernel: Any, bias: Any = None, *, stride: int, padding: str
) -> None:
    y, x = (view.reshaped(1, *view.shape) for view in (out, xs[0]))
    _conv2d(c, y, [x], kernel[None], bias, strides=[1, stride], padding=padding)


def _pooling(how: str) -> Callable[..., None]:
    def pool(c: CProgram, out: View, xs: Any, size: Any = None, strides: Any = None) -> None:
        (x,) = xs
        size, strides = size or x.shape[:-1], strides or x.shape[:-1]
        y = out if len(out.shape) == len(x.shape) else out.reshaped(*[1] * len(size), out.size)

        def window(*at: str) -> list[str]:
            def value(*inside: Any) -> str:
                places = (
                    f"({i} * {n} + {k})" for i, n, k in zip(at, strides, inside, strict=False)
                )
                return x.at(*places, at[-1])

            if how == "max":
                first, each = value(*[0] * len(size)), "x = fmaxf(x, {});"
            else:
                first, each = "0.0f", f"x += {{}} * {literal(1 / np.prod(size))};"
            steps = loops(size, lambda *inside: each.format(value(*inside)), "k")
            return [f"float x = {first};", *steps, f"{y.at(*at)} = x;"]

        c.loop(y.shape, window)

    return pool


def _each(c: CProgram, out: View, x: View, formula: str) -> None:
    x, y = x.reshaped(x.size), out.reshaped(out.size)
    c.loop(y.shape, lambda i: [f"const float x = {x.at(i)};", f"{y.at(i)} = {formula};"])


def _rows(c: CProgram, out: View, x: View, steps: Callable[..., list[str]]) -> None:
    """`steps(across, first x, 1 / width)` for each row. `across(f)` loops f(x, y, k) along it."""
    width = x.shape[-1]
    x, y = (view.reshaped(view.size // width, width) for view in (x, out))

    def row(r: str) -> list[str]:
        def across(statement: Callable[[str, str, str], str]) -> list[str]:
            return loops([width], lambda k: statement(x.at(r, k), y.at(r, k), k), "k")

        return steps(across, x.at(r, 0), literal(1 / width))

    c.loop(x.shape[:1], row)


def _activation(c: CProgram, out: View, xs: Any, name: str) -> None:
    if name != "softmax":
        return _each(c, out, xs[0], _ACTIVATIONS[name])

    def softmax(across: Any, first: str, _: str) -> list[str]:
        return [
            f"float most = {first}, sum = 0.0f;",
            *across(lambda x, y, k: f"most = fmaxf(most, {x});"),
            *across(lambda x, y, k: f"sum += {y} = expf({x} - most);"),
            *across(lambda x, y, k: f"{y} /= sum;"),
        ]

    return _rows(c, out, xs[0], softmax)


def _layer_norm(c: CProgram, out: View, xs: Any, gamma: Any, beta: Any, *, epsilon: float) -> None:
    gain, shift = c.constant(gamma), c.constant(beta)

    def steps(across: Any, _: str, share: str) -> list[str]:
        return [
            f"float mean = 0.0f, spread = {literal(epsilon)};",
            *across(lambda x, y, k: f"mean += {x} * {share};"),
            *across(lambda x, y, k: f"spread += ({x} - mean) * ({x} - mean) * {share};"),
            "spread = sqrtf(spread);",
            *across(lambda x, y, k: f"{y} = ({x} - mean) / spread * {gain.at(k)} + {shift.at(k)};"),
        ]

    _rows(c, out, xs[0], steps)


def _batch_norm(
    c: CProgram, out: View, xs: Any, gamma: Any, beta: Any, mean: Any, var: Any, *, epsilon: float
) -> None:
    m, s, b = map(c.constant, (mean, gamma / np.sqrt(var + epsilon), beta))
    c.fill(out, lambda *at: f"({xs[0].at(*at)} - {m.at(*at)}) * {s.at(*at)} + {b.at(*at)}")


def _rescale(c: CProgram, out: View, xs: Any, scale: Any, offset: Any) -> None:
    s, b = c.constant(scale), c.constant(offset)
    c.fill(out, lambda *at: f"{xs[0].at(*at)} * {s.at(*at)} + {b.at(*at)}")


def _merging(sign: str, is_mean: bool = False) -> Callable[..., Any]:
    def merge(c: CProgram, out: View, xs: Any) -> None:
        over = f" / {literal(len(xs))}" if is_mean else ""
        c.fill(out, lambda *at: f"({f' {sign} '.join(x.at(*at) for x in xs)}){over}")

    return merge


def _concatenate(c: CProgram, out: View, xs: Any, axis: int) -> None:
    axis, start = axis % (len(out.shape) + 1) - 1, 0
    for x in xs:
        c.fill(out.cropped(axis, start, start := start + x.shape[axis]), x.at)


def _repeated(x: View, count: int) -> View:
    return replace(x, shape=(count, *x.shape), strides=(0, *x.strides))


# Each takes the program, the output, the inputs, and then the operation's weights and options.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "dense": _dense,
    "dot": _dot,
    "conv2d": _conv2d,
    "conv1d": _conv1d,
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "activation": _activation,
    "leaky": lambda c, y, xs, slope: _each(c, y, xs[0], f"x < 0.0f ? {literal(slope)} * x : x"),
    "rescale": _rescale,
    "reshape": lambda c, y, xs, shape: _each(c, y, xs[0], "x"),
    "max_pool": _pooling("max"),
    "mean_pool": _pooling("mean"),
    "global_max": _pooling("max"),
    "global_mean": _pooling("mean"),
    "crop": lambda c, y, xs, start, stop: c.fill(y, xs[0].cropped(0, start, stop).at),
    "permute": lambda c, y, xs, axes: c.fill(y, xs[0].permuted([x - 1 for x in axes]).at),
    "repeat": lambda c, y, xs, count: c.fill(y, _repeated(xs[0], count).at),
    "multiply": _merging("*"),
    "subtract": _merging("-"),
    "add": _merging("+"),
    "average": _merging("+", is_mean=True),
    "concatenate": _concatenate,
}
