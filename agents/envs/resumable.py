"""Gymnasium environments that can be brought back to where they were, by replaying their steps."""

import json
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agents.config.stored import record_exactly, restore_value
from agents.envs.checked import FAULTS, EnvFailed
from agents.envs.copies import Copies, Copy
from agents.envs.wrapping import set_attributes
from agents.spaces.observations import Parts
from agents.system.seeding import Stream, derive_seed
from agents.system.storage import State, in_order, numbered

MAX_REPLAY_STEPS = 100_000
# A checkpoint holds the actions since the last seed. After this many numbers, a reset gets one.
_MOST_UNSEEDED = 20_000
_ATARI_INTERVAL = 16  # a seed reloads the game, which takes as long as a short episode


@dataclass(frozen=True)
class Resets:
    """How training's episodes begin."""

    seed: int
    reseed_interval: int | None = None
    random_start_actions: int = 0


class ResumableCopy(Copy):
    """Its seeds follow from its index. Its state is the last seeded reset and the steps since."""

    def __init__(self, resets: Resets, index: int, *of_a_copy: Any) -> None:
        super().__init__(*of_a_copy)
        is_atari = type(self.env.unwrapped).__module__.startswith("ale_py.")
        self._interval = resets.reseed_interval or (_ATARI_INTERVAL if is_atari else 1)
        self._resets, self._index, self._episode, self._length = resets, index, -1, 0
        self.attributes: Mapping[str, Any] = {}  # to set before the next reset
        self._earlier: list[int] | None = None  # the lengths of the episodes since that seed
        self._were_set: list[Mapping[str, Any]] = []  # before each of those, and the present one
        self._taken, self._earned = bytearray(), array("d")

    def reset(self, seed: int | None) -> Parts:
        earlier = [] if self._earlier is None else [*self._earlier, self._length]
        is_long = sum(earlier) * self.task.actions.action_size > _MOST_UNSEEDED
        is_due = is_long or len(earlier) >= self._interval
        return self._begin([] if is_due else earlier, self.attributes)

    def note(self, action: np.ndarray, reward: float) -> None:
        self._length += 1
        if self._length <= MAX_REPLAY_STEPS:
            self._taken += np.asarray(action, np.float32).tobytes()
            self._earned.append(reward)

    def note_steps(self, actions: np.ndarray, rewards: Sequence[float]) -> None:
        """`note` for several steps of one episode."""
        room = max(MAX_REPLAY_STEPS - self._length, 0)
        self._taken += actions[:room].tobytes()
        self._earned.extend(rewards[:room])
        self._length += len(rewards)

    def state(self) -> State:
        kept = len(self._earned) if self._length <= MAX_REPLAY_STEPS else 0
        actions = np.frombuffer(bytes(self._taken), np.float32)
        return {
            "episode": self._episode,
            "earlier": np.array(self._earlier, np.int64),
            "attributes": json.dumps(record_exactly(self._were_set)),
            "length": self._length,
            "actions": actions.reshape(-1, self.task.actions.action_size)[:kept],
            "rewards": np.array(self._earned)[:kept],
        }

    def replay(self, state: State) -> Parts | None:
        """Repeat the saved episodes. Gives the observation, or None if they went differently."""
        earlier, rewards = list(map(int, state["earlier"])), []
        self._episode = int(state["episode"]) - len(earlier) - 1
        attributes = restore_value(json.loads(str(state["attributes"])))
        for count, actions in enumerate(np.split(state["actions"], np.cumsum(earlier, dtype=int))):
            first = self._begin(earlier[:count], attributes[count] if attributes else {})
            parts, earned, ended = self._play(first, self._as_allowed(actions))
            rewards += earned
        self._taken, self._earned = bytearray(state["actions"].tobytes()), array("d", rewards)
        self._length = int(state["length"])
        saved = zip(parts, in_order(state["observation"]), strict=True)
        if (
            not ended
            and len(earned) == self._length
            and np.array_equal(rewards, state["rewards"])
            and all(np.array_equal(now.astype(then.dtype), then) for now, then in saved)
        ):
            return parts
        self._earlier = None
        return None

    def _begin(self, earlier: list[int], attributes: Mapping[str, Any]) -> Parts:
        self._episode, self._earlier, self._length = self._episode + 1, earlier, 0
        if not earlier:
            self._taken, self._earned, self._were_set = bytearray(), array("d"), []
        self._were_set.append(attributes)
        set_attributes(self.env, attributes)
        seed = derive_seed(self._resets.seed, Stream.RESET, self._index, self._episode)
        parts = self._reset(seed, is_plain=bool(earlier))
        if not self._resets.random_start_actions:
            return parts
        rng = np.random.default_rng([seed, 1])
        count = int(rng.integers(self._resets.random_start_actions + 1))
        draws = self.task.actions.draw_uniform(rng, count)
        while True:
            parts, rewards, ended = self._play(parts, map(self._at_random, draws))
            if not ended:
                return parts
            # Stop short of the action that ended the episode.
            draws = draws[: len(rewards) - 1]
            parts = self._reset(seed, is_plain=bool(earlier))

    def _reset(self, seed: int, is_plain: bool) -> Parts:
        """A plain one passes no seed, and leaves `np_random` just as that seed would have."""
        bits = getattr(self.env.unwrapped.np_random, "bit_generator", None) if is_plain else None
        if isinstance(bits, np.random.PCG64):
            bits.state = np.random.PCG64(seed).state
        return super().reset(None if is_plain else seed)

    def _as_allowed(self, actions: np.ndarray) -> Iterator[np.ndarray]:
        """A replay that has gone differently must not send what is forbidden by now."""
        for action in actions[:, None]:
            if self.task.is_masked and not self.task.actions.allowed(self.allowed(), action)[0]:
                return
            yield action

    def _at_random(self, draw: np.ndarray) -> np.ndarray:
        return self.task.actions.uniform(draw[None], self.allowed())

    def _play(self, parts: Parts, actions: Iterable[Any]) -> tuple[Parts, list[float], bool]:
        rewards = []
        for action in actions:
            parts, reward, terminated, truncated = self.step(self.task.actions.to_env(action)[0])
            rewards.append(reward)
            if terminated or truncated:
                return parts, rewards, True
        return parts, rewards, False


class ResumableCopies(Copies):
    copies: Sequence[ResumableCopy]

    def set_attributes(self, values: Mapping[str, Any]) -> None:
        for copy in self.copies:
            copy.attributes = values

    def state(self) -> list[State]:
        return [
            copy.state() | {"observation": numbered(part[row] for part in self.observation)}
            for row, copy in enumerate(self.copies)
        ]

    def restore(self, states: list[State]) -> list[int]:
        lost = []
        for row, (copy, state) in enumerate(zip(self.copies, states, strict=True)):
            try:
                parts = copy.replay(state) if "episode" in state else None
            except FAULTS as error:
                raise EnvFailed(row, error) from error
            if parts is None:
                lost.append(row)
            else:
                self._show(row, parts)
        return lost


def with_attributes_if(state: State, is_own: Callable[[str, Any], bool]) -> State:
    """A row's state without the attributes that fail the test, which its replay would set."""
    if "attributes" not in state:
        return state
    episodes = restore_value(json.loads(str(state["attributes"])))
    kept = [{name: x for name, x in each.items() if is_own(name, x)} for each in episodes]
    return state | {"attributes": json.dumps(record_exactly(kept))}
