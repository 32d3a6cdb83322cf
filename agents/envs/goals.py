"""Gymnasium-Robotics' goal interface: where goals lie, and what another would have paid."""

import copy
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorRewardWrapper

from agents.envs.vector import VectorBatch
from agents.envs.wrapping import layers, set_attributes
from agents.errors import RunError, UsageError, summary
from agents.spaces.nested import choices
from agents.spaces.observations import Leaf, ObservationLayout

log = logging.getLogger("agents")

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
_REWARD, _TERMINATED = "compute_reward", "compute_terminated"
_WHAT_FITS = (
    f"It fits a Dict observation with {ACHIEVED!r} and {DESIRED!r} of one shape, and a method "
    "compute_reward(achieved_goal, desired_goal, info)."
)


class Goals:
    """Goals are rows of features here. The methods are those of a copy that never steps."""

    def __init__(self, env: Any, layout: ObservationLayout) -> None:
        found, end = {}, 0
        for leaf in layout.features:
            found[leaf.path], end = (leaf, end), end + leaf.width
        for name in (ACHIEVED, DESIRED):
            if (name,) not in found:
                fault = f"finds no {name} in {layout.space}"
                if name in getattr(layout.space, "spaces", ()):
                    fault = f"cannot read a {name} that is an image or a nest"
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
        _check_wrappers(self._env)
        self.asked_singly: set[str] = set()  # the methods that cannot take a batch
        self._constant: set[str] = set()  # those that give one answer, whatever the goals
        self._read: dict[str, None] = {}
        self._methods = {name: self._tried(name) for name in (_REWARD, _TERMINATED)}
        self.ends_episodes = self._methods[_TERMINATED] is not None
        self.info_names = tuple(self._read)  # the entries of `info` that they read

    def reward(self, achieved: np.ndarray, desired: np.ndarray, info: np.ndarray) -> np.ndarray:
        """`info` has a column for each of `info_names`, with NaN where the step had none."""
        return self._ask(_REWARD, achieved, desired, info).astype(np.float32)

    def terminated(self, achieved: np.ndarray, desired: np.ndarray, info: np.ndarray) -> np.ndarray:
        return self._ask(_TERMINATED, achieved, desired, info).astype(bool)

    def check_batches(
        self, achieved: np.ndarray, desired: np.ndarray, info: np.ndarray, most: int
    ) -> None:
        """A method may take a batch and misread it, in a way that only real goals show."""
        rows = np.arange(len(achieved))[:most]
        others = np.concatenate(
            [desired[rows], achieved[rows], np.roll(achieved, 1, 0)[rows], achieved[::-1][rows]]
        )
        given = (np.tile(achieved[rows], (4, 1)), others, np.tile(info[rows], (4, 1)))
        for name in [x for x in self._methods if self._methods[x] and x not in self.asked_singly]:
            one_by_one = self._ask(name, *given, singly=True)
            if not np.allclose(self._ask(name, *given), one_by_one, 1e-4, 0):
                self._ask_singly(name)

    def set_desired(self, features: np.ndarray, where: np.ndarray, goals: np.ndarray) -> None:
        features[where, self._all_desired] = np.tile(goals, self._stack)

    def follow(self, attributes: Mapping[str, Any]) -> None:
        """Take the values of `env_schedules`, since a reward may depend on them."""
        for name, value in attributes.items():
            with suppress(UsageError):  # it is a vector environment's own
                set_attributes(self._env, {name: value})

    def _ask(self, name: str, achieved: Any, desired: Any, info: Any, singly: bool = False) -> Any:
        if not len(achieved):
            return np.zeros(0)
        infos = np.full(len(achieved), {})
        for row, values in enumerate(info.tolist() if self.info_names else ()):
            infos[row] = {k: x for k, x in zip(self.info_names, values, strict=True) if x == x}
        goals = [_decoded(self._leaf, x) for x in (achieved, desired)]
        singly = singly or name in self.asked_singly
        try:
            return self._answers(name, self._methods[name], *goals, infos, singly=singly)
        except Exception as error:
            raise RunError(
                f"The environment's {name} failed on goals from replay ({summary(error)}). It must "
                "give a finite number for any two goals, and read only numbers from info."
            ) from error

    def _answers(self, name: str, method: Any, *arguments: Any, singly: bool) -> np.ndarray:
        each = list(map(method, *arguments)) if singly else method(*arguments)
        answers, count = np.asarray_chkfinite(each, float).ravel(), len(arguments[0])
        return np.resize(answers, count) if name in self._constant else answers.reshape(count)

    def _tried(self, name: str) -> Any:
        """The method, once it is known how to ask it, and what it reads from `info`."""
        if (method := _method(self._env, name)) is None:
            return None
        achieved, desired = _trial_goals(self._leaf.space)
        trial = (achieved, desired, np.full(len(achieved), _WatchedInfo(self._read)))
        # One answer stands for a batch only if the method does not look at the goals.
        with suppress(Exception):
            if isinstance(method(object(), object(), None), bool | float | int):
                self._constant.add(name)
        try:
            expected = self._answers(name, method, *trial, singly=True)
        except NotImplementedError:  # the abstract method of a GoalEnv
            if name == _TERMINATED:
                return None
            raise UsageError(
                f"hindsight finds no {name} in the environment. {_WHAT_FITS}"
            ) from None
        except Exception as error:
            with suppress(Exception):  # it takes nothing but batches
                self._answers(name, method, *trial, singly=False)
                return lambda *given: (
                    method(*given) if np.ndim(given[2]) else method(*(np.array([x]) for x in given))
                )
            raise UsageError(
                f"hindsight cannot call {name}({ACHIEVED}, {DESIRED}, info): {summary(error)}. It "
                "must give a number from the two goals and from numbers in info: this copy of the "
                "environment is never reset. To stack goals, use frame_stack and no wrapper."
            ) from None
        with suppress(Exception):
            if np.allclose(self._answers(name, method, *trial, singly=False), expected, 1e-4, 0):
                return method
        self._ask_singly(name)
        return method

    def _ask_singly(self, name: str) -> None:
        self.asked_singly.add(name)
        log.warning(f"{name} does not take a batch of goals, so hindsight is slower.")


class _WatchedInfo(dict[str, float]):
    """An `info` that has every entry, and notes the names that are read."""

    def __init__(self, read: dict[str, None]) -> None:
        self._read = read

    def __getitem__(self, name: str) -> float:
        self._read[name] = None
        return 0.0

    def __contains__(self, name: Any) -> bool:
        return self[name] == 0

    def __bool__(self) -> bool:
        return True

    def get(self, name: str, default: Any = None) -> Any:
        return self[name]


def _check_wrappers(env: Any) -> None:
    """Those outside the layer that has `compute_reward` must leave rewards and goals alone."""
    for layer in layers(env):
        if hasattr(layer, _REWARD):
            return
        changes = isinstance(layer, gymnasium.RewardWrapper | VectorRewardWrapper)
        if isinstance(layer, gymnasium.ObservationWrapper):
            seen = copy.deepcopy(layer.env.observation_space).sample()
            with suppress(Exception):  # real steps are checked too
                shown = layer.observation(copy.deepcopy(seen))
                changes = not all(np.allclose(seen[x], shown[x]) for x in (ACHIEVED, DESIRED))
        if changes:
            raise UsageError(
                f"The wrapper {type(layer).__name__} changes the reward or the goals, so hindsight "
                f"needs a {_REWARD} on the wrapper. To change the reward, set reward_transform."
            )


def _method(env: Any, name: str) -> Any:
    """The outermost layer's, since a wrapper that changes the reward has its own."""
    return next((getattr(x, name) for x in layers(env) if hasattr(x, name)), None)


def _with_goals(env: Any) -> tuple[Any, bool]:
    """That part of an environment that has the methods, and whether it had to be made anew."""
    is_new = False
    if isinstance(env, VectorBatch):
        env = vector = env.env
        inner = vector.unwrapped
        _check_wrappers(vector)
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


def _decoded(leaf: Leaf, features: np.ndarray) -> np.ndarray:
    """`[B, width]` as members of the goals' space."""
    if leaf.is_choice:
        start, counts = choices(leaf.space)
        each = np.split(features, np.cumsum(counts)[:-1], axis=1)
        features = start + np.stack([one_hot.argmax(axis=1) for one_hot in each], axis=1)
    return features.reshape(-1, *leaf.space.shape).astype(leaf.space.dtype)
