"""The action masks of a vector environment's copies."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from agents.envs.lookup import resolve
from agents.envs.masks import METHOD, MaskForm, found_mask, key_of
from agents.envs.vector import CopyFailed, info_of, row_of
from agents.envs.wrapping import layers
from agents.errors import UsageError


class CopyMasks:
    """`values` is `[N, size]`. A function of the user's is called once for each copy."""

    def __init__(self, vector: Any, how: Any) -> None:
        self._vector, self._form = vector, MaskForm(vector.single_action_space)
        self._how = resolve(how) if isinstance(how, str) and ":" in how else how
        self.values = np.ones((vector.num_envs, self._form.size), bool)

    def update(self, observation: Any, info: Mapping[str, Any], rows: np.ndarray) -> None:
        """Read the masks of the copies that are to act on this observation."""
        self.values, key = self.values.copy(), key_of(self._how)
        whole: Any = info.get(key or "")
        if np.shape(whole if isinstance(whole, np.ndarray) else ()) == self.values.shape:
            with suppress(UsageError):  # the slow way says which copy is at fault
                self.values[rows] = self._form.batch(whole[rows])
                return
        is_given = any(isinstance(x, Mapping) and key in x for x in (info, observation))
        by_method = None if is_given or self._how is not True else self._from_method()
        copies = getattr(self._vector.unwrapped, "envs", [self._vector] * len(rows))
        for index in rows.nonzero()[0].tolist():
            own = row_of(observation, self._vector.single_observation_space, index)
            try:
                if by_method is None:
                    mask = found_mask(self._how, copies[index], own, info_of(info, index))
                else:
                    mask = by_method[index]
                self.values[index] = self._form.flat(mask)
            except UsageError as error:
                raise CopyFailed(index, error) from None

    def last(self, observation: Any, info: Mapping[str, Any], index: int) -> np.ndarray:
        """One copy's mask at its episode's end, or one that allows nothing if it has none."""
        own = row_of(observation, self._vector.single_observation_space, index)
        copy = getattr(self._vector.unwrapped, "envs", {index: self._vector})[index]
        key, own_info = key_of(self._how), info_of(info, index, ended=True)
        is_given = any(isinstance(x, Mapping) and key in x for x in (own_info, own))
        with suppress(Exception):
            if is_given or self._how is not True:
                return self._form.flat(found_mask(self._how, copy, own, own_info))
            return self._form.flat(self._from_method()[index])
        return np.zeros(self._form.size, bool)

    def _from_method(self) -> Any:
        for layer in layers(self._vector):
            if method := getattr(layer, METHOD, None):
                return method()
        return self._vector.unwrapped.call(METHOD) if has_method(self._vector) else None


def has_method(vector: Any) -> bool:
    inner = vector.unwrapped
    return any(getattr(layer, METHOD, None) for layer in layers(vector)) or (
        hasattr(inner, "call") and all(inner.call("has_wrapper_attr", METHOD))
    )
