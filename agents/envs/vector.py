"""Gymnasium's vector environments as a batch."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from agents.envs.batch import EnvBatch, Outcome
from agents.envs.checked import EnvFailed, cost_in, five_values
from agents.envs.masks import METHOD, MaskReader, mask_method, offered_mask
from agents.envs.vector_kinds import all_copies_have, reset_mode, seeded_reset
from agents.envs.wrapping import call, set_attributes
from agents.errors import UsageError
from agents.spaces.frames import Frames, in_rows
from agents.spaces.nested import leaves, nest, value_at
from agents.spaces.observations import Parts


class VectorBatch(EnvBatch):
    """Where a reset takes a step of its own, that row is not valid."""

    def __init__(self, env: Any, action_mask: Any = False) -> None:
        self.env, self.num_envs, self.metadata = env, int(env.num_envs), env.metadata
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        self._mode = reset_mode(env)
        self.can_cut = self._mode is AutoresetMode.DISABLED
        self._reader: Any = action_mask and MaskReader(action_mask, self.action_space)

    def reset(self, seeds: Sequence[int]) -> None:
        self.env, (self._seen, self._info) = seeded_reset(self.env, seeds)
        self._frames = Frames(self.task.observations, self.num_envs)
        self._waiting = np.zeros(self.num_envs, bool)  # their next step is a reset
        self._no_costs = np.array([cost_in({}, names=self.task.cost_names)] * self.num_envs)
        self._masks = np.ones((self.num_envs, self.task.actions.mask_size), bool)
        self._last, self._unread = self._seen, ~self._waiting  # rows whose masks are yet to be read
        self.observation = self._encoded(self._frames.first, self._seen)

    def step(self, actions: np.ndarray) -> Outcome:
        result = self.env.step(self.task.actions.to_vector_env(actions))
        self._seen, reward, terminated, truncated, self._info = five_values(result)
        valid = ~self._waiting
        terminated, truncated = np.logical_and(terminated, valid), np.logical_and(truncated, valid)
        self._ended = ended = terminated | truncated
        self._last = self._led_to(ended.nonzero()[0].tolist())
        after = self.observation = self._encoded(self._frames.encode, self._last)
        self._unread = ~ended
        if is_next_step := self._mode is AutoresetMode.NEXT_STEP:
            if self.task.observations.frame_stack > 1:
                self._begin(self._waiting)
            self._waiting = ended
        reward, info = np.array(reward, float).ravel(), _Infos(self._info, ended)
        has_cost = "cost" in self._info or "cost" in self._info.get("final_info", ())
        rest = (valid if is_next_step else (), None if has_cost else self._no_costs)
        return Outcome(after, reward, terminated, truncated, info, *rest)

    def restart(self, rows: list[int]) -> None:
        if self._mode is AutoresetMode.NEXT_STEP:
            return
        (starts := np.zeros(self.num_envs, bool))[rows] = True
        if self._mode is AutoresetMode.DISABLED:
            self._unread &= ~starts
            self._read_masks()  # before the reset writes over them
            self._seen, self._info = self.env.reset(options={"reset_mask": starts.copy()})
        self._last, self._unread = self._seen, self._unread | starts
        self._begin(starts)

    def raw_observation(self, row: int) -> Any:
        space = self.observation_space
        return nest(space, (value_at(self._last, x)[row] for x, _ in leaves(space, "observation")))

    def masks(self) -> np.ndarray:
        self._read_masks()
        return self._masks

    def next_masks(self) -> np.ndarray:
        masks, infos = self.masks().copy(), _Infos(self._info, self._ended)
        for row in self._ended.nonzero()[0].tolist():
            masks[row], info = False, infos[row]
            # A copy that has been reset already can no longer be asked.
            is_gone = self._mode is AutoresetMode.SAME_STEP
            if not is_gone or self._reader.is_in(info, self.raw_observation(row)):
                with suppress(Exception):
                    masks[row] = self._mask_of(row, info, self._by_method())
        return masks

    def offered_mask(self) -> str | None:
        has_method = mask_method(self.env) or all_copies_have(self.env, METHOD)
        return offered_mask(self.observation_space, self._info, has_method)

    def set_attributes(self, values: Mapping[str, Any]) -> None:
        """On the vector environment or a wrapper of it, or else on each of the copies inside."""
        for name, value in values.items():
            try:
                set_attributes(self.env, {name: value})
            except UsageError:
                if not all_copies_have(self.env, name):
                    raise
                self.env.unwrapped.set_attr(name, [value] * self.num_envs)

    def call(self, name: str, arguments: Any, keywords: Any) -> list[Any]:
        asked = arguments[0] if name == "set_wrapper_attr" and arguments else name
        if all_copies_have(self.env, asked):
            return list(self.env.unwrapped.call(name, *arguments, **keywords))
        return [call(self.env, name, arguments, keywords)]

    def render(self, row: int) -> Any:
        frames = self.env.render()
        return None if frames is None else frames[row]

    def close(self) -> None:
        self.env.close()

    def _begin(self, starts: np.ndarray) -> None:
        firsts = self._encoded(lambda seen: self._frames.first(seen, starts), self._seen)
        pairs = zip(firsts, self.observation, strict=True)
        self.observation = tuple([in_rows(starts, new, old) for new, old in pairs])

    def _led_to(self, finished: list[int]) -> Any:
        """Where the actions led, also for the copies that have been reset since."""
        is_reset = "final_obs" in self._info
        if finished and is_reset != (self._mode is AutoresetMode.SAME_STEP):
            raise UsageError(
                "With metadata['autoreset_mode'] = AutoresetMode.SAME_STEP, and only then, an "
                "episode's last observation must be in info['final_obs']."
            )
        if not (finished and is_reset):
            return self._seen
        batches = []
        for path, _ in leaves(self.observation_space, "observation"):
            batches.append(batch := np.array(firsts := value_at(self._seen, path)))
            for row in finished:
                batch[row] = last = value_at(self._info["final_obs"][row], path)
                if np.shares_memory(last, firsts):
                    raise UsageError(
                        "info['final_obs'] is the very array that the reset wrote to, so an "
                        "episode's last observation is lost. Copy it before the reset."
                    )
        return nest(self.observation_space, iter(batches))

    def _encoded(self, encode: Any, observation: Any) -> Parts:
        """Copies, since many environments write their next observation over this one."""
        layout = self.task.observations
        try:
            parts = zip(encode(observation), layout.dtypes, strict=True)
        except UsageError:
            for row in range(self.num_envs):
                try:
                    layout.frame.encode(self.raw_observation(row))
                except UsageError as error:
                    raise EnvFailed(row, error) from None
            raise
        return tuple([np.array(part, dtype, order="C") for part, dtype in parts])

    def _read_masks(self) -> None:
        rows, self._unread = self._unread, np.zeros(self.num_envs, bool)
        if not (self._reader and rows.any()):
            return
        self._masks, whole = self._masks.copy(), self._info.get(self._reader.key or "")
        if isinstance(whole, np.ndarray) and whole.shape == self._masks.shape:
            with suppress(UsageError):  # the slow way says which copy is at fault
                self._masks[rows] = self._reader.form.batch(whole[rows])
                return
        by_method = self._by_method()
        for row in rows.nonzero()[0].tolist():
            try:
                self._masks[row] = self._mask_of(row, _info_of(self._info, row), by_method)
            except UsageError as error:
                raise EnvFailed(row, error) from None

    def _mask_of(self, row: int, info: dict[str, Any], by_method: Any) -> np.ndarray:
        if by_method is not None:
            return self._reader.form.flat(by_method[row])
        env = getattr(self.env.unwrapped, "envs", {row: self.env})[row]
        return self._reader.read(env, self.raw_observation(row), info)

    def _by_method(self) -> Any:
        """All rows' masks, if they come from a method."""
        given = (self._info, self._info.get("final_info"), self._seen)
        if not self._reader.takes_method or self._reader.is_in(*given):
            return None
        if method := mask_method(self.env):
            return method()
        return self.env.unwrapped.call(METHOD) if all_copies_have(self.env, METHOD) else None


class _Infos:
    """Each row's `info`, taken apart only when asked. After a reset, that of the last step."""

    def __init__(self, info: Mapping[str, Any], ended: np.ndarray) -> None:
        self._info, self._ended = info, ended

    def __getitem__(self, row: int) -> dict[str, Any]:
        is_final = self._ended[row] and "final_info" in self._info
        return _info_of(self._info["final_info"] if is_final else self._info, row)


def _info_of(info: Mapping[str, Any], row: int) -> dict[str, Any]:
    return {
        name: _info_of(value, row) if isinstance(value, Mapping) else value[row]
        for name, value in info.items()
        if str(name)[:1] != "_"
        and _has_row(value, row, is_marked=f"_{name}" in info or name == "cost")
        if f"_{name}" not in info or info[f"_{name}"][row]
    }


def _has_row(value: Any, row: int, is_marked: bool) -> bool:
    """A simulator's own `info` may also hold what is not about any one copy."""
    if isinstance(value, Mapping):
        return is_marked
    return (isinstance(value, list) or bool(getattr(value, "shape", None))) and row < len(value)
