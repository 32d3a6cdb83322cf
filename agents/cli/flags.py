"""The flags that several commands share."""

import argparse
import ast
import math
import re
from collections.abc import Callable
from typing import Any

from agents.config.sources import parse_value

_MOST_SEEDS = 10_000


def at_least(lowest: int, most: float = math.inf) -> Callable[[str], int]:
    """An argparse type."""

    def whole_number(text: str) -> int:
        if int(text) < lowest:
            raise argparse.ArgumentTypeError(f"must be {lowest} or more, not {text}")
        if int(text) > most:
            raise argparse.ArgumentTypeError(f"must be {most:,} or less, not {text}")
        return int(text)

    return whole_number


def add_placement_flags(parser: argparse.ArgumentParser, on_ray: str) -> None:
    parser.add_argument(
        "--jobs", type=at_least(1), metavar="N", help="runs at once (default: as the cores allow)"
    )
    parser.add_argument(
        "--ray",
        nargs="?",
        const="local",
        metavar="ADDRESS",
        help=f"{on_ray} on Ray; with no address, on a local instance",
    )


def add_environment_flags(parser: argparse.ArgumentParser, on_env: str | None) -> None:
    if on_env:
        parser.add_argument("--env", metavar="ID|module:callable", help=on_env)
    parser.add_argument(
        "--env-arg",
        metavar="key=value",
        type=_argument,
        action="append",
        default=[],
        help="an argument of the environment, laid over any others; 'none' drops those",
    )
    parser.add_argument(
        "--wrapper",
        metavar="module:callable",
        type=_wrapper,
        action="append",
        default=[],
        help="innermost first, in place of any others; also 'module:callable(key=value)' or 'none'",
    )
    parser.add_argument(
        "--action-mask",
        nargs="?",
        const=True,
        type=parse_value,
        metavar="KEY|module:callable",
        help="obey the environment's mask, or the one that is named",
    )


def environment_keys(arguments: argparse.Namespace) -> dict[str, Any]:
    """The config keys that those flags set."""
    keys: dict[str, Any] = {"environment": arguments.env} if getattr(arguments, "env", None) else {}
    for each in arguments.env_arg:
        keys |= each
    if arguments.action_mask is not None:
        keys["action_mask"] = arguments.action_mask
    if arguments.wrapper:
        keys["env_wrappers"] = [each for each in arguments.wrapper if each]
    return keys


def _argument(text: str) -> dict[str, Any]:
    if text.strip().lower() == "none":
        return {"env_kwargs": {}}
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"takes key=value, such as size=8, not {text!r}")
    return {f"env_kwargs.{name}": parse_value(value)}


def _wrapper(text: str) -> Any:
    name, bracket, rest = (part.strip() for part in text.partition("("))
    if not bracket:
        return None if name.lower() == "none" else name
    try:
        call: Any = ast.parse(f"f({rest}", mode="eval").body
        if not isinstance(call.func, ast.Name) or call.args:
            raise ValueError
        return [name, {each.arg: parse_value(ast.unparse(each.value)) for each in call.keywords}]
    except (SyntaxError, ValueError, AttributeError):
        raise argparse.ArgumentTypeError(
            f"takes module:callable or 'module:callable(key=value, ...)', not {text!r}"
        ) from None


def seed_list(text: str) -> list[int]:
    """An argparse type for 0-4, 0,3,7 and mixtures of the two."""
    seeds: set[int] = set()
    for part in text.split(","):
        found = re.fullmatch(r"\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?", part)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not span or span[_MOST_SEEDS:]:
            raise argparse.ArgumentTypeError(
                f"takes a range such as 0-4 or a list such as 0,3,7, of at most {_MOST_SEEDS} "
                f"seeds, not {text!r}"
            )
        seeds.update(span)
    return sorted(seeds)
