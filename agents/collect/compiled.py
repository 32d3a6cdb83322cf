"""Rollouts of compiled environments, each one call of one XLA program."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents.acting.behaviour import Behaviour
from agents.acting.description import PolicyDescription
from agents.collect.setup import EnvSetup
from agents.collect.transitions import Request, Rollout, Transitions
from agents.compiler.loops import scan
from agents.compiler.program import Program
from agents.envs.checked import blaming
from agents.envs.compiled import CompiledEnv
from agents.envs.compiled_frames import CompiledFrames
from agents.errors import AgentsError, RunError, UsageError, summary
from agents.models.networks import forward
from agents.spaces.masks import MaskForm
from agents.spaces.observations import PREVIOUS
from agents.spaces.task import Task
from agents.system.seeding import Stream, derive_seed
from agents.system.storage import State, in_order, numbered


class _Episodes(NamedTuple):
    """A batch of episodes in progress."""

    state: Any
    length: Any  # the agent's own steps
    head_start: Any  # random actions before those; the environment's time limit counts them
    carried: Any


def can_compile(task: Task) -> bool:
    layout = task.observations
    is_one_part = isinstance(layout.space, spaces.Box) and len(layout.shapes) == 1
    is_one_part &= not layout.sets
    return is_one_part and isinstance(task.actions.space, spaces.Box | spaces.Discrete)


class CompiledCollector:
    description = "inside XLA"

    def __init__(
        self,
        setup: EnvSetup,
        policy: PolicyDescription,
        env: CompiledEnv,
        actor: keras.Model,
        program: Callable[[Any], Program],
    ) -> None:
        count = setup.task.observations.frame_stack
        self._env = CompiledFrames(env, count) if count > 1 else env
        self._setup, self._task, self._policy, self._actor = setup, setup.task, policy, actor
        self.program = program(self.rollout)
        self._restarts = 0
        self.episodes: Any = None

    def open(self, state: State | None, attributes: dict[str, Any] | None = None) -> list[int]:
        self.restart()
        if state is not None:
            self._restarts = int(state["restarts"])
            *fields, blank = self.episodes
            fields = tf.nest.pack_sequence_as(fields, in_order(state["episodes"]))
            carried = {name: state.get("carried", {}).get(name, x) for name, x in blank.items()}
            self.episodes = _Episodes(*fields, carried)  # type: ignore[call-arg]
        return []

    def restart(self) -> None:
        seed = tf.constant([derive_seed(self._setup.resets.seed, Stream.RESET), self._restarts])
        self._restarts += 1
        with self.naming_faults():
            first = self._begin(self._setup.num_envs, seed)
            self.episodes = tf.nest.map_structure(np.asarray, first)

    def collect(self, request: Request) -> Rollout:
        noise, integers = self.draws(request)
        scaling = np.array(np.broadcast_arrays(*request.behaviour.scaling.parts[0]))
        with self.naming_faults():
            self.episodes, transitions = self.program(self.episodes, noise, scaling, integers)
        self.check(transitions, request)
        return self.finished(transitions)

    def draws(self, request: Request) -> tuple[np.ndarray, np.ndarray]:
        """The `noise` and the `integers` of a `rollout`."""
        setup, policy = self._setup, request.behaviour.description
        shape = (request.steps_per_env, setup.num_envs)
        noise = policy.draw(request.rng(setup.resets.seed), shape[0] * shape[1]).reshape(*shape, -1)
        seed = derive_seed(setup.resets.seed, Stream.RESET, request.stream, request.step)
        # Only agents with replay pay for the choice, which lets their warm-up share the program.
        is_uniform = policy.exploration.uniform
        uniform = [is_uniform] if setup.has_replay or is_uniform else []
        return noise, np.array([seed, request.max_episode_steps, *uniform], np.int32)

    def finished(self, played: Transitions) -> Rollout:
        """What `rollout` gave, in the form that other collectors give."""
        cost = played.cost if played.cost.size else np.full(played.reward.shape, np.nan)
        mask = played.mask > 0 if self._task.has_mask else ()
        return Rollout(played._replace(cost=cost, mask=mask), [])

    def is_sound(self, played: Transitions) -> tf.Tensor:
        """In the graph: whether `check` will pass."""
        tests = [tf.math.is_finite(x) for x in _watched(played).values() if x.dtype.is_floating]
        if self._task.has_mask:
            tests += [(played.mask == 0) | (played.mask == 1), tf.reduce_max(played.mask, 2) > 0]
        return tf.reduce_all(tf.concat([tf.reshape(x, [-1]) for x in tests], 0))

    def check(self, played: Transitions, request: Request) -> None:
        """Raise the first fault of a `rollout`, with its step."""
        if self._task.has_mask:
            self._check_masks(played.mask, request)
        faults = [
            (np.argwhere(~np.isfinite(values))[0, :2].tolist(), order, name)
            for order, (name, values) in enumerate(_watched(played).items())
            if not np.isfinite(values).all()
        ]
        if faults:
            (time, index), _, name = min(faults)
            place = request.place(time, index, self._setup.num_envs)
            raise RunError(f"{place}: The {name} is NaN or infinite. It must be finite.")

    @contextmanager
    def naming_faults(self) -> Iterator[None]:
        try:
            yield
        except AgentsError:
            raise
        except Exception as error:
            raise self._unusable(error) from error

    def call(self, name: str, arguments: Any, keywords: Any) -> list[Any]:
        raise UsageError(
            f"{self._setup.source.name} runs inside XLA, where it has no {name} to call. "
            "Use a Gymnasium form of it."
        )

    def offered_mask(self) -> str | None:
        return "action_masks()" if self._env.action_masks else None

    def state(self) -> State:
        *fields, carried = self.episodes
        episodes = numbered(tf.nest.flatten(fields))
        return {"restarts": self._restarts, "episodes": episodes, "carried": carried}

    def close(self) -> None:
        pass

    def rollout(
        self, episodes: _Episodes, noise: tf.Tensor, scaling: Any, integers: Any
    ) -> tuple[_Episodes, Transitions]:
        # Scalars travel in small arrays, since each argument costs as much as ten steps.
        seed, max_length, *uniform = tf.unstack(integers)
        is_uniform = uniform[0] > 0 if uniform else None
        act = Behaviour(
            self._policy, partial(scaled, scaling), partial(forward, self._actor)
        ).act_in_graph
        steps, count = noise.shape[:2]
        # One draw of all the resets is much quicker than a draw at every step.
        fresh = tf.nest.map_structure(
            lambda x: tf.reshape(x, (steps, count, *x.shape[1:])),
            self._begin(steps * count, tf.stack([seed, -1])),
        )

        def advance(now: _Episodes, time: tf.Tensor) -> tuple[_Episodes, Transitions]:
            observation = self._observe(now.state, now.carried)
            mask = self._mask(now.state)
            action, applied, carried = act(
                (observation,), _allowed(mask), now.carried, tf.gather(noise, time), is_uniform
            )
            step = self._env.step(now.state, self._applied(applied), tf.stack([seed, time]))
            after = _Episodes(step.state, now.length + 1, now.head_start, carried)
            truncated = after.length >= max_length
            if self._env.max_episode_steps:
                truncated |= after.length + after.head_start >= self._env.max_episode_steps
            row = Transitions(
                (observation,),
                action,
                _column(step.reward, count),
                self._cost(step.cost, count),
                (self._observe(step.state, carried),),
                _column(step.terminated, count, tf.bool),
                truncated,
                mask,
                self._mask(step.state) > 0 if self._setup.with_next_mask else (),
                extras={x.name: now.carried[x.name] for x in self._policy.at("network")},
            )
            reset = tf.nest.map_structure(lambda x: tf.gather(x, time), fresh)
            return _select(row.ended, reset, after), row

        return scan(advance, episodes, steps)

    def _begin(self, count: int, seed: tf.Tensor) -> _Episodes:
        state, zeros = self._env.reset(count, seed), tf.zeros(count, tf.int32)
        actions = self._task.actions
        head_start, most = zeros, self._setup.resets.random_start_actions
        if most:
            most = min(most, (self._env.max_episode_steps or most + 1) - 1)
            wanted = tf.random.stateless_uniform([count], seed - [0, 1000], 0, most + 1, tf.int32)

            def wander(index: tf.Tensor, state: Any, taken: tf.Tensor) -> Any:
                seeds = tf.random.split(tf.random.fold_in(seed, index))
                scores = tf.random.stateless_uniform((count, actions.width), seeds[0], -1, 1)
                action = actions.uniform(scores, _allowed(self._mask(state)), tf.experimental.numpy)
                step = self._env.step(state, self._applied(action), seeds[1])
                moves = (index < wanted) & ~tf.cast(step.terminated, tf.bool)
                return index + 1, _select(moves, step.state, state), taken + tf.cast(moves, "int32")

            _, state, head_start = tf.while_loop(lambda i, *_: i < most, wander, (0, state, zeros))
        carried = {name: tf.zeros(x.shape) for name, x in self._policy.blank(count).items()}
        return _Episodes(state, zeros, head_start, carried)

    def _cost(self, cost: Any, count: int) -> tf.Tensor:
        """Empty if there is none, or if there are several and the agent limits none."""
        if names := self._task.cost_names:
            return tf.stack([_column(cost[name], count) for name in names], axis=1)
        is_lone = not (cost is None or isinstance(cost, Mapping))
        return _column(cost, count) if is_lone else tf.zeros(0)

    def _observe(self, state: Any, carried: Any) -> tf.Tensor:
        """The one part of a Box's observations."""
        layout = self._task.observations
        leaf, observation = layout.leaves[0], self._env.observe(state)
        if observation.shape[1:] != leaf.space.shape:
            raise ValueError(f"observe() gives {observation.shape[1:]} for the space {leaf.space}")
        if leaf.is_image:
            observation = leaf.image_in_graph(observation)
        if layout.previous_action:
            own = (carried[PREVIOUS], tf.reshape(observation, (-1, leaf.width)))
            return tf.concat([tf.cast(x, layout.dtypes[0]) for x in own], axis=1)
        return tf.cast(tf.reshape(observation, (-1, *layout.shapes[0])), layout.dtypes[0])

    def _mask(self, state: Any) -> Any:
        """As float32, so that other values than 0 and 1 can be found afterwards."""
        if not self._task.has_mask:
            return ()
        if not self._env.action_masks:
            raise UsageError("action_mask needs the compiled environment's action_masks(state).")
        mask = tf.cast(self._env.action_masks(state), tf.float32)
        if mask.shape[1:] != [self._task.actions.mask_size]:
            raise ValueError(
                f"action_masks() gives {mask.shape[1:]} for {self._task.actions.space}"
            )
        return mask

    def _check_masks(self, masks: np.ndarray, request: Request) -> None:
        is_wrong = ((masks != 0) & (masks != 1)).any(axis=2) | ~masks.any(axis=2)
        for time, index in np.argwhere(is_wrong)[:1].tolist():
            with blaming(lambda _: request.place(time, index, self._setup.num_envs)):  # noqa: B023
                MaskForm(self._task.actions.space).flat(masks[time, index])

    def _applied(self, action: tf.Tensor) -> tf.Tensor:
        layout: Any = self._task.actions
        scale, shift, low, high = (
            np.float32(x) for x in (layout.scale, layout.shift, layout.low, layout.high)
        )
        applied = tf.clip_by_value(action * scale + shift, low, high)
        applied = tf.reshape(applied, (-1, *layout.space.shape))
        return applied if layout.is_continuous else tf.cast(applied, tf.int32)

    def _unusable(self, error: Exception) -> UsageError:
        return UsageError(
            f"The compiled environment {self._setup.source.name} cannot run "
            f"({summary(error)[:500]}). Its functions must use TensorFlow operations alone, "
            "and keep the state's shapes and dtypes."
        )


def _watched(played: Transitions) -> dict[str, Any]:
    return {
        "observation": played.observation[0],
        "actor's output": played.action,
        "observation after the step": played.next_observation[0],
        "reward": played.reward,
        "cost": played.cost,
    }


def scaled(scaling: tf.Tensor, parts: Any) -> tuple[tf.Tensor]:
    """A `Scaling` of one part, whose centre, scale and limit are stacked."""
    center, scale, limit = tf.unstack(scaling)
    values = (tf.cast(parts[0], center.dtype) - center) * scale
    return (tf.cast(tf.clip_by_value(values, -limit, limit), tf.float32),)


def _column(values: Any, count: int, dtype: Any = tf.float32) -> tf.Tensor:
    return tf.cast(tf.reshape(values, [count]), dtype)


def _allowed(mask: Any) -> Any:
    return None if isinstance(mask, tuple) else mask > 0


def _select(where: tf.Tensor, chosen: Any, other: Any) -> Any:
    """Row by row, from one nest of `[B, ...]` tensors or the other."""
    return tf.nest.map_structure(
        lambda a, b: tf.where(tf.reshape(where, [-1] + [1] * (len(a.shape) - 1)), a, b),
        chosen,
        other,
    )
