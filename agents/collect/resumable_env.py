"""A Gymnasium environment that can be brought back to where it was."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium
import numpy as np

from agents.collect.setup import EnvSetup
from agents.config.stored import record_exactly, restore_value
from agents.envs.checked import checked_reset, checked_step
from agents.envs.masks import masking_of
from agents.envs.reseeding import plain_reset
from agents.envs.wrapping import set_attributes
from agents.spaces.frames import Frames
from agents.spaces.observations import Parts
from agents.system.seeding import Stream, derive_seed
from agents.system.storage import State, in_order, numbered

MAX_REPLAY_STEPS = 100_000
# A checkpoint holds the actions since the last seed. After this many numbers, a reset gets one.
_MOST_UNSEEDED = 20_000


class ResumableEnv:
    """Its state is the last seeded reset and the actions since then."""

    def __init__(self, env: gymnasium.Env[Any, Any], setup: EnvSetup, index: int) -> None:
        self.env, self.index, self.length = env, index, 0
        self._setup, self.frames, self._actions = setup, Frames(setup.observations), setup.actions
        self.masking, self._episode = masking_of(env), -1
        self._earlier: list[int] | None = None  # the lengths of the episodes since that seed
        self._attributes: list[dict[str, Any]] = []  # what was set before each, and the present one
        self._taken: list[np.ndarray] = []
        self._earned: list[np.ndarray] = []

    def next_episode(self, attributes: dict[str, Any]) -> Parts:
        """Set the attributes and reset. Gives the first observation that the agent sees."""
        earlier = [] if self._earlier is None else [*self._earlier, self.length]
        is_long = sum(earlier) * self._actions.action_size > _MOST_UNSEEDED
        is_due = is_long or len(earlier) >= self._setup.reseed_interval
        return self._begin([] if is_due else earlier, attributes)

    def remember(self, actions: np.ndarray, rewards: np.ndarray) -> None:
        """Note the end of a rollout that came after the last seed."""
        own = slice(max(len(actions) - self.length - sum(self._earlier or ()), 0), None)
        if self.length > MAX_REPLAY_STEPS:
            self._taken, self._earned = [], []
        else:
            self._taken.append(actions[own].copy())
            self._earned.append(rewards[own].copy())

    def state(self, observation: Parts) -> State:
        no_actions = np.zeros((0, self._actions.action_size), np.float32)
        return {
            "episode": self._episode,
            "earlier": np.array(self._earlier, np.int64),
            "attributes": json.dumps(record_exactly(self._attributes)),
            "length": self.length,
            "actions": np.concatenate([no_actions, *self._taken]),
            "rewards": np.concatenate([np.zeros(0), *self._earned]),
            "observation": numbered(observation),
        }

    def replay(self, state: State) -> Parts | None:
        """Repeat the saved episodes. Gives the observation, or None if they went differently."""
        earlier, rewards = list(map(int, state.get("earlier", ()))), []
        self._episode = int(state["episode"]) - len(earlier) - 1
        attributes = restore_value(json.loads(str(state.get("attributes", "[]"))))
        for count, actions in enumerate(np.split(state["actions"], np.cumsum(earlier, dtype=int))):
            first = self._begin(earlier[:count], attributes[count] if attributes else {})
            parts, earned, ended = self._play(first, self._as_allowed(actions))
            rewards += earned
        self._taken, self._earned = [state["actions"]], [state["rewards"]]
        self.length = int(state["length"])
        saved = zip(parts, in_order(state["observation"]), strict=True)
        if (
            not ended
            and len(earned) == self.length
            and np.array_equal(rewards, state["rewards"])
            and all(np.array_equal(now.astype(then.dtype), then) for now, then in saved)
        ):
            return parts
        self._earlier = None
        return None

    def _begin(self, earlier: list[int], attributes: dict[str, Any]) -> Parts:
        self._episode, self._earlier, self.length = self._episode + 1, earlier, 0
        if not earlier:
            self._taken, self._earned, self._attributes = [], [], []
        self._attributes.append(attributes)
        set_attributes(self.env, attributes)
        reset = plain_reset if earlier else checked_reset
        seed = derive_seed(self._setup.seed, Stream.RESET, self.index, self._episode)
        parts = self.frames.first(reset(self.env, seed))
        if not self._setup.random_start_actions:
            return parts
        rng = np.random.default_rng([seed, 1])
        count = int(rng.integers(self._setup.random_start_actions + 1))
        draws = self._actions.draw_uniform(rng, count)
        while True:
            parts, rewards, ended = self._play(parts, map(self._at_random, draws))
            if not ended:
                return parts
            # Stop short of the action that ended the episode.
            draws = draws[: len(rewards) - 1]
            parts = self.frames.first(reset(self.env, seed))

    def _as_allowed(self, actions: np.ndarray) -> Iterator[Any]:
        """A replay that has gone differently must not send what is forbidden by now."""
        for action in self._actions.to_env(actions):
            if self.masking and not self._actions.allows(self.masking.present_mask(), action):
                return
            yield action

    def _at_random(self, draw: np.ndarray) -> Any:
        layout = self._actions.standard
        mask = self.masking.present_mask()[None] if self.masking else None
        return layout.to_env(layout.choose(layout.masked(draw[None], mask)))[0]

    def _play(self, parts: Parts, actions: Iterable[Any]) -> tuple[Parts, list[float], bool]:
        rewards = []
        for action in actions:
            step = checked_step(self.env, self.frames, action)
            parts, reward, _, terminated, truncated, _ = step
            rewards.append(reward)
            if terminated or truncated:
                return parts, rewards, True
        return parts, rewards, False
