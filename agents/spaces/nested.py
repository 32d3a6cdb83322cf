"""Nested Gymnasium spaces: their leaves, and their description as JSON."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from agents.errors import UsageError

Path = tuple[Any, ...]
OWN = ".observation"  # holds a seat's own observation beside the game's state, if it is no Dict
_LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def leaves(space: Space[Any], role: str, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each simple space inside Dicts and Tuples, with the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children = space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for name, child in children:
            yield from leaves(child, role, (*path, name))
    elif isinstance(space, _LEAVES):
        yield path, space
    else:
        raise UsageError(
            f"The {label(role, path)} space {space!r} is not supported. Wrap the environment to "
            "use Gymnasium's Box, Discrete, MultiDiscrete or MultiBinary, or Dicts and Tuples."
        )


def nest(space: Space[Any], values: Iterator[Any]) -> Any:
    """The inverse of `leaves`: one value a leaf, arranged as the space is."""
    if isinstance(space, spaces.Dict):
        return {name: nest(child, values) for name, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nest(child, values) for child in space.spaces)
    return next(values)


def without_keys(space: Any, keys: Collection[Any]) -> Any:
    if not (keys and isinstance(space, spaces.Dict)):
        return space
    kept = spaces.Dict([(name, child) for name, child in space.items() if name not in keys])
    return kept[OWN] if list(kept) == [OWN] else kept


def value_at(value: Any, path: Path) -> Any:
    for name in path:
        value = value[name]
    return value


def stacked(leaf: Any, count: int) -> Any:
    """The space of `count` values of a simple space, along a new first axis."""
    if isinstance(leaf, spaces.MultiBinary):
        return spaces.MultiBinary((count, *leaf.shape))
    if isinstance(leaf, spaces.Box):
        low, high = (np.stack([side] * count) for side in (leaf.low, leaf.high))
        return spaces.Box(low, high, dtype=leaf.dtype.type)
    start, counts = (np.stack([x.reshape(leaf.shape)] * count) for x in choices(leaf))
    return spaces.MultiDiscrete(counts, start=start)


def brief(value: Any) -> str:
    """A value in one short line, for messages."""
    with np.printoptions(threshold=12, edgeitems=3):
        text = " ".join(
            (str if isinstance(value, np.ndarray | np.generic) else repr)(value).split()
        )
    return text if len(text) <= 120 else text[:117] + "..."


def label(role: str, path: Path) -> str:
    """For messages: observation['arm'][0]."""
    return role + "".join(f"[{name!r}]" for name in path)


def choices(space: "spaces.Discrete[Any] | spaces.MultiDiscrete[Any]") -> tuple[Any, Any]:
    """The first value and the number of values of each of a space's choices, flat."""
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(space.start).astype(np.int64), np.ravel(counts).astype(np.int64)


def describe(space: Any) -> dict[str, Any]:
    """A space as strict JSON. Infinite bounds are the strings 'inf' and '-inf'."""
    if isinstance(space, spaces.Dict):
        pairs = [[_key_as_json(name), describe(child)] for name, child in space.items()]
        return {"type": "Dict", "spaces": pairs}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [describe(child) for child in space.spaces]}
    kind = next(kind.__name__ for kind in _LEAVES if isinstance(space, kind))
    common = {"type": kind, "shape": list(map(int, space.shape)), "dtype": space.dtype.name}
    if kind == "Box":
        return {**common, "low": _bound(space.low), "high": _bound(space.high)}
    if kind in ("Discrete", "MultiDiscrete"):
        start, counts = choices(space)
        return {**common, "start": start.tolist(), "n": counts.tolist()}
    return common


def from_description(description: dict[str, Any]) -> Space[Any]:
    """The inverse of `describe`."""
    kind = description["type"]
    if kind == "Dict":
        return spaces.Dict(
            [(_key(name), from_description(of)) for name, of in description["spaces"]]
        )
    if kind == "Tuple":
        return spaces.Tuple([from_description(child) for child in description["spaces"]])
    shape, dtype = tuple(description["shape"]), np.dtype(description["dtype"]).type
    if kind == "Box":
        low, high = (
            np.resize(np.array([_number(item) for item in description[side]], dtype), shape)
            for side in ("low", "high")
        )
        return spaces.Box(low, high, shape, dtype)
    if kind == "MultiBinary":
        return spaces.MultiBinary(shape)
    start, counts = (np.reshape(description[name], shape) for name in ("start", "n"))
    if kind == "Discrete":
        space: Space[Any] = spaces.Discrete(int(counts), start=int(start))
        space.dtype = np.dtype(dtype)
        return space
    return spaces.MultiDiscrete(counts, dtype=dtype, start=start)


def _key_as_json(name: Any) -> Any:
    if isinstance(name, tuple):
        return list(map(_key_as_json, name))
    plain = name.item() if isinstance(name, np.generic) else name
    if not isinstance(plain, str | int | float | None):
        raise UsageError(f"The Dict key {name!r} cannot be saved. Use text, numbers or tuples.")
    return plain


def _key(saved: Any) -> Any:
    return tuple(map(_key, saved)) if isinstance(saved, list) else saved


def _bound(bound: np.ndarray) -> list[Any]:
    """Flat, and a single value if all are the same."""
    flat = bound.ravel()
    values = (flat[:1] if np.all(flat == flat[:1]) else flat).tolist()
    return [str(value) if abs(value) == np.inf else value for value in values]


def _number(item: Any) -> Any:
    return float(item) if isinstance(item, str) else item


def mismatch(role: str, saved: dict[str, Any], space: Space[Any], any_bounds: bool = False) -> str:
    """How a space differs from a saved description in a way that a policy would feel, or ''.

    Dtypes differ between versions of one environment, and a policy ignores observations' bounds.
    """
    ignored = {"dtype"} if role == "action" and not any_bounds else {"dtype", "low", "high"}

    def essence(item: Any) -> Any:
        if isinstance(item, dict):
            return {name: essence(value) for name, value in item.items() if name not in ignored}
        if isinstance(item, list | tuple):
            return list(map(essence, item))
        return float(f"{item:.6g}") if isinstance(item, float) else item

    if essence(saved) == essence(describe(space)):
        return ""
    return f"the {role} space {from_description(saved)}, but this environment has {space}"


def lies_within(inner: Any, outer: Any) -> bool:
    """Whether every action of a Box or a Discrete is one of the other's too."""
    if isinstance(inner, spaces.Discrete) and isinstance(outer, spaces.Discrete):
        return inner.start in outer and inner.start + inner.n - 1 in outer
    if not (isinstance(inner, spaces.Box) and isinstance(outer, spaces.Box)):
        return False
    is_alike = inner.shape == outer.shape and outer.dtype.kind == "f"
    return is_alike and bool(
        ((inner.low >= np.float32(outer.low)) & (inner.high <= np.float32(outer.high))).all()
    )
