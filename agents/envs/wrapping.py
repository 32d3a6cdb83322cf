"""Applying `env_wrappers`, and reaching through them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import gymnasium
from gymnasium import wrappers
from gymnasium.vector import VectorEnv, VectorRewardWrapper, VectorWrapper

from agents.config.environment import Wrapping
from agents.config.fingerprints import name_of
from agents.config.secrets import without_secrets
from agents.envs.costs import CostWrapper
from agents.envs.lookup import check_keywords, is_game, resolve
from agents.envs.normalize_wrapper import NormalizeWrapper
from agents.errors import UsageError, suggestion, summary

# These leave observations and actions alone. Any other wrapper may not.
_TRANSPARENT = (
    *(gymnasium.RewardWrapper, VectorRewardWrapper, CostWrapper, NormalizeWrapper),
    *(wrappers.TimeLimit, wrappers.RecordEpisodeStatistics, wrappers.RecordVideo),
    *(wrappers.OrderEnforcing, wrappers.PassiveEnvChecker),
)


def wrapper_name(wrapper: Any) -> str:
    """Its 'module:callable', which leads back to it unless it is a lambda or an object."""
    if isinstance(wrapper, str):
        return wrapper
    return name_of(wrapper) + " object" * (not hasattr(wrapper, "__qualname__"))


def imported(wrapper: Any) -> Any:
    found = resolve(wrapper) if isinstance(wrapper, str) else wrapper
    if not callable(found):
        raise UsageError(
            f"The wrapper {wrapper!r} is not a callable. Write module:callable, such as "
            "gymnasium.wrappers:FlattenObservation."
        )
    return found


def wrap(env: Any, entry: Wrapping) -> Any:
    """The wrapped environment. If that fails, the inner one is left open."""
    (wrapper, arguments), name = entry, wrapper_name(entry[0])
    kind = VectorEnv if isinstance(env, VectorEnv) else gymnasium.Env
    fix = " A vector environment takes those of gymnasium.wrappers.vector." * (kind is VectorEnv)
    check_keywords(imported(wrapper), arguments, f"The wrapper {name}")
    try:
        wrapped = imported(wrapper)(env, **arguments)
    except (UsageError, gymnasium.error.DependencyNotInstalled):
        raise
    except Exception as error:
        raise UsageError(
            f"The wrapper {name} failed ({without_secrets(summary(error))}). It is called with "
            f"the environment and its own arguments.{fix}"
        ) from error
    if not (is_game(wrapped) if is_game(env) else isinstance(wrapped, kind)):
        raise UsageError(
            f"The wrapper {name} returned {type(wrapped).__name__}. It must return the wrapped "
            f"environment.{fix}"
        )
    return wrapped


def is_transparent(wrapper: Any) -> bool:
    """Whether a policy that was trained under the wrapper is known to run without it."""
    with suppress(TypeError):
        return issubclass(imported(wrapper), _TRANSPARENT)
    return False


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and then the environment."""
    yield env
    while isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield (env := env.env)


def owner(env: Any, name: str) -> Any:
    """The outermost layer that has the attribute."""
    for layer in layers(env):
        if hasattr(layer, name):
            return layer
    known = {each for layer in layers(env) for each in dir(layer) if each[0] != "_"}
    raise UsageError(
        f"Neither the environment nor any of its wrappers has {name!r}.{suggestion(name, known)}"
    )


def set_attributes(env: Any, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        try:
            setattr(owner(env, name), name, value)
        except Exception as error:
            cause = error if isinstance(error, UsageError) else summary(error)
            raise UsageError(f"env_schedules cannot set {name}: {cause}") from None


def call(env: Any, name: str, arguments: Any, keywords: Any) -> Any:
    """What the method of that name gives, or the value of the attribute."""
    if name == "set_wrapper_attr" and arguments and not keywords.get("force"):
        # Gymnasium's own would make up an attribute for a misspelt name.
        setattr(owner(env, arguments[0]), arguments[0], [*arguments, *keywords.values()][1])
        return True
    found = getattr(owner(env, name), name)
    if not callable(found) and (arguments or keywords):
        raise UsageError(
            f"{name} is not a method. To set it, call 'set_wrapper_attr', {name!r}, value."
        )
    return found(*arguments, **keywords) if callable(found) else found
