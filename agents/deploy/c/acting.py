"""The body of `policy_act`: checks, frames, scaling, the network, the heads and the carries."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from agents.acting import heads
from agents.acting.carries import LimitedChange, Memory
from agents.acting.description import PolicyDescription
from agents.deploy.c.network import TANH, write_network
from agents.deploy.c.program import CProgram, View, literal, loops
from agents.errors import UsageError
from agents.spaces.nested import choices, leaves
from agents.spaces.normalizer import Scaling
from agents.spaces.observations import Leaf, Unobserved

_HEADS = (heads.Gaussian, heads.SquashedGaussian, heads.Categorical, heads.Greedy, heads.Bernoulli)


class Acting:
    """The state is written last, so that an error leaves it alone."""

    def __init__(self, prefix: str, policy: PolicyDescription) -> None:
        self.c, self._policy, self._upper = CProgram(prefix), policy, prefix.upper()
        self._layout, self._actions = policy.task.observations, policy.actions
        own = [x for x in policy.at("network", "action") if type(x) not in (Memory, LimitedChange)]
        for part in [*own, *(x for x in self._actions.heads if type(x) not in _HEADS)]:
            raise UsageError(f"C cannot hold your own {type(part).__name__}. Try another format.")
        sizes = [math.prod(leaf.space.shape) for leaf in self._layout.frame.leaves]
        names = [leaf.name for leaf in self._layout.leaves]
        self.size, self.places = (
            sum(sizes),
            dict(zip(names, np.cumsum([0, *sizes]).tolist(), strict=False)),
        )
        earlier = (self._layout.frame_stack - 1) * self.size
        self.fields = {"frames": earlier} if earlier else {}
        self.fields |= {k: x.size for k, x in policy.blank(1, "network", "action").items()}
        self._held = {name: View.of(f"state->{name}", [n]) for name, n in self.fields.items()}

    def write(self, scaling: Scaling, recipe: Any, weights: Sequence[np.ndarray]) -> None:
        c, layout, actions = self.c, self._layout, self._actions
        self._check_observation()
        self._check_mask()
        self._seen, parts = self._frames(), list(scaling.parts)
        inputs = [self._features(parts.pop(0))] if layout.features else []
        inputs += [self._image(leaf, parts.pop(0).scale) for leaf in layout.images]
        inputs += [self._set(*of, by) for of, by in zip(layout.set_leaves, parts, strict=True)]
        inputs += [self._held[x.name] for x in self._policy.at("network")]
        scores = write_network(c, recipe, weights, inputs)
        self._fail_if(scores.shape, lambda i: f"!isfinite({scores.at(i)})", "OVERFLOW")
        chosen = self._choose(scores)
        if limit := self._policy.change_limit:
            self._limit(chosen, limit)
        self._apply(chosen)
        if memory := self._held.get(Memory.name):
            c.fill(memory, scores.cropped(0, actions.score_size, scores.size).at)
        if frames := self._held.get("frames"):
            c.fill(
                frames,
                self._seen.reshaped(self._seen.size).cropped(0, self.size, self._seen.size).at,
            )
        c.add("state->has_begun = 1;", f"return {self._upper}_OK;")

    def _fail_if(self, shape: Sequence[int], is_wrong: Any, error: str) -> None:
        self.c.loop(shape, lambda *at: f"if ({is_wrong(*at)}) return {self._upper}_{error};")

    def _check_observation(self) -> None:
        padded = {items.name: marker for items, marker in self._layout.set_leaves if marker}
        for leaf in self._layout.frame.leaves if padded else ():
            values, marker = self._given(leaf), padded.get(leaf.name)
            flags = marker and self._given(marker)

            def is_wrong(*at: str) -> str:
                is_real = f"{flags.at(at[0])} != 0.0f && " if flags else ""
                return f"{is_real}!isfinite({values.at(*at)})"

            self._fail_if(values.shape, is_wrong, "BAD_OBSERVATION")
            if flags:
                neither = "{0} != 0.0f && {0} != 1.0f"
                self._fail_if(flags.shape, lambda i: neither.format(flags.at(i)), "BAD_OBSERVATION")
        if not padded:
            self._fail_if([self.size], lambda i: f"!isfinite(observation[{i}])", "BAD_OBSERVATION")
        for leaf in (x for x in self._layout.frame.leaves if x.is_choice):
            for index, (first, count) in enumerate(zip(*choices(leaf.space), strict=True)):
                x = f"observation[{self.places[leaf.name] + index}]"
                ends = f"{x} < {literal(first)} || {x} > {literal(first + count - 1)}"
                self.c.add(
                    f"if ({ends} || {x} != floorf({x})) return {self._upper}_BAD_OBSERVATION;"
                )

    def _allows(self, option: Any) -> str:
        """Without a mask it is the observation's, or else all is allowed. Padding never is."""
        inside, chosen = self._mask_inside(), self._layout.sets.chosen
        otherwise = "1" if inside is None else f"observation[{inside} + {option}] != 0.0f"
        by_mask = f"(mask ? mask[{option}] != 0 : {otherwise})"
        if chosen is None or not (marker := self._layout.set_leaves[chosen][1]):
            return by_mask
        flags = self._given(marker)
        return f"({by_mask} && ({option} >= {flags.size} || {flags.at(option)} != 0.0f))"

    def _mask_inside(self) -> int | None:
        """Where the observation holds its own mask."""
        task = self._policy.task
        for leaf in self._layout.frame.leaves if task.has_mask else ():
            size = math.prod(leaf.space.shape)
            if leaf.path == (task.mask_key,) and size == task.actions.mask_size:
                return self.places[leaf.name]
        return None

    def _given(self, leaf: Leaf) -> View:
        return View.of("observation", leaf.space.shape or [1], self.places[leaf.name])

    def _masked_spans(self) -> list[tuple[int, int]]:
        """The first entry and the length of each choice in the mask."""
        own = [x for x in self._actions.heads if x.kind == self._actions.masked_kind]
        counts = [n for x in own for n in ([x.size] if x.kind == "choice" else [2] * x.size)]
        return list(zip(np.cumsum([0, *counts]).tolist(), counts, strict=False))

    def _check_mask(self) -> None:
        if not self._actions.mask_size:
            return self.c.add("(void)mask;")
        if self._policy.task.has_mask and self._mask_inside() is None:
            self.c.add(f"if (!mask) return {self._upper}_BAD_MASK;")
        for first, count in self._masked_spans():
            some = loops([count], lambda i: f"some |= {self._allows(f'{first} + {i}')};")
            refusal = f"if (!some) return {self._upper}_BAD_MASK;"
            self.c.loop([], lambda: ["int some = 0;", *some, refusal])
        return None

    def _frames(self) -> View:
        """`[frames, size]`, oldest first. An episode starts with copies of its first."""
        count, now = self._layout.frame_stack, View.of("observation", [1, self.size])
        if count == 1:
            return now
        seen, held = self.c.allocate(count, self.size), self._held["frames"]
        held = held.reshaped(count - 1, self.size)
        earlier = seen.cropped(0, 0, count - 1)
        self.c.fill(earlier, lambda *at: f"state->has_begun ? {held.at(*at)} : {now.at(*at)}")
        self.c.fill(seen.cropped(0, count - 1, count), now.at)
        return seen

    def _values(self, leaf: Leaf, shape: Sequence[int]) -> View:
        """`[frames, *shape]`."""
        inner = View.of(self._seen.array, shape, self._seen.offset + self.places[leaf.name])
        sides, strides = (self._seen.shape[0], *inner.shape), (self.size, *inner.strides)
        return View(inner.array, sides, strides, inner.offset)

    def _features(self, by: Any) -> View:
        c, frames, start = self.c, self._layout.frame_stack, 0
        out = c.allocate(self._layout.measured.size)
        for leaf in self._layout.features:
            own = out.cropped(0, start, start := start + leaf.width)
            if isinstance(leaf, Unobserved):
                c.fill(own, self._held[LimitedChange.name].at)
                continue
            space, own = (leaf.frame or leaf).space, own.reshaped(frames, leaf.width // frames)
            values = self._values(leaf, [math.prod(space.shape)])
            if not leaf.is_choice:
                c.fill(own, values.at)
                continue
            end = 0
            for index, (first, count) in enumerate(zip(*choices(space), strict=True)):
                x, target = (
                    values.cropped(1, index, index + 1),
                    own.cropped(1, end, end := end + count),
                )
                c.fill(target, lambda f, i: f"{x.at(f, 0)} == (float)({first} + {i}) ? 1.0f : 0.0f")
        center, scale = (
            c.constant(by.center.ravel(), "center"),
            c.constant(by.scale.ravel(), "scale"),
        )
        c.fill(out, lambda i: f"({out.at(i)} - {center.at(i)}) * {scale.at(i)}")
        if math.isfinite(by.limit):
            c.fill(
                out,
                lambda i: f"fminf(fmaxf({out.at(i)}, {literal(-by.limit)}), {literal(by.limit)})",
            )
        return out.reshaped(*self._layout.features_shape)

    def _image(self, leaf: Leaf, scale: Any) -> View:
        values = self._values(leaf, (leaf.frame or leaf).space.shape)
        if not leaf.frame:
            values = View(values.array, values.shape[1:], values.strides[1:], values.offset)
        values = values.permuted(leaf.axes)
        out = self.c.allocate(*values.shape)
        self.c.fill(out, lambda *at: f"{values.at(*at)} * {literal(scale)}")
        return out.reshaped(*leaf.image_shape)

    def _set(self, items: Leaf, marker: Leaf | None, by: Any) -> View:
        c, values, (rows, width) = self.c, self._given(items), items.space.shape
        center, scale, out = (
            c.constant(by.center),
            c.constant(by.scale),
            c.allocate(rows, width + 1),
        )
        limit = literal(min(by.limit, np.finfo(np.float32).max))

        def if_real(row: str, value: str) -> str:
            return f"{self._given(marker).at(row)} != 0.0f ? {value} : 0.0f" if marker else value

        def scaled(row: str, i: str) -> str:
            x = f"({values.at(row, i)} - {center.at(i)}) * {scale.at(i)}"
            return if_real(row, f"fminf(fmaxf({x}, -{limit}), {limit})")

        c.fill(out.cropped(1, 0, width), scaled)
        c.fill(out.cropped(1, width, width + 1), lambda row, _: if_real(row, "1.0f"))
        return out

    def _choose(self, scores: View) -> View:
        """The deterministic action, in the actor's units."""
        chosen, entry = self.c.allocate(self._actions.action_size), 0
        for head in self._actions.heads:
            own = scores.cropped(0, head.scores.start, head.scores.start + head.size)
            out = chosen.cropped(0, head.actions.start, head.actions.stop)
            is_masked = head.kind == self._actions.masked_kind
            self._choose_for(head, own, out, entry if is_masked else None)
            entry += is_masked * head.size * (1 + (head.kind == "binary"))
        return chosen

    def _choose_for(self, head: heads.Head, own: View, out: View, entry: int | None) -> None:
        def allows(option: str) -> str:
            return "1" if entry is None else self._allows(f"{entry} + {option}")

        def consider(i: str) -> str:
            is_better = f"{allows(i)} && (best < 0 || {own.at(i)} > most)"
            return f"if ({is_better}) {{ best = {i}; most = {own.at(i)}; }}"

        def switch(i: str) -> str:
            is_on = f"{allows(f'2 * {i} + 1')} && ({own.at(i)} > 0.0f || !{allows(f'2 * {i}')})"
            return f"{is_on} ? 1.0f : 0.0f"

        if head.kind == "choice":
            start, end = ["long best = -1;", "float most = 0.0f;"], f"{out.at(0)} = (float)best;"
            self.c.loop([], lambda: [*start, *loops(own.shape, consider), end])
        elif head.kind == "binary":
            self.c.fill(out, switch)
        else:
            value = TANH if isinstance(head, heads.SquashedGaussian) else "x"
            self.c.loop(
                out.shape, lambda i: [f"const float x = {own.at(i)};", f"{out.at(i)} = {value};"]
            )

    def _limit(self, chosen: View, limit: LimitedChange) -> None:
        c, held = self.c, self._held[limit.name]
        most, low, high = (c.constant(np.array(x)) for x in (limit.most, limit.low, limit.high))
        goes_on = held.at(chosen.size)

        def limited(i: str) -> list[str]:
            x, last = chosen.at(i), held.at(i)
            near = f"fminf(fmaxf({x}, {last} - {most.at(i)}), {last} + {most.at(i)})"
            within = f"fminf(fmaxf({x}, {low.at(i)}), {high.at(i)})"
            return [f"if ({goes_on} > 0.0f) {x} = {near};", f"{last} = {x} = {within};"]

        c.loop(chosen.shape, limited)
        c.add(f"{goes_on} = 1.0f;")

    def _apply(self, chosen: View) -> None:
        c, actions, start = self.c, self._actions, 0
        scale, shift, low, high = (
            c.constant(getattr(actions, name), f"action_{name}")
            for name in ("scale", "shift", "low", "high")
        )
        out = View.of("action", chosen.shape)
        c.fill(out, lambda i: f"{chosen.at(i)} * {scale.at(i)} + {shift.at(i)}")
        c.fill(out, lambda i: f"fminf(fmaxf({out.at(i)}, {low.at(i)}), {high.at(i)})")
        for _, leaf in leaves(actions.space, "action"):
            own = out.cropped(0, start, start := start + math.prod(leaf.shape))
            if isinstance(leaf, spaces.Box) and leaf.dtype.kind != "f":
                c.fill(own, lambda i: f"rintf({own.at(i)})")
