"""A simulator that owns its loop and calls us, as a Gymnasium environment."""

import threading
import weakref
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from typing import Any

import gymnasium

from agents.errors import BrokenContract

_ABANDON = object()
_UNWINDING_SECONDS = 10


def from_callback(
    simulate: Callable[[Callable[..., Any], int], Any], observation_space: Any, action_space: Any
) -> gymnasium.Env[Any, Any]:
    """`simulate(decide, seed)` runs one episode, and returns `(observation, reward, terminated)`.

    `decide(observation, reward, info=None)` gives it an action. Each reward is what was earned
    since the last decision. The result may have an `info` too.
    """
    return CallbackEnv(simulate, observation_space, action_space)


class Abandoned(BaseException):
    """Raised by `decide` in an episode that is given up. `except Exception` lets it pass."""


class CallbackEnv(gymnasium.Env[Any, Any]):
    """Each episode has a thread, which runs only while `reset` or `step` waits for it."""

    def __init__(self, simulate: Any, observation_space: Any, action_space: Any) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self._simulate, self._name = simulate, getattr(simulate, "__name__", repr(simulate))
        self._episode: _Episode | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.close()
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        self._episode = episode = _Episode(self._simulate, seed)
        self._ending = weakref.finalize(self, episode.abandon)
        is_decision, found = episode.wait()
        if not is_decision:
            raise BrokenContract(
                f"The simulator {self._name} returned without calling decide, for the seed {seed}. "
                "It must ask for at least one action in each episode."
            )
        return found[0], found[2]

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if self._episode is None or self._episode.is_over:
            raise gymnasium.error.ResetNeeded("The simulator has no episode in progress.")
        is_decision, found = self._episode.answer(action)
        if is_decision:
            return found[0], found[1], False, False, found[2]
        if not (isinstance(found, tuple) and len(found) in (3, 4)):
            raise BrokenContract(
                f"The simulator {self._name} returned {found!r:.80}. It must return "
                "(observation, reward, terminated), and may add an info."
            )
        observation, reward, terminated, *info = found
        return observation, reward, bool(terminated), not terminated, dict(*info)

    def close(self) -> None:
        if self._episode:
            self._episode = None
            self._ending()


class _Episode:
    def __init__(self, simulate: Any, seed: int) -> None:
        self._actions, self._news = SimpleQueue[Any](), SimpleQueue[Any]()
        self.is_over = False
        self._thread = threading.Thread(target=self._run, args=[simulate, seed], daemon=True)
        self._thread.start()

    def wait(self) -> tuple[bool, Any]:
        """Whether it asks for a decision, and what it passed or returned."""
        is_decision, found, error = self._news.get()
        if not is_decision:
            self.is_over = True
            self._thread.join()
        if error:
            raise error
        return is_decision, found

    def answer(self, action: Any) -> tuple[bool, Any]:
        self._actions.put(action)
        return self.wait()

    def abandon(self) -> None:
        self._actions.put(_ABANDON)
        if self._thread is not threading.current_thread():  # the collector may run in any thread
            self._thread.join(_UNWINDING_SECONDS)

    def _run(self, simulate: Any, seed: int) -> None:
        try:
            self._news.put((False, simulate(self._decide, seed), None))
        except BaseException as error:
            self._news.put((False, None, error))

    def _decide(
        self, observation: Any, reward: Any = 0.0, info: Mapping[str, Any] | None = None
    ) -> Any:
        self._news.put((True, (observation, reward, dict(info or {})), None))
        if (action := self._actions.get()) is _ABANDON:
            self._actions.put(_ABANDON)  # for a simulator that catches this and asks again
            raise Abandoned
        return action
