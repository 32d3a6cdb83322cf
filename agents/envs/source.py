"""The description of an environment, from which every copy is made."""

import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import gymnasium
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import HumanRendering, OrderEnforcing, TimeLimit

from agents.config.environment import Wrapping, is_fitted, is_object, wrapping
from agents.config.fingerprints import name_of
from agents.config.secrets import without_secrets
from agents.envs.batch import EnvBatch
from agents.envs.checked import FAULTS, FiveValues
from agents.envs.compiled import CompiledEnv
from agents.envs.copies import Copies, Copy
from agents.envs.fitted.folder import folder_of
from agents.envs.fitted.simulator import FittedEnv
from agents.envs.lookup import check_keywords, is_game, keywords_of, resolve, spec_of
from agents.envs.normalize_wrapper import NormalizeWrapper
from agents.envs.ownership import ONE_COPY, claimed, is_open
from agents.envs.rendering import HOW_TO_RENDER, check_draws, check_window_can_open
from agents.envs.table import Table
from agents.envs.tasks import COMPILED_TWINS
from agents.envs.vector import VectorBatch
from agents.envs.vector_kinds import prepare
from agents.envs.wrapping import imported, wrap, wrapper_name
from agents.errors import Terminated, UsageError, missing_extra, summary
from agents.spaces.actions import FlatActions
from agents.spaces.observations import UNREAD, ObservationLayout
from agents.spaces.task import Task


@dataclass(frozen=True)
class EnvSource:
    """Makes copies of an environment. It can be sent to a worker."""

    environment: Any
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    wrappers: tuple[Wrapping, ...] = ()
    info_aggregates: Mapping[str, str] = field(default_factory=dict)
    action_mask: Any = False
    inherited: tuple[str, ...] = ()  # another environment's arguments, which this one may not take
    players: tuple[str, ...] | None = None  # of a game
    opponents: Any = "random"  # as the key has them, or loaded

    @classmethod
    def of(cls, keys: Mapping[str, Any], evaluation: bool = False) -> Self:
        """From config keys: the environment of training, or that of evaluation."""
        wrappers = tuple(map(wrapping, keys.get("env_wrappers", ())))
        kwargs, aggregates = keys.get("env_kwargs", {}), keys.get("info_aggregates", {})
        mask, inherited = keys.get("action_mask", False), keys.get("inherited", ())
        source = cls(keys["environment"], kwargs, wrappers, aggregates, mask, inherited)
        source = replace(
            source, players=keys.get("players"), opponents=keys.get("opponents", "random")
        )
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
    def is_object(self) -> bool:
        """Whether there is just one, which the user has built."""
        return is_object(self.environment)

    @contextmanager
    def make(self, render_mode: str | None = None) -> Iterator[Any]:
        """A new Gymnasium environment or `EnvBatch`. The user's own object is theirs to close."""
        with ExitStack() as stack:
            try:
                env = self._create(stack, render_mode)
            except (UsageError, Terminated):
                raise
            except FAULTS as error:
                raise self._cannot_be_made(error) from error
            yield env

    def as_batch(self, env: Any, task: Task) -> EnvBatch:
        """What `make` gave, ready for its first reset."""
        if isinstance(env, Table):
            raise UsageError(f"{self.name} has several players, and only one can be recorded.")
        if not isinstance(env, EnvBatch):
            return Copies([Copy(env, task, self.action_mask)])
        env.task = task
        return env

    @contextmanager
    def make_for_video(self) -> Iterator[Any]:
        """One whose `render` has been seen to give an image."""
        if "rgb_array" not in self._render_modes():
            raise UsageError(f"{self.name} cannot render. {HOW_TO_RENDER}")
        with self.make("rgb_array") as env:
            if isinstance(env, Table):
                check_draws(env, lambda: env.begin(0), env, self.name)
            else:
                batch = self.as_batch(env, self.controller_task(env))
                check_draws(batch, lambda: batch.reset(range(batch.num_envs)), env, self.name)
            yield env

    @contextmanager
    def make_in_window(self) -> Iterator[Any]:
        """One that shows each step on the screen."""
        check_window_can_open()
        if "human" in self._render_modes():
            with self.make("human") as env:
                if env.render_mode == "human":  # or its maker has fixed another mode
                    yield env
                    return
        with self.make_for_video() as env:
            try:
                shown = HumanRendering(FiveValues(env))
            except (AssertionError, ValueError) as error:
                raise UsageError(f"{self.name} cannot be shown in a window: {error}.") from None
            with closing(shown):
                yield shown

    def controller_task(self, env: Any) -> Task:
        """For a player that reads raw observations, and acts in the environment's own units."""
        actions = FlatActions(env.action_space, scale_actions=False)
        return Task(ObservationLayout(UNREAD), actions, bool(self.action_mask))

    def compiled_form(self, made: Any) -> CompiledEnv | None:
        """The TensorFlow form of an environment that `make` gave, if it has one."""
        if self.wrappers or not isinstance(self.action_mask, bool):
            return None
        if isinstance(self.environment, str) and self.environment in COMPILED_TWINS:
            return None if self.kwargs else pkgutil.resolve_name(COMPILED_TWINS[self.environment])()
        if isinstance(made, FittedEnv):
            return pkgutil.resolve_name("agents.envs.fitted.twin:FittedTwin")(made)
        is_view = type(made.unwrapped).__module__ == "agents.envs.compiled_view"
        return made.unwrapped.compiled if is_view and not self.is_object else None

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker has not run the code that registered the id.
        spec = isinstance(self.environment, str) and gymnasium.registry.get(self.environment)
        return _received, (spec, *vars(self).values())

    def _render_modes(self) -> list[str]:
        with self.make() as env:
            return list(env.metadata.get("render_modes", []))

    def _create(self, stack: ExitStack, render_mode: str | None) -> Any:
        for wrapper, _ in self.wrappers:
            imported(wrapper)  # its package may be what registers the id
        env: Any = self._bare(render_mode)
        if isinstance(compiled := env, CompiledEnv):
            from agents.envs.compiled_view import CompiledView

            env = CompiledView(compiled)
            env = TimeLimit(env, compiled.max_episode_steps) if compiled.max_episode_steps else env
        if not (isinstance(env, gymnasium.Env | VectorEnv | EnvBatch) or is_game(env)):
            raise UsageError(
                f"{self.name} gave a {type(env).__name__}. It must return a gymnasium.Env, a "
                "gymnasium.vector.VectorEnv, a PettingZoo game, or a CompiledEnv or EnvBatch of "
                "agents.envs."
            )
        stack.enter_context(claimed(env, self.name))
        if not self.is_object:
            stack.callback(lambda: env.close())  # the outermost by then
        for entry in self.wrappers:
            # Theirs unpack five values. The user's own may want the bare environment.
            is_theirs = wrapper_name(imported(entry[0])).startswith("gymnasium.")
            if is_theirs and isinstance(env, gymnasium.Env):
                env = FiveValues(env)
            env = wrap(env, entry)
        # Agents normalise by themselves, so that the statistics are saved inside the policy.
        env = env.env if isinstance(env, NormalizeWrapper) else env
        if isinstance(env, VectorEnv):
            prepare(env, self.kwargs)
            env = VectorBatch(env, self.action_mask)
        return Table(env, self.players, self.action_mask) if is_game(env) else env

    def _bare(self, render_mode: str | None) -> Any:
        if is_fitted(self.environment):
            check_keywords(lambda: None, self.kwargs, f"The environment {self.name}")
            return FittedEnv(folder_of(self.environment))
        maker = resolve(self.environment) if isinstance(self.environment, str) else self.environment
        if self.is_object or isinstance(maker, CompiledEnv):
            if self.kwargs:
                raise UsageError(
                    f"{self.name} is already built, so it cannot take {', '.join(self.kwargs)}. "
                    "Pass its id, its class or a function that makes it."
                )
            return maker
        known = keywords_of(maker) if self.inherited or render_mode else None
        untaken = set() if known is None else set(self.inherited) - set(known)
        kwargs = {name: x for name, x in self.kwargs.items() if name not in untaken}
        check_keywords(maker, kwargs, f"The environment {self.name}")
        if render_mode and (known is None or "render_mode" in known):  # or it has fixed its own
            kwargs["render_mode"] = render_mode
        return _make_registered(maker, kwargs) if isinstance(maker, str) else maker(**kwargs)

    def _cannot_be_made(self, error: BaseException) -> UsageError:
        if isinstance(error, gymnasium.error.DependencyNotInstalled):
            for extra in ("mujoco", "atari"):
                if extra in str(error).lower():
                    return missing_extra(extra, self.name)
        said = without_secrets(summary(error))
        if isinstance(error, ImportError | gymnasium.error.DependencyNotInstalled):
            return UsageError(f"{self.name} needs a package that is missing ({said}).")
        if is_open(self.name) and not self.kwargs:
            return UsageError(f"A second copy of {self.name} cannot be made ({said}). {ONE_COPY}")
        given = ", ".join(f"{k}={x!r:.40}" for k, x in without_secrets(dict(self.kwargs)).items())
        return UsageError(
            f"The environment {self.name} cannot be made with {given or 'no arguments'} "
            f"({said}). Give its arguments with --env-arg or env_kwargs."
            + (f" {ONE_COPY}" if is_open(self.name) else "")
        )


def _received(spec: Any, *fields: Any) -> EnvSource:
    if spec:
        gymnasium.registry.setdefault(spec.id, spec)
    return EnvSource(*fields)


def _make_registered(name: str, kwargs: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    spec, kwargs = spec_of(name), {"disable_env_checker": True, **kwargs}
    limit = kwargs.get("max_episode_steps") or spec.max_episode_steps
    if spec.additional_wrappers or not limit or limit < 0:
        return gymnasium.make(name, **kwargs)
    # TimeLimit unpacks five values, so it goes outside.
    kwargs["max_episode_steps"] = -1
    env = gymnasium.make(name, **kwargs)
    env = env.env if type(env) is OrderEnforcing else env  # it costs time, and we reset first
    return TimeLimit(FiveValues(env), limit)
