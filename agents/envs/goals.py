"""Gymnasium-Robotics' goal interface: where goals lie, and what another would have paid."""

import copy
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from agents.envs.vector import vector_of
from agents.envs.wrapping import layers, set_attributes
from agents.errors import RunError, UsageError, summary
from agents.spaces.nested import choices
from agents.spaces.observations import Leaf, ObservationLayout

log = logging.getLogger("agents")

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
_WHAT_FITS = (
    f"It fits a Dict observation with {ACHIEVED!r} and {DESIRED!r} of one shape, and a method "
    "compute_reward(achieved_goal, desired_goal, info)."
)


class Goals:
    """Goals are rows of readings here. The methods are those of a copy that never steps."""

    def __init__(self, env: Any, layout: ObservationLayout) -> None:
        found, end = {}, 0
        for leaf in layout.readings:
            found[leaf.path], end = (leaf, end), end + leaf.width
        for name in (ACHIEVED, DESIRED):
            if (name,) not in found:
                is_there = name in getattr(layout.space, "spaces", ())
                fault = (
                    f"cannot read a {name} that is an image or a nest"
                    if is_there
                    else f"finds no {name} in {layout.space}"
                )
                raise UsageError(f"hindsight {fault}. {_WHAT_FITS}")
        (achieved, first), (desired, start) = found[ACHIEVED,], found[DESIRED,]
        self._leaf, self._stack = desired.frame or desired, layout.frame_stack
        if (achieved.space.shape, achieved.width) != (desired.space.shape, desired.width):
            raise UsageError(
                f"hindsight cannot use {achieved.space} as a goal in {desired.space}. {_WHAT_FITS}"
            )
        # Under `frame_stack`, the latest of each.
        self.achieved, self.desired = (
            slice(x + desired.width - self._leaf.width, x + desired.width) for x in (first, start)
        )
        self._all_desired = slice(start, start + desired.width)
        self._env, self.is_own_copy = _with_goals(env)
        self._reward = self._batched("compute_reward")
        self._terminated = self._batched("compute_terminated")
        self.ends_episodes = self._terminated is not None

    def reward(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return self._ask(self._reward, achieved, desired).astype(np.float32)

    def terminated(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return self._ask(self._terminated, achieved, desired).astype(bool)

    def set_desired(self, readings: np.ndarray, where: np.ndarray, goals: np.ndarray) -> None:
        readings[where, self._all_desired] = np.tile(goals, self._stack)

    def follow(self, attributes: Mapping[str, Any]) -> None:
        """Take the values of `env_schedules`, since a reward may depend on them."""
        for name, value in attributes.items():
            with suppress(UsageError):  # it is a vector environment's own
                set_attributes(self._env, {name: value})

    def _ask(self, method: Any, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        if not len(achieved):
            return np.zeros(0)
        try:
            return np.asarray_chkfinite(
                method(*(_decoded(self._leaf, x) for x in (achieved, desired)))
            )
        except Exception as error:
            raise RunError(
                f"The environment's compute_reward or compute_terminated failed on goals from "
                f"replay ({summary(error)}). It must give a finite number for any two goals."
            ) from error

    def _batched(self, name: str) -> Callable[[np.ndarray, np.ndarray], np.ndarray] | None:
        """The method for a batch. One that is written for single goals is called for each."""
        if (method := _method(self._env, name)) is None:
            return None

        def at_once(achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
            answer = np.ravel(method(achieved, desired, np.full(len(achieved), {})))
            return answer.repeat(len(achieved)) if is_constant else answer.reshape(len(achieved))

        def one_by_one(achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
            answers = [method(*pair, {}) for pair in zip(achieved, desired, strict=True)]
            return np.asarray_chkfinite(answers, float).reshape(len(achieved))

        trial, is_constant = _trial_goals(self._leaf.space), False
        # One answer stands for a batch only if the method does not look at the goals.
        with suppress(Exception):
            is_constant = isinstance(method(object(), object(), {}), bool | float | int)
        try:
            expected = one_by_one(*trial)
        except NotImplementedError:  # the abstract method of a GoalEnv
            if name == "compute_terminated":
                return None
            raise UsageError(
                f"hindsight finds no {name} in the environment. {_WHAT_FITS}"
            ) from None
        except Exception as error:
            with suppress(Exception):  # it takes nothing but batches
                np.asarray_chkfinite(at_once(*trial), float)
                return at_once
            raise UsageError(
                f"hindsight cannot call {name}({ACHIEVED}, {DESIRED}, info): {summary(error)}. It "
                "must give a number from the two goals alone: info is empty, and this copy of the "
                "environment is never reset. To stack goals, use frame_stack and no wrapper."
            ) from None
        with suppress(Exception):
            if np.allclose(at_once(*trial), expected, rtol=1e-4):
                return at_once
        log.warning(f"{name} does not take a batch of goals, so hindsight is slower.")
        return one_by_one


def _method(env: Any, name: str) -> Any:
    """The outermost layer's, since a wrapper that changes the reward has its own."""
    return next((getattr(x, name) for x in layers(env) if hasattr(x, name)), None)


def _with_goals(env: Any) -> tuple[Any, bool]:
    """That part of an environment that has the methods, and whether it had to be made anew."""
    is_new = False
    if (vector := vector_of(env)) is not None:
        env, inner = vector, vector.unwrapped
        if not _method(vector, "compute_reward") and hasattr(inner, "envs"):
            env = inner.envs[0]
        elif not _method(vector, "compute_reward") and hasattr(inner, "env_fns"):
            (env := inner.env_fns[0]()).close()  # its own copies are in other processes
            is_new = True
    if not _method(env, "compute_reward"):
        raise UsageError(f"hindsight finds no compute_reward in the environment. {_WHAT_FITS}")
    return env, is_new


def _trial_goals(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of goals: some reached, and some not."""
    (space := copy.deepcopy(space)).seed(0)
    achieved, desired = (np.array([space.sample() for _ in range(13)]) for _ in range(2))
    desired[::2] = achieved[::2]
    return achieved, desired


def _decoded(leaf: Leaf, readings: np.ndarray) -> np.ndarray:
    """`[B, width]` as members of the goals' space."""
    if leaf.is_choice:
        start, counts = choices(leaf.space)
        each = np.split(readings, np.cumsum(counts)[:-1], axis=1)
        readings = start + np.stack([one_hot.argmax(axis=1) for one_hot in each], axis=1)
    return readings.reshape(-1, *leaf.space.shape).astype(leaf.space.dtype)
