"""The description of an environment, from which every copy is made."""

import pkgutil
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Self

import gymnasium
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import HumanRendering, TimeLimit

from agents.config.environment import Wrapping, is_object, wrapping
from agents.config.stored import name_of
from agents.envs.compiled import CompiledEnv
from agents.envs.five_values import ONE_COPY, FiveValues, Lent, Made, is_open, release_idle
from agents.envs.info import Tallied
from agents.envs.lookup import misspelt, resolve, spec_of, takes, unwanted
from agents.envs.lookup import search_working_directory as search_working_directory
from agents.envs.masks import Masking
from agents.envs.normalize_wrapper import NormalizeWrapper
from agents.envs.rendering import HOW_TO_RENDER, check_draws, check_window_can_open
from agents.envs.tasks import COMPILED_TWINS
from agents.envs.vector import FirstCopy
from agents.envs.vector_masks import CopyMasks
from agents.envs.wrapping import imported, layers, wrap, wrapper_name
from agents.errors import UsageError, missing_extra, summary


@dataclass(frozen=True)
class EnvSource:
    """Makes copies of an environment. It can be sent to a worker."""

    environment: Any
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    wrappers: tuple[Wrapping, ...] = ()
    info_aggregates: Mapping[str, str] = field(default_factory=dict)
    action_mask: Any = False
    inherited: tuple[str, ...] = ()  # another environment's arguments, which this one may not take

    @classmethod
    def of(cls, keys: Mapping[str, Any], evaluation: bool = False) -> Self:
        """From config keys: the environment of training, or that of evaluation."""
        wrappers = tuple(map(wrapping, keys.get("env_wrappers", ())))
        kwargs, aggregates = keys.get("env_kwargs", {}), keys.get("info_aggregates", {})
        source = cls(
            keys["environment"], kwargs, wrappers, aggregates, keys.get("action_mask", False)
        )
        source = replace(source, inherited=keys.get("inherited", ()))
        if not evaluation:
            return source
        other, changes = keys.get("eval_environment"), keys.get("eval_env_kwargs") or {}
        if is_object(other):  # it is built already, but still needs the wrappers
            return replace(source, environment=other, kwargs=changes)
        environment = source.environment if other is None else other
        inherited = tuple(name for name in kwargs if other is not None and name not in changes)
        kwargs = {**kwargs, **changes}
        return replace(source, environment=environment, kwargs=kwargs, inherited=inherited)

    @property
    def name(self) -> str:
        """The id or 'module:callable'."""
        return self.environment if isinstance(self.environment, str) else name_of(self.environment)

    @property
    def identity(self) -> str:
        """The name and the arguments."""
        return self.name + f" with {dict(self.kwargs)}" * bool(self.kwargs)

    @property
    def is_object(self) -> bool:
        """Whether there is just one, which the user has built."""
        return is_object(self.environment)

    def make(self, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
        """A new Gymnasium environment whose `step` gives five values.

        Of a vector environment it shows the first copy, and `vector_of` gives the whole.
        """
        try:
            env = self._create({"render_mode": render_mode} if render_mode else {})
        except UsageError:
            raise
        except gymnasium.error.DependencyNotInstalled as error:
            for extra in ("mujoco", "atari"):
                if extra in str(error).lower():
                    raise missing_extra(extra, self.name) from None
            raise UsageError(f"{self.name} cannot be made: {error}") from None
        except Exception as error:
            if release_idle(self.identity):  # it may allow one copy at a time
                return self.make(render_mode)
            if is_open(self.name) and not self.kwargs:
                raise UsageError(
                    f"A second copy of {self.name} cannot be made ({summary(error)}). {ONE_COPY}"
                ) from error
            given = ", ".join(f"{name}={value!r:.40}" for name, value in self.kwargs.items())
            raise UsageError(
                f"The environment {self.name} cannot be made with {given or 'no arguments'} "
                f"({summary(error)}). Give its arguments with --env-arg or env_kwargs."
                + f" {ONE_COPY} Also close() earlier agents."
                * is_open(self.name)
            ) from error
        env = Tallied(env, self.info_aggregates) if self.info_aggregates else env
        return self._masked(env) if self.action_mask else env

    def make_for_video(self) -> gymnasium.Env[Any, Any]:
        """A new environment whose `render` has been seen to give an image."""
        if "rgb_array" not in self._render_modes():
            raise UsageError(f"{self.name} cannot render. {HOW_TO_RENDER}")
        env = self.make("rgb_array")
        try:
            check_draws(env, self.name)
        except UsageError:
            env.close()
            raise
        return env

    def make_in_window(self) -> gymnasium.Env[Any, Any]:
        """A new environment that shows each step on the screen."""
        check_window_can_open()
        if "human" in self._render_modes():
            env = self.make("human")
            if env.render_mode == "human":
                return env
            env.close()  # its maker has fixed another mode
        env = self.make_for_video()
        try:
            return HumanRendering(env)
        except (AssertionError, ValueError) as error:
            env.close()
            raise UsageError(f"{self.name} cannot be shown in a window: {error}.") from None

    def compiled_form(self, made: gymnasium.Env[Any, Any]) -> CompiledEnv | None:
        """The TensorFlow form of an environment that `make` gave, if it has one."""
        if self.wrappers or not isinstance(self.action_mask, bool):
            return None
        if isinstance(self.environment, str) and self.environment in COMPILED_TWINS:
            return None if self.kwargs else pkgutil.resolve_name(COMPILED_TWINS[self.environment])()
        compiled = vars(made.unwrapped).get("compiled")
        is_bare = not any(isinstance(layer, Made) for layer in layers(made))
        return compiled if is_bare and isinstance(compiled, CompiledEnv) else None

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker has not run the code that registered the id.
        spec = isinstance(self.environment, str) and gymnasium.registry.get(self.environment)
        return _received, (spec, *vars(self).values())

    def _masked(self, env: gymnasium.Env[Any, Any]) -> Masking:
        try:
            if not isinstance(first := env.unwrapped, FirstCopy):
                return Masking(env, self.action_mask)
            first.masks = CopyMasks(first.vector, self.action_mask)
            return Masking(env, lambda *_: first.masks.values[0])
        except UsageError:
            env.close()
            raise

    def _render_modes(self) -> list[str]:
        with self.make() as env:
            modes = env.metadata.get("render_modes", [])
        return modes

    def _create(self, options: dict[str, str]) -> gymnasium.Env[Any, Any]:
        for wrapper, _ in self.wrappers:
            imported(wrapper)  # its package may be what registers the id
        env = bare = self._bare(options)
        is_compiled = isinstance(bare, CompiledEnv)
        if is_compiled:
            from agents.envs.compiled_view import CompiledView

            env = CompiledView(bare)
            env = TimeLimit(env, bare.max_episode_steps) if bare.max_episode_steps else env
        if not isinstance(env, gymnasium.Env | VectorEnv):
            raise UsageError(
                f"{self.name} gave a {type(env).__name__}. It must return a gymnasium.Env, a "
                "gymnasium.vector.VectorEnv or an agents.envs.CompiledEnv."
            )
        with ExitStack() as on_failure:
            if not self.is_object:
                on_failure.callback(env.close)
            for entry in self.wrappers:
                # Theirs unpack five values. The user's own may want the bare environment.
                is_theirs = wrapper_name(imported(entry[0])).startswith("gymnasium.")
                env = wrap(
                    FiveValues(env) if is_theirs and not isinstance(env, VectorEnv) else env, entry
                )
            # Agents normalise by themselves, so that the moments are saved inside the policy.
            env = env.env if isinstance(env, NormalizeWrapper) else env
            env = FirstCopy(env) if isinstance(env, VectorEnv) else env
            on_failure.pop_all()
        if is_compiled or any(isinstance(layer, Made) for layer in layers(env)):
            return FiveValues(env) if self.wrappers else env
        return (
            Lent(env, self.identity, bare.unwrapped) if self.is_object else Made(env, self.identity)
        )

    def _bare(self, options: dict[str, str]) -> Any:
        maker = resolve(self.environment) if isinstance(self.environment, str) else self.environment
        if self.is_object or isinstance(maker, CompiledEnv):
            if self.kwargs:
                raise UsageError(
                    f"{self.name} is already built, so it cannot take {', '.join(self.kwargs)}. "
                    "Pass its id, its class or a function that makes it."
                )
            return maker
        try:
            if isinstance(maker, str):
                return _make_registered(maker, {**self.kwargs, **options}, self.identity)
            # A function that takes no `render_mode` may have fixed its own.
            options = options if options and takes(maker, "render_mode") else {}
            return maker(**{**self.kwargs, **options})
        except TypeError as error:
            if (name := unwanted(error)) in self.inherited and name in self.kwargs:
                fewer = {k: x for k, x in self.kwargs.items() if k != name}
                return replace(self, kwargs=fewer)._bare(options)
            if fault := misspelt(error, maker, self.kwargs):
                raise UsageError(f"The environment {self.name} {fault}") from None
            raise


def _received(spec: Any, *fields: Any) -> EnvSource:
    if spec:
        gymnasium.registry.setdefault(spec.id, spec)
    return EnvSource(*fields)


def _make_registered(name: str, kwargs: dict[str, Any], given: str) -> gymnasium.Env[Any, Any]:
    spec, kwargs = spec_of(name), {"disable_env_checker": True, **kwargs}
    limit = kwargs.get("max_episode_steps") or spec.max_episode_steps
    if spec.additional_wrappers or not limit or limit < 0:
        return Made(gymnasium.make(name, **kwargs), given)
    # TimeLimit unpacks five values, so it goes outside.
    kwargs["max_episode_steps"] = -1
    env = gymnasium.make(name, **kwargs)
    return TimeLimit(Made(env, given), limit)
