"""What an export is tried on, and how far it is from the policy."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces

from agents.acting.actions import ActionLayout
from agents.acting.behaviour import Behaviour
from agents.compiler.program import Program
from agents.deploy.description import Description
from agents.deploy.formats import Batch, Graph, Runner
from agents.deploy.policy_model import input_names, shipped_carries
from agents.models.networks import forward
from agents.spaces.actions import FlatActions
from agents.spaces.masks import FORBIDDEN, masked_leaves
from agents.spaces.masks import KEY as MASK
from agents.spaces.nested import nest
from agents.spaces.normalizer import Normalizer
from agents.spaces.task import Task

TOLERANCE = 1e-4
_COUNT, _LONGEST = 64, 1000
# Wider bounds than this stand for "no bound", and say nothing of the usual size of a value.
_WIDEST = 1e6


class Trial:
    """Observations, and the policy's outputs with the normalisation and scaling of `act`.

    With carries, each row is an episode that goes through the observations in turn.
    """

    def __init__(self, of: Description, actor: Any, normalizer: Normalizer) -> None:
        layout, actions, self._carries = of.observations, of.actions, shipped_carries(of.policy)
        probes, names = probe_observations(normalizer), input_names(of.policy)[0]
        self._inputs = {name: probes[x.name] for name, x in zip(names, layout.leaves, strict=True)}
        mask = None
        if of.policy.task.has_mask:
            self._inputs[MASK] = mask = probe_choices(of.policy.task, probes)
        rows = zip(*(self._inputs[name] for name in names), strict=True)
        encoded = [layout.encode(nest(layout.space, iter(row))) for row in rows]
        parts, scores = tuple(map(np.stack, zip(*encoded, strict=True))), list[Any]()
        mask = of.policy.task.allowed(parts, mask)
        program = Program(lambda x: forward(actor, x), "/CPU:0", jit_compile=False)

        def network(inputs: Any) -> np.ndarray:
            scores[:] = [np.float32(program(list(inputs)))]
            return scores[0]

        behaviour = Behaviour(of.policy, normalizer.scaling, network)
        carried, expected = of.policy.blank(_COUNT), []
        for time in range(min(max(of.longest_episode, _COUNT), _LONGEST) if self._carries else 1):
            seen = tuple(np.roll(part, time, 0) for part in parts)
            allowed = None if mask is None else np.roll(mask, time, 0)
            _, applied, carried = behaviour.act(seen, allowed, carried, None)
            own = actions.masked(scores[0][:, : actions.score_size], allowed)
            expected.append(_outputs(own, applied, actions))
        self._expected = np.array(expected)
        # Scores and unbounded actions have no range, so their own size stands in for it.
        size = np.abs(self._expected).max(
            axis=(0, 1), where=np.abs(self._expected) != -FORBIDDEN, initial=0
        )
        self._range = np.maximum(size, 1)
        columns, own = actions.continuous_columns, actions.continuous_actions
        span = (actions.high - actions.low)[own]
        is_bounded = (span > 0) & ((span < _WIDEST) | (actions.scale[own] != 1))
        self._range[columns[is_bounded]] = span[is_bounded]
        # A narrow range far from zero is not held to finer steps than float32 has there.
        self._range = np.maximum(self._range, 2 * np.spacing(np.float32(size)) / TOLERANCE)

    def difference(self, run: Runner, graph: Graph) -> float:
        """The largest error as a share of the range, over a whole batch and a batch of one."""
        errors = []
        for count in (_COUNT, 1):
            carried = {name: np.zeros((count, size)) for name, size in self._carries.items()}
            for time, expected in enumerate(self._expected[:, :count]):
                given = {k: np.roll(x, time, 0)[:count] for k, x in self._inputs.items()} | carried
                found = run({x.name: given[x.name].astype(x.dtype.name) for x in graph.inputs})
                carried = {name: found[f"next_{name}"] for name in carried}
                output = found[graph.output_name].reshape(expected.shape)
                errors.append((np.abs(output - expected) / self._range).max())
        return float(np.max(errors))


def _outputs(scores: np.ndarray, action: np.ndarray, actions: ActionLayout) -> np.ndarray:
    outputs = np.hstack([scores[:, x.scores][:, : x.size] for x in actions.heads], dtype=float)
    applied = actions.applied(action)
    outputs[:, actions.continuous_columns] = applied[:, actions.continuous_actions]
    return outputs


def probe_masks(actions: FlatActions) -> np.ndarray:
    """Each choice's options with the higher half of some random numbers."""
    rng = np.random.default_rng(0)
    own = [rng.random((_COUNT, count)) for count in masked_leaves(actions.space)[1]]
    return np.hstack([x >= np.median(x, axis=1, keepdims=True) for x in own])


def probe_choices(task: Task, probes: Batch) -> np.ndarray:
    """Masks for those observations, which leave a real row to choose."""
    layout, masks = task.observations, probe_masks(task.actions)
    if layout.sets.chosen is not None and (marker := layout.set_leaves[layout.sets.chosen][1]):
        masks[np.arange(_COUNT), probes[marker.name].argmax(axis=1)] = True
    return masks


def probe_observations(normalizer: Normalizer) -> Batch:
    """Observations like those of training, and then ones with features beyond the clip range."""
    layout, rng = normalizer.layout, np.random.default_rng(0)
    batch, start = {}, 0
    for leaf in [*layout.features, *layout.images]:
        space = copy.deepcopy(leaf.space)
        if isinstance(space, spaces.Box) and not leaf.is_image:
            center, spread, far = _usual(normalizer, space, slice(start, start + leaf.width))
            noise = rng.standard_normal((_COUNT, leaf.width))
            is_far = rng.random(noise.shape) < np.linspace(-1, 1, _COUNT)[:, None]
            values = center + np.where(is_far, far * np.sign(noise), spread * noise)
            batch[leaf.name] = values.reshape(_COUNT, *space.shape).astype(layout.precision)
        else:
            space.seed(0)
            batch[leaf.name] = np.stack([space.sample() for _ in range(_COUNT)])
        start += leaf.width
    for (items, marker), statistics in zip(layout.set_leaves, normalizer.items, strict=True):
        rows, width = items.space.shape
        noise = (
            rng.standard_normal((_COUNT, rows, width)) * np.linspace(1, 8, _COUNT)[:, None, None]
        )
        batch[items.name] = (statistics.mean + np.sqrt(statistics.var) * noise).astype(
            layout.precision
        )
        if marker:
            is_real = rng.random((_COUNT, rows)) < rng.random((_COUNT, 1))
            is_real[np.arange(_COUNT), rng.integers(rows, size=_COUNT)] = True
            batch.setdefault(marker.name, is_real.astype(np.int8))
    return batch


def _usual(normalizer: Normalizer, space: spaces.Box, columns: slice) -> tuple[Any, Any, Any]:
    """The features' centre, their spread, and a distance from the centre that is out of range."""
    statistics = normalizer.features
    if normalizer.norm_obs and statistics.count:
        center, variance, std = (
            x.ravel()[columns]
            for x in (statistics.mean, statistics.var, statistics.std(normalizer.epsilon))
        )
        limit = normalizer.clip_obs if np.isfinite(normalizer.clip_obs) else 10
        # The second term keeps the distance from being lost in rounding.
        return center, np.sqrt(variance), 2 * limit * std + 1e-6 * np.abs(center)
    low, high = (side.ravel().astype(np.float64) for side in (space.low, space.high))
    is_bounded = np.maximum(-low, high) < _WIDEST
    low, high = np.where(is_bounded, low, -2), np.where(is_bounded, high, 2)
    return (low + high) / 2, (high - low) / 4, 3 * (high - low)
