"""Rollouts of Gymnasium environments in this process. Workers run this too: no TensorFlow here."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from agents.acting.behaviour import blank_memory
from agents.collect.resumable_env import ResumableEnv
from agents.collect.setup import EnvSetup
from agents.collect.transitions import Request, Rollout, Transitions
from agents.envs.checked import checked_step, failure
from agents.envs.info import numbers_in
from agents.envs.wrapping import call
from agents.spaces.observations import Parts
from agents.system.storage import State


class HostCollector:
    """Steps the environments with the given indices. Each has random streams of its own."""

    description = "in this process"

    def __init__(self, setup: EnvSetup, indices: Sequence[int]) -> None:
        self._setup, self._indices = setup, indices
        self._envs: list[ResumableEnv] = []
        self._current = setup.observations.allocate(len(indices))
        self._memory = blank_memory(setup.actions, len(indices), setup.memory_width)
        self._attributes: dict[str, Any] = {}

    def open(self, state: State | None, attributes: dict[str, Any] | None = None) -> list[int]:
        lost, self._attributes = [], attributes or {}
        for slot, index in enumerate(self._indices):
            self._envs.append(self._make(index))
            try:
                if state is None:
                    self._begin(slot)
                elif parts := self._envs[slot].replay(state[str(index)]):
                    self._begin(slot, parts, state[str(index)]["memory"])
                else:
                    self._begin(slot)
                    lost.append(index)
            except Exception as error:
                raise failure(f"Environment {index} failed in its first reset", error) from error
        return lost

    def restart(self) -> None:
        for slot, index in enumerate(self._indices):
            try:
                self._begin(slot)
            except Exception as error:
                raise failure(f"Environment {index} failed in a reset at step 0", error) from error

    def collect(self, request: Request) -> Rollout:
        setup, envs, current = self._setup, self._envs, self._current
        layout, actions, act = setup.observations, setup.actions, request.behaviour.act
        steps, self._attributes = request.steps_per_env, request.attributes
        noise = np.stack([request.draw(steps, setup.seed, index) for index in self._indices], 1)
        shape = (steps, len(envs))
        observation, next_observation = layout.allocate(*shape), layout.allocate(*shape)
        action = np.empty((*shape, actions.action_size), np.float32)
        outcomes, costs, final_infos, masks, memories, next_masks = [], [], [], [], [], []
        mask, has_masks = None, bool(setup.source.action_mask)

        for time in range(steps):
            for stored, part in zip(observation, current, strict=False):
                stored[time] = part
            if has_masks:
                masks.append(mask := self._masks(request, time))
            if setup.memory_width:
                memories.append(self._memory)
            chosen, self._memory = act(current, self._memory, noise[time], mask)
            action[time] = chosen
            applied = actions.to_env(chosen)
            for slot, env in enumerate(envs):
                try:
                    parts, reward, cost, terminated, truncated, info = checked_step(
                        env.env, env.frames, applied[slot], setup.needs_cost, setup.cost_names
                    )
                    # Copied at once: many environments write their next observation over this one.
                    for stored, now, part in zip(next_observation, current, parts, strict=False):
                        stored[time, slot] = now[slot] = part
                    env.length += 1
                    truncated = truncated or env.length >= request.max_episode_steps
                    outcomes.append((reward, terminated, truncated))
                    costs.append(cost)
                    if setup.needs_next_mask:
                        next_masks.append(env.masking.mask_or_nothing())  # type: ignore[union-attr]
                    if terminated or truncated:
                        final_infos.append(numbers_in(info))
                        self._begin(slot)
                except Exception as error:
                    raise failure(request.place(time, env.index, setup.num_envs), error) from error

        rewards, ends, cuts = np.array(outcomes, float).T.reshape(3, *shape).copy()
        for slot, env in enumerate(envs):
            env.remember(action[:, slot], rewards[:, slot])
        transitions = Transitions(
            observation,
            action,
            rewards,
            np.array(costs, float).reshape(*shape, *np.shape(costs[0])),
            next_observation,
            ends > 0,
            cuts > 0,
            np.array(masks) if masks else (),
            np.array(memories) if memories else (),
            np.reshape(next_masks, (*shape, -1)) if next_masks else (),
        )
        return Rollout(transitions, final_infos)

    def call(self, name: str, arguments: Any, keywords: Any) -> list[Any]:
        return [call(env.env, name, arguments, keywords) for env in self._envs]

    def state(self) -> State:
        return {
            str(env.index): {
                **env.state(tuple(part[slot].copy() for part in self._current)),
                "memory": self._memory[slot].copy(),
            }
            for slot, env in enumerate(self._envs)
        }

    def close(self) -> None:
        with ExitStack() as stack:  # one that fails to close must not leave the others open
            while self._envs:
                stack.callback(self._envs.pop().env.close)

    def _masks(self, request: Request, time: int) -> np.ndarray:
        masks = []
        for env in self._envs:
            try:
                masks.append(env.masking.present_mask())  # type: ignore[union-attr]
            except Exception as error:
                raise failure(
                    request.place(time, env.index, self._setup.num_envs), error
                ) from error
        return np.array(masks)

    def _make(self, index: int) -> ResumableEnv:
        setup = self._setup
        env = setup.source.make_in_window() if setup.render and index == 0 else setup.source.make()
        return ResumableEnv(env, setup, index)

    def _begin(self, slot: int, parts: Parts = (), memory: np.ndarray | float = 0.0) -> None:
        parts = parts or self._envs[slot].next_episode(self._attributes)
        for now, part in zip(self._current, parts, strict=True):
            now[slot] = part
        self._memory[slot] = memory
