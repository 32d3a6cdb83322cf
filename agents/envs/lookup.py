"""From the names of environments and wrappers to the things themselves."""

import difflib
import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from agents.errors import UsageError, missing_extra, suggestion, summary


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


def takes(function: Any, name: str) -> bool:
    """Whether a callable accepts that keyword."""
    parameters = inspect.signature(function).parameters.values()
    return any(each.name == name or each.kind is each.VAR_KEYWORD for each in parameters)


def unwanted(error: Exception) -> str | None:
    """The keyword that a TypeError is about."""
    found = re.search(r"(?:unexpected keyword|multiple values for) argument '(.*?)'", str(error))
    return found[1] if found else None


def misspelt(error: Exception, maker: Any, arguments: Mapping[str, Any]) -> str | None:
    """What to say if the error is about an argument that a callable or an id does not take."""
    name = unwanted(error)
    if not isinstance(error, TypeError):
        return None
    if name is None or name not in arguments:
        takes_none = "takes no arguments" in str(error) and arguments
        return f"has no argument {next(iter(arguments))!r}. It takes none." if takes_none else None
    known: list[str] = []
    with suppress(Exception):
        if isinstance(maker, str):
            maker = gymnasium.registry[maker].entry_point
            maker = load_env_creator(maker) if isinstance(maker, str) else maker
        parameters = inspect.signature(maker).parameters.values()
        known = [x.name for x in parameters if x.kind is not x.VAR_KEYWORD and x.name != "env"]
    hint = suggestion(name, known) or f" It takes: {', '.join(known) or 'none'}."
    return f"has no argument {name!r}.{hint}"
