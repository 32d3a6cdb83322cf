"""Any observation as a few plain arrays, its *parts*.

The first part holds the *features*: every number that is not a pixel, with choices one-hot. Each
image is a further part, channels last, in its own dtype. Each set is one too, and they come last.
"""

import keyword
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from agents.errors import UsageError, suggestion
from agents.spaces.nested import Path, brief, choices, label, leaves, stacked, without_keys
from agents.spaces.sets import Sets, padded_space
from agents.system.lazy import tf

Parts = tuple[np.ndarray, ...]

MAX_FEATURES = 1_000_000
PREVIOUS = "previous_action"
UNREAD: Any = spaces.Tuple(())  # stands for any space whose observations no network reads
_SMALLEST_IMAGE, _MANY_BYTES = 5, 100


@dataclass(frozen=True)
class Leaf:
    """One simple space of an observation."""

    path: Path
    space: Any
    name: str  # of its input in policy.h5 and in exports
    is_image: bool
    frame: "Leaf | None" = None  # what the space is a stack of, under `frame_stack`
    is_set: bool = False  # its padding may hold anything

    @cached_property
    def is_compact(self) -> bool:
        """Whether it is stored as integers. Other Boxes are stored as floats, with fractions."""
        if self.frame or self.is_set:
            return bool(self.frame and self.frame.is_compact)
        is_whole = isinstance(self.space, spaces.Box) and self.space.dtype.kind != "f"
        is_large = self.is_image or (self.space.dtype.itemsize == 1 and self.width >= _MANY_BYTES)
        return is_whole and is_large

    @property
    def is_choice(self) -> bool:
        return isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete)

    @cached_property
    def axes(self) -> tuple[int, ...]:
        """An image's axes as height, width, and then those that become its channels."""
        shape = self.space.shape
        height = (len(shape) == 4) + _channels_first(shape[-3:])
        if self.frame:
            height = 1 + self.frame.axes[0]
        return (height, height + 1, *range(height), *range(height + 2, len(shape)))

    @cached_property
    def image_shape(self) -> tuple[int, ...]:
        height, width, *channels = (self.space.shape[axis] for axis in self.axes)
        return (height, width, math.prod(channels))

    @cached_property
    def width(self) -> int:
        """The features that it takes up."""
        return int(choices(self.space)[1].sum()) if self.is_choice else math.prod(self.space.shape)

    def read(self, observation: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        """This leaf's value in an observation or in a batch of them, checked."""
        try:
            for name in self.path:
                observation = observation[name]
            value = np.asarray(observation)
        except (LookupError, TypeError, ValueError):
            raise self._wrong("is missing or is not an array") from None
        if value.shape != (shape := batch + self.space.shape):
            if value.size != math.prod(batch) or math.prod(self.space.shape) != 1:
                raise self._wrong(f"has shape {value.shape} instead of {shape}: {brief(value)}")
            value = value.reshape(shape)
        if value.dtype.kind == "f":
            # Counting takes a third of the time of all().
            if np.count_nonzero(np.isfinite(value)) < value.size and not self.is_set:
                raise self._wrong(f"holds a NaN or an infinite value: {brief(value)}")
        elif value.dtype.kind not in "iub":
            raise self._wrong(f"is not numeric: {observation!r}")
        if value.dtype == self.space.dtype or not self.is_compact:
            return value
        whole = value.astype(self.space.dtype)  # so that acting sees what training stored
        is_wiped = value.max(initial=0) <= 1 < self.space.high.max() and (whole != value).any()
        if is_wiped or (np.abs(whole - value) >= 1).any():
            raise self._wrong(f"has values that {self.space.dtype} cannot hold")
        return whole

    def check_bounds(self, value: np.ndarray) -> None:
        """Training lets a value pass its Box's bounds, since many environments' own do."""
        if not (self.is_choice or self.is_set):
            low, high = getattr(self.space, "low", 0), getattr(self.space, "high", 1)
            slack = 1e-6 * np.maximum(np.abs(value, dtype=float), 1)
            if ((value + slack < low) | (value - slack > high)).any():
                raise self._wrong(f"is {brief(value)}, which is out of range")

    def image_in_graph(self, batch: Any) -> Any:
        batch = tf.transpose(batch, (0, *(axis + 1 for axis in self.axes)))
        return tf.reshape(batch, (-1, *self.image_shape))

    def encode(self, observation: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        if self._first_option is not None and type(observation) in (int, np.int64) and not batch:
            one_hot, index = np.zeros(self.width, np.uint8), observation - self._first_option
            if 0 <= index < self.width:  # a tenth of the time of the general way
                one_hot[index] = 1
                return one_hot
        value, lead = self.read(observation, batch), len(batch)
        if self.is_image:
            axes = (*range(lead), *(axis + lead for axis in self.axes))
            return value.transpose(axes).reshape(batch + self.image_shape)
        flat = value.reshape(*batch, math.prod(self.space.shape))
        if not self.is_choice:
            return flat
        start, counts, offsets = self._options
        index = flat - start
        if ((index < 0) | (index >= counts) | (index % 1 != 0)).any():
            raise self._wrong(f"is {value}, which is out of range")
        one_hot = np.zeros((*batch, self.width), np.uint8)
        rows = (np.arange(batch[0])[:, None],) if batch else ()
        one_hot[*rows, offsets + index.astype(np.int64)] = 1
        return one_hot

    @cached_property
    def _first_option(self) -> int | None:
        """Of an observation that is a single Discrete."""
        is_lone = isinstance(self.space, spaces.Discrete) and not self.path
        return int(self.space.start) if is_lone else None

    @cached_property
    def _options(self) -> tuple[np.ndarray, ...]:
        start, counts = choices(self.space)
        return start, counts, np.cumsum(counts) - counts

    def _wrong(self, fault: str) -> UsageError:
        name = label("observation", self.path)
        return UsageError(f"The {name} {fault}. It must be a finite value of {self.space}.")


class Unobserved(Leaf):
    """Features that the policy carries, and no observation holds."""

    def encode(self, observation: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        return np.zeros((*batch, self.width), np.float32)


@dataclass(frozen=True)
class ActorView:
    """Batches of parts ↦ those without `critic_only` features. Parts that have none stay."""

    shape: tuple[int, ...]  # of the features that are left

    def __call__(self, parts: Sequence[Any]) -> tuple[Any, ...]:
        first, *others = parts
        if len(first.shape) > 2 or first.shape[1] == (width := math.prod(self.shape)):
            return tuple(parts)
        own = first[:, :width]
        if len(self.shape) > 1:
            own = (np if isinstance(own, np.ndarray) else tf).reshape(own, (-1, *self.shape))
        return (own, *others) if width else tuple(others)


class ObservationLayout:
    """How an observation space maps to parts."""

    def __init__(
        self,
        space: Space[Any],
        join_frames: bool = False,
        frame_stack: int = 1,
        previous_action: int = 0,
        critic_only: Sequence[Any] = (),
        sets: Sets | None = None,
    ) -> None:
        """With `join_frames`, a stack of colour frames is one image with all their channels.

        Under `frame_stack`, each leaf is a stack of that many values. `frame` is the layout of one.

        With `previous_action`, the first features are that many of the last action and a 1, or
        zeros at an episode's start. `encode` leaves them at zero, and `with_previous` fills them.
        Those of the keys in `critic_only` come last. `shown` is the layout without them.

        With `sets`, the space is in padded form. `encode` also takes the environment's own.
        """
        self.sets = sets = sets or Sets()
        _check_sets(sets, frame_stack, critic_only)
        self.space, self.frame_stack = space, frame_stack
        self.previous_action, self.critic_only = previous_action, tuple(critic_only)
        self.frame = ObservationLayout(space, join_frames) if frame_stack > 1 else self
        self.shown = self
        if critic_only:
            shown = without_keys(_having(space, critic_only), critic_only)
            self.shown = ObservationLayout(
                shown, join_frames, frame_stack, previous_action, sets=sets
            )

        def is_hidden(path: Path) -> bool:
            return bool(path) and path[0] in critic_only

        found = list(leaves(space, "observation"))
        names = _input_names([path for path, _ in found])
        of_items, markers = {x.items for x in sets.each}, {x.marker for x in sets.each}
        self.leaves = [
            Leaf(path, leaf, name, False, is_set=True)
            if path in of_items
            else Leaf(path, leaf, name, _is_image(leaf, join_frames) and not is_hidden(path))
            for (path, leaf), name in zip(found, names, strict=True)
        ]
        self.joins_frames = any(x.is_image and len(x.space.shape) == 4 for x in self.leaves)
        if frame_stack > 1:
            self.leaves = [
                replace(leaf, space=stacked(leaf.space, frame_stack), frame=leaf)
                for leaf in self.leaves
            ]
        by_path: dict[Any, Leaf] = {leaf.path: leaf for leaf in self.leaves}
        # The rows of each set, and its marker.
        self.set_leaves = [(by_path[x.items], by_path.get(x.marker)) for x in sets.each]
        self.features = [
            x for x in self.leaves if not (x.is_image or x.is_set or x.path in markers)
        ]
        self.features.sort(key=lambda leaf: is_hidden(leaf.path))
        self.images = [leaf for leaf in self.leaves if leaf.is_image]
        if previous_action:
            box = spaces.Box(-np.inf, np.inf, (previous_action + 1,))
            self.features.insert(0, Unobserved((PREVIOUS,), box, f".{PREVIOUS}", False))
        width = sum(leaf.width for leaf in self.features)
        if width > MAX_FEATURES or not (width or self.images or sets or space is UNREAD):
            raise UsageError(
                f"The observation space {space} has {width:,} values once choices are one-hot; "
                f"1 to {MAX_FEATURES:,} are supported. Wrap the environment to change it."
            )
        # A lone Box keeps its shape, for models that read it as a sequence or a grid.
        self._is_plain = isinstance(space, spaces.Box) and space.shape != () and not self.images
        self._is_plain &= not (previous_action or sets)
        self.features_shape = self.leaves[0].space.shape if self._is_plain else (width,)
        self._usual = ((), self.features_shape, space.dtype)
        stored = np.result_type(np.uint8, *map(_stored_dtype, self.features))
        # Features are centred in this dtype, before anything rounds them to float32.
        of_sets = (_stored_dtype(items) for items, _ in self.set_leaves)
        self.precision = np.result_type(stored, np.float32, *of_sets)
        self.shapes: list[tuple[int, ...]] = [leaf.image_shape for leaf in self.images]
        self.dtypes = [leaf.space.dtype for leaf in self.images]
        for items, _ in self.set_leaves:
            self.shapes.append((items.space.shape[0], items.space.shape[1] + 1))
            self.dtypes.append(self.precision)
        if self.features:
            self.shapes.insert(0, self.features_shape)
            boxes = [leaf for leaf in self.features if isinstance(leaf.space, spaces.Box)]
            self.dtypes.insert(0, stored if all(x.is_compact for x in boxes) else self.precision)
        is_measured = [isinstance(leaf.space, spaces.Box) for leaf in self.features]
        # Which features are measurements, and so are normalised.
        self.measured = np.repeat(
            np.array(is_measured, bool), [leaf.width for leaf in self.features]
        ).reshape(self.features_shape)
        if previous_action:
            self.measured[previous_action] = False

    def encode(self, observation: Any, batch: tuple[int, ...] = ()) -> Parts:
        """The parts of one observation, or of a batch. They may share memory with it."""
        if self._is_plain:
            is_array = type(observation) is np.ndarray
            is_usual = is_array and (batch, observation.shape, observation.dtype) == self._usual
            if is_usual and math.isfinite(np.vdot(observation, observation)):  # quicker than `read`
                return (observation,)
            return (self.leaves[0].read(observation, batch),)
        if self.sets:
            observation = self.sets.padded(observation, self.space, batch)
        parts = [leaf.encode(observation, batch) for leaf in self.images]
        for of, (items, marker) in zip(self.sets.each, self.set_leaves, strict=True):
            values = items.read(observation, batch), marker and marker.read(observation, batch)
            parts.append(of.part(*values, self.precision))  # type: ignore[arg-type]
        if self.features:
            features = [leaf.encode(observation, batch) for leaf in self.features]
            parts.insert(0, np.concatenate(features, axis=-1) if features[1:] else features[0])
        return tuple(parts)

    def with_previous(self, parts: Parts, held: Any, xp: Any = np) -> Parts:
        """With these values of the carry `PREVIOUS` among the features."""
        rest = parts[0][..., self.previous_action + 1 :]
        own = held if xp is np else tf.cast(held, rest.dtype)
        return (xp.concatenate([own, rest], axis=-1), *parts[1:])

    def set_part(self, index: int) -> int:
        """Which part that set is."""
        return len(self.shapes) - len(self.set_leaves) + index

    @property
    def input_shapes(self) -> list[tuple[Any, ...]]:
        """`shapes` for networks, which take any number of rows."""
        first = self.set_part(0) if self.sets.has_any_rows else len(self.shapes)
        return [*self.shapes[:first], *((None, width) for _, width in self.shapes[first:])]

    def with_space(self, space: Space[Any]) -> "ObservationLayout":
        how = (self.joins_frames, self.frame_stack, self.previous_action, self.critic_only)
        return ObservationLayout(space, *how, self.sets)

    def as_its_own(self, space: Any, chosen_rows: int | None = None) -> Any:
        """An environment's space in this layout's form. Its arrays keep their number of rows."""
        most = dict(
            zip((x.path for x in self.sets.each), self.sets.rows_in(self.space), strict=True)
        )
        if chosen_rows and self.sets.chosen is not None:
            most[self.sets.each[self.sets.chosen].path] = chosen_rows
        return without_keys(padded_space(space, lambda path: most.get(path, 1)), self.sets.unread)

    @property
    def for_actor(self) -> "ActorView | None":
        shown = self.shown
        return None if shown is self else ActorView(shown.features_shape)

    @property
    def as_it_is(self) -> tuple[Any, Any]:
        """The shape and dtype of a finite array that is its own one part. None if none is."""
        return self._usual[1:] if self._is_plain else (None, None)

    def allocate(self, *leading: int) -> Parts:
        """Zeroed parts for `[*leading]` observations."""
        return tuple(
            np.zeros((*leading, *shape), dtype)
            for shape, dtype in zip(self.shapes, self.dtypes, strict=True)
        )


def _check_sets(sets: Sets, frame_stack: int, critic_only: Sequence[Any]) -> None:
    if sets and frame_stack > 1:
        raise UsageError(
            "frame_stack does not work with sets, whose rows are other items from one frame to the "
            "next. Set memory='gru' instead."
        )
    keys = {path[0] for x in sets.each for path in (x.items, x.marker) if path}
    for name in keys & set(critic_only):
        raise UsageError(f"critic_only names {name!r}, of a set. It takes only ordinary keys.")


def _having(space: Any, keys: Sequence[Any]) -> Any:
    if not isinstance(space, spaces.Dict):
        raise UsageError(f"critic_only names {keys[0]!r}, but {space} is no Dict, and has no keys.")
    for name in (name for name in keys if name not in space.spaces):
        hint = suggestion(name, map(str, space.spaces)) or f" It has {list(space.spaces)}."
        raise UsageError(f"critic_only names {name!r}, which the observation lacks.{hint}")
    if space.spaces.keys() <= set(keys):
        raise UsageError(f"critic_only names all of {list(space.spaces)}. Leave the actor one.")
    return space


def _stored_dtype(leaf: Leaf) -> Any:
    return leaf.space.dtype if isinstance(leaf.space, spaces.Box) else np.uint8


def _channels_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[0] < min(shape[1:])


def _is_image(space: Any, join_frames: bool) -> bool:
    """uint8 grids of rank 2 or 3, and other grids of rank 3 that span 0 to 1 or 0 to 255."""
    if not isinstance(space, spaces.Box) or not 2 <= len(space.shape) <= 3 + join_frames:
        return False
    frame = space.shape[-3:]
    sides = frame[1:] if _channels_first(frame) else frame[:2]
    if min(sides) < _SMALLEST_IMAGE or space.high.max() <= 0:
        return False
    spans_pixels = space.low.min() == 0 and space.high.max() in (1, 255)
    return bool(space.dtype == np.uint8 or (len(frame) == 3 and spans_pixels))


def _input_names(paths: list[Path]) -> list[str]:
    """Distinct names that Keras, ONNX and LiteRT all accept."""
    names: list[str] = []
    for path in paths:
        name = re.sub(r"\W", "_", "_".join(map(str, path)), flags=re.ASCII)
        if not name[:1].isalpha():
            name = f"observation_{name}" if path else "observation"
        # TensorFlow passes an export's inputs as keyword arguments.
        while name in names or name == "self" or keyword.iskeyword(name):
            name += "_"
        names.append(name)
    return names
