"""From the names of environments and wrappers to the things themselves."""

import difflib
import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from agents.errors import UsageError, missing_extra, suggestion, summary


def is_game(env: Any) -> bool:
    package = sys.modules.get("pettingzoo")
    return package is not None and isinstance(env, package.AECEnv | package.ParallelEnv)


def search_working_directory() -> None:
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))


def resolve(name: str) -> Any:
    """The callable that 'module:callable' names. Anything else is an id, and is returned."""
    module, colon, attribute = name.rpartition(":")
    if not colon:
        return name
    search_working_directory()
    try:
        loaded = pkgutil.resolve_name(f"{module.removesuffix('.py')}:")
    except Exception as error:
        if module == "ale_py":
            raise missing_extra("atari", attribute) from None
        if isinstance(error, ImportError) and str(error.name).split(".")[0] in (
            "pettingzoo",
            "mpe2",
        ):
            raise missing_extra("pettingzoo", name) from None
        raise UsageError(
            f"The module of {name} cannot be imported ({summary(error)}). Install its package, or "
            "run from the folder that holds it. The form is module:callable or package:Id-v0."
        ) from None
    if attribute in gymnasium.registry and not hasattr(loaded, attribute):
        return attribute  # Gymnasium's own 'module:Id-v0'
    try:
        return pkgutil.resolve_name(f"{loaded.__name__}:{attribute}")
    except (AttributeError, ValueError):
        hint = suggestion(attribute, [*dir(loaded), *gymnasium.registry])
        raise UsageError(f"The module {module} has no {attribute!r}.{hint}") from None


def spec_of(name: str) -> Any:
    """The registered spec of an id."""
    if name.startswith("ALE/") and name not in gymnasium.registry:
        try:
            importlib.import_module("ale_py")
        except ImportError:
            raise missing_extra("atari", name) from None
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    ids = {known.lower(): known for known in gymnasium.registry}
    versions = [known for known in ids if re.sub(r"-v\d+$", "", known) == name.lower()]
    near = versions[-1:] or difflib.get_close_matches(name.lower(), ids, n=1, cutoff=0.75)
    hint = f" Did you mean {ids[near[0]]!r}?" if near else ""
    raise UsageError(
        f"Unknown environment {name!r}.{hint} If a package registers it, name that first: "
        f"package:{name}. For one of your own, write module:callable."
    )


def keywords_of(maker: Any) -> list[str] | None:
    """The keywords that a callable or an id takes, or None if it takes any."""
    own = []
    if isinstance(maker, str):
        own, maker = ["max_episode_steps", "disable_env_checker"], spec_of(maker).entry_point
        maker = load_env_creator(maker) if isinstance(maker, str) else maker
    try:
        parameters = inspect.signature(maker).parameters.values()
    except (TypeError, ValueError):  # compiled code has no signature
        return None
    if any(x.kind is x.VAR_KEYWORD for x in parameters):
        return None
    return [x.name for x in parameters if x.kind is not x.VAR_POSITIONAL] + own


def check_keywords(maker: Any, arguments: Mapping[str, Any], what: str) -> None:
    known = keywords_of(maker) if arguments else None
    for name in () if known is None else arguments.keys() - set(known):
        others = [x for x in known or () if x != "env"]
        hint = suggestion(name, others) or f" It takes: {', '.join(others) or 'none'}."
        raise UsageError(f"{what} has no argument {name!r}.{hint}")
