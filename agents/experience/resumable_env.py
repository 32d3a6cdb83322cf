"""A Gymnasium environment that can be brought back to where it was."""

from typing import Any

import gymnasium
import numpy as np

from agents.acting.actions import ActionLayout
from agents.envs.checked import checked_reset, checked_step
from agents.envs.observations import ObservationLayout, Parts
from agents.seeding import Stream, derive_seed
from agents.storage import State, in_order, numbered

MAX_REPLAY_STEPS = 100_000


class ResumableEnv:
    """Seeds each episode on its own, so that the seed and the actions so far are its state."""

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        observations: ObservationLayout,
        actions: ActionLayout,
        seed: int,
        index: int,
        random_start_actions: int,
    ) -> None:
        self.env, self.index = env, index
        self._observations, self._actions = observations, actions
        self._seed, self._random_start_actions = seed, random_start_actions
        self._episode = -1
        self._taken: list[np.ndarray] = []
        self._earned: list[np.ndarray] = []
        self.length = 0

    def next_episode(self) -> Parts:
        """Reset, and give the first observation that the agent sees."""
        self._episode += 1
        self._taken, self._earned, self.length = [], [], 0
        seed = derive_seed(self._seed, Stream.RESET, self.index, self._episode)
        parts = self._observations.encode(checked_reset(self.env, seed))
        if not self._random_start_actions:
            return parts
        rng = np.random.default_rng([seed, 1])
        count = int(rng.integers(self._random_start_actions + 1))
        actions = self._actions.standard.choose(self._actions.draw_uniform(rng, count))
        while True:
            parts, rewards, ended = self._play(parts, actions)
            if not ended:
                return parts
            # Stop short of the action that ended the episode.
            actions = actions[: len(rewards) - 1]
            parts = self._observations.encode(checked_reset(self.env, seed))

    def remember(self, actions: np.ndarray, rewards: np.ndarray) -> None:
        """Note the end of a rollout that belongs to the episode in progress."""
        own = slice(max(len(actions) - self.length, 0), None)
        if self.length > MAX_REPLAY_STEPS:
            self._taken, self._earned = [], []
        else:
            self._taken.append(actions[own].copy())
            self._earned.append(rewards[own].copy())

    def state(self, observation: Parts) -> State:
        no_actions = np.zeros((0, self._actions.action_size), np.float32)
        return {
            "episode": self._episode,
            "length": self.length,
            "actions": np.concatenate([no_actions, *self._taken]),
            "rewards": np.concatenate([np.zeros(0), *self._earned]),
            "observation": numbered(observation),
        }

    def replay(self, state: State) -> Parts | None:
        """Repeat the saved episode. Gives its observation, or None if it went differently."""
        self._episode = int(state["episode"]) - 1
        parts, rewards, ended = self._play(self.next_episode(), state["actions"])
        self._taken, self._earned = [state["actions"]], [state["rewards"]]
        self.length = int(state["length"])
        saved = zip(parts, in_order(state["observation"]), strict=True)
        same = (
            not ended
            and len(rewards) == self.length
            and np.array_equal(rewards, state["rewards"])
            and all(np.array_equal(now.astype(then.dtype), then) for now, then in saved)
        )
        return parts if same else None

    def _play(self, parts: Parts, actions: np.ndarray) -> tuple[Parts, list[float], bool]:
        rewards = []
        for action in self._actions.to_env(actions):
            step = checked_step(self.env, self._observations, action)
            parts, reward, _, terminated, truncated, _ = step
            rewards.append(reward)
            if terminated or truncated:
                return parts, rewards, True
        return parts, rewards, False
