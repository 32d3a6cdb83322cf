"""Our own outermost wrapper, and the list of the environments that are open."""

from typing import Any
from weakref import WeakSet, WeakValueDictionary

import gymnasium

from agents.errors import UsageError

ONE_COPY = (
    "If it allows one copy at a time, set num_envs=1, eval_interval=None and video_interval=None."
)
# This process's environments that are not closed yet, by the `id` of the innermost.
_OPEN: "WeakValueDictionary[int, Made]" = WeakValueDictionary()
# What agents hold open between calls of `learn`. Each has `names` and `release()`.
IDLE: WeakSet[Any] = WeakSet()


def release_idle(name: str) -> bool:
    """Have agents that are not learning close their copies. Says whether any had one."""
    holders = [holder for holder in IDLE if name in holder.names]
    for holder in holders:
        holder.release()
    return bool(holders)


def is_open(name: str) -> bool:
    return any(env._name.partition(" with ")[0] == name for env in _OPEN.values())


def five_values(result: Any) -> Any:
    """Moves the cost of a six-value step into `info`, and refuses the old four-value step."""
    if len(result) in (5, 6) and not hasattr(result[-1], "items"):
        raise UsageError(
            f"step() gave {result[-1]!r} as its info. It must be a dict, such as {{}}."
        )
    if len(result) == 5:
        return result
    if len(result) == 6:
        observation, reward, cost, terminated, truncated, info = result
        return observation, reward, terminated, truncated, {**info, "cost": cost}
    raise UsageError(
        f"step() returned {len(result)} values. It must return five: (observation, reward, "
        "terminated, truncated, info). Split the old `done` into `terminated` and `truncated`."
    )


class FiveValues(gymnasium.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        return result if len(result) == 5 and type(result[4]) is dict else five_values(result)


class Made(FiveValues):
    """An environment that we made, and so close. `name` is its `EnvSource.identity`."""

    _name: str

    def __init__(self, env: gymnasium.Env[Any, Any], name: str, inner: Any = None) -> None:
        self._key = id(env.unwrapped if inner is None else inner)
        if self._key in _OPEN:
            release_idle(_OPEN[self._key]._name)
        if self._key in _OPEN:
            raise UsageError(
                f"{name} gives the same object on every call. It must make a new environment each "
                f"time. {ONE_COPY}"
            )
        super().__init__(env)
        self._name, _OPEN[self._key] = name, self

    def close(self) -> None:
        _OPEN.pop(self._key, None)
        super().close()


class Lent(Made):
    """The user's own object, which is theirs to close."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.latest_reset: Any = self.env.reset(seed=seed, options=options)
        return self.latest_reset

    def close(self) -> None:
        _OPEN.pop(self._key, None)


def is_in_use(environment: Any) -> bool:
    return id(environment.unwrapped) in _OPEN
