"""From the `environment` key to environments."""

import inspect
import pkgutil
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import gymnasium
from gymnasium.wrappers import HumanRendering, TimeLimit

from agents.config.record import name_of
from agents.envs.compiled import CompiledEnv
from agents.envs.normalize_wrapper import NormalizeWrapper
from agents.envs.rendering import HOW_TO_RENDER, check_draws, check_window_can_open
from agents.envs.tasks import COMPILED_TWINS
from agents.errors import UsageError, missing_extra, suggestion, summary

_ONE_COPY = (
    "If it allows one copy at a time, set num_envs=1, eval_interval=None and video_interval=None."
)
# This process's environments that are not closed yet, by the `id` of the innermost.
_OPEN: "WeakValueDictionary[int, _FiveValues]" = WeakValueDictionary()


@dataclass(frozen=True)
class EnvSource:
    """Makes copies of an environment. It can be sent to a worker."""

    environment: Any

    @property
    def name(self) -> str:
        """The id or 'module:callable'."""
        return self.environment if isinstance(self.environment, str) else name_of(self.environment)

    def make(self, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
        """A new Gymnasium environment whose `step` gives five values."""
        try:
            env = self._create(render_mode)
        except UsageError:
            raise
        except gymnasium.error.DependencyNotInstalled as error:
            if "mujoco" in str(error).lower():
                raise missing_extra("mujoco", self.name) from None
            raise UsageError(f"{self.name} cannot be made: {error}") from None
        except Exception as error:
            if any(env.name == self.name for env in _OPEN.values()):
                raise UsageError(
                    f"A second copy of {self.name} cannot be made ({summary(error)}). {_ONE_COPY}"
                ) from error
            raise UsageError(
                f"The environment {self.name} cannot be made ({summary(error)}). "
                "It must be a Gymnasium id, or a callable that works with no arguments."
            ) from error
        return env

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

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker has not run the code that registered the id.
        is_id = isinstance(self.environment, str)
        return _received, (self.environment, is_id and gymnasium.registry.get(self.environment))

    def _render_modes(self) -> list[str]:
        with self.make() as env:
            modes = env.metadata.get("render_modes", [])
        return modes

    def _create(self, render_mode: str | None) -> gymnasium.Env[Any, Any]:
        options = {"render_mode": render_mode} if render_mode else {}
        target = (
            _resolve(self.environment) if isinstance(self.environment, str) else self.environment
        )
        if isinstance(target, str):
            return _make_registered(target, options, self.name)
        env = target if isinstance(target, CompiledEnv) else _call(target, options)
        if isinstance(env, CompiledEnv):
            from agents.envs.compiled_view import CompiledView

            view = CompiledView(env)
            return TimeLimit(view, env.max_episode_steps) if env.max_episode_steps else view
        if not isinstance(env, gymnasium.Env):
            raise UsageError(
                f"{self.name} gave a {type(env).__name__}. It must return one gymnasium.Env "
                "(set num_envs for several), or an agents.envs.CompiledEnv."
            )
        # Agents normalise by themselves, so that the moments are saved inside the policy.
        return _FiveValues(env.env if isinstance(env, NormalizeWrapper) else env, self.name)

    def compiled_form(self, made: gymnasium.Env[Any, Any]) -> CompiledEnv | None:
        """The TensorFlow form of an environment that `make` gave, if it has one."""
        if isinstance(self.environment, str) and self.environment in COMPILED_TWINS:
            return pkgutil.resolve_name(COMPILED_TWINS[self.environment])()
        view = made.env if isinstance(made, TimeLimit) else made
        compiled = vars(view).get("compiled")
        return compiled if isinstance(compiled, CompiledEnv) else None


def search_working_directory() -> None:
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))


def _received(environment: Any, spec: Any) -> EnvSource:
    if spec:
        gymnasium.registry.setdefault(spec.id, spec)
    return EnvSource(environment)


class _FiveValues(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Moves the cost of a six-value step into `info`, and refuses the old four-value step."""

    def __init__(self, env: gymnasium.Env[Any, Any], name: str) -> None:
        if id(env.unwrapped) in _OPEN:
            raise UsageError(
                f"{name} gives the same object on every call. It must make a new environment each "
                f"time. {_ONE_COPY}"
            )
        super().__init__(env)
        self.name, _OPEN[id(env.unwrapped)] = name, self

    def close(self) -> None:
        _OPEN.pop(id(self.unwrapped), None)
        super().close()

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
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


def _resolve(name: str) -> Any:
    """The callable that 'module:callable' names. Anything else is an id, and is returned."""
    module, colon, attribute = name.rpartition(":")
    if not colon:
        return name
    search_working_directory()
    try:
        loaded = pkgutil.resolve_name(f"{module.removesuffix('.py')}:")
    except Exception as error:
        raise UsageError(
            f"The module of {name} cannot be imported ({summary(error)}). "
            "Write module:callable, and run from the folder that holds the module."
        ) from None
    if attribute in gymnasium.registry and not hasattr(loaded, attribute):
        return attribute  # Gymnasium's own 'module:Id-v0'
    try:
        return pkgutil.resolve_name(f"{loaded.__name__}:{attribute}")
    except (AttributeError, ValueError):
        hint = suggestion(attribute, [*dir(loaded), *gymnasium.registry])
        raise UsageError(f"The module {module} has no {attribute!r}.{hint}") from None


def _call(factory: Any, options: dict[str, str]) -> Any:
    """Pass `render_mode` only to a factory that takes it; others may have fixed their own."""
    if options and not any(
        parameter.name == "render_mode" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in inspect.signature(factory).parameters.values()
    ):
        return factory()
    return factory(**options)


def _make_registered(name: str, options: dict[str, Any], given: str) -> gymnasium.Env[Any, Any]:
    if name not in gymnasium.registry:
        versions = [known for known in gymnasium.registry if re.sub(r"-v\d+$", "", known) == name]
        hint = suggestion(name, versions[-1:] or gymnasium.registry)
        raise UsageError(
            f"Unknown environment {name!r}.{hint} For one of your own, write module:callable."
        )
    spec = gymnasium.registry[name]
    if spec.additional_wrappers or not spec.max_episode_steps:
        return _FiveValues(gymnasium.make(name, disable_env_checker=True, **options), given)
    # TimeLimit unpacks five values, so it goes outside.
    env = gymnasium.make(name, max_episode_steps=-1, disable_env_checker=True, **options)
    return TimeLimit(_FiveValues(env, given), spec.max_episode_steps)
