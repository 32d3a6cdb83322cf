"""Secrets in a config: arguments that are named like one, and passwords inside text."""

import math
import numbers
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import PurePath
from typing import Any

from agents.config.schedules import LinearSchedule

HIDDEN = "<secret>"

# These match a name in the form "_some_words".
_CERTAIN = (
    r"(pass(word|wd|phrase|code)|_pwd|secret|_credential"
    r"|_(api|access|auth|account|app|client|licen[cs]e|private|encryption|signing|ssh)_?key"
    r"|_(api|access|auth|bearer|refresh|session)_?token)s?"
)
_OF_ANY_VALUE = re.compile(rf"{_CERTAIN}$")
_NOT_OF_NUMBERS = re.compile(r"((?<!_pad|_eos|_bos|_unk)_token|_auth(orization)?|_cookies?|_pass)$")
_OF_TEXT = re.compile(rf"{_CERTAIN}_(?!(.*_)?(file|path|dir|name|env|var|type|mode|url)$)")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])[\w+/=.-]{20,}")

_IN_URL = re.compile(r"(://[^\s/:@]*:)(?!\d+[/?#])\S+(?=@)")
_IN_TEXT = re.compile(  # a name, and a value that is quoted or ends at a separator
    r"""(?<![\w-])([\w-]+)(?:["']?=|["']:|: ) *(["']?)"""
    r"""(?=((?<=")[^"]+|(?<=')[^']+|(?:Bearer |Basic )?[^\s&;,"']+))"""
)


def is_secret(name: Any, value: Any) -> bool:
    """Whether an argument of that name and value is one. `max_tokens=5` or `obs_key="x"` is not."""
    if not isinstance(name, str) or isinstance(value, bool | None | LinearSchedule):
        return False
    words = _words(name)
    if isinstance(value, str):
        if value in ("", "sum", "mean"):  # `info_aggregates` may count tokens
            return False
        if _OF_TEXT.search(words) or (words.endswith("_key") and _RANDOM.fullmatch(value)):
            return True
    is_number = isinstance(value, numbers.Number)
    return bool(_OF_ANY_VALUE.search(words) or (not is_number and _NOT_OF_NUMBERS.search(words)))


def without_secrets(value: Any, depth: float = math.inf) -> Any:
    """The value with `HIDDEN` in the place of each secret, to that depth of dicts and lists."""
    if type(value) is str:
        return _in_text(value)
    if isinstance(value, PurePath):
        return type(value)(_in_text(str(value)))
    if isinstance(value, Mapping) and depth:
        hidden = {
            name: HIDDEN if is_secret(name, item) else without_secrets(item, depth - 1)
            for name, item in value.items()
        }
        return hidden if type(value) is dict or HIDDEN in repr(hidden) else value
    if type(value) in (list, tuple) and depth:
        items = map(_item, [None, *value], value)
        return type(value)(without_secrets(item, depth - 1) for item in items)
    return value


def _item(before: Any, item: Any) -> Any:
    """A list may be a command line, or hold pairs such as headers."""
    if isinstance(before, str) and re.fullmatch(r"--[\w-]+", before) and is_secret(before, item):
        return HIDDEN
    is_pair = type(item) in (list, tuple) and len(item) == 2 and isinstance(item[1], str | bytes)
    return type(item)([item[0], HIDDEN]) if is_pair and is_secret(*item) else item


def _in_text(text: str) -> str:
    """A URL's password, and the value in a query, a header or a connection string."""
    text = _IN_URL.sub(rf"\1{HIDDEN}", text)
    for found in reversed(list(_IN_TEXT.finditer(text))):
        if is_secret(found[1], found[3]):
            text = text[: found.end()] + HIDDEN + text[found.end(3) :]
    return text


@lru_cache(4096)
def _words(name: str) -> str:
    """'X-Api-Key', 'xApiKey' and 'X_API_KEY2' all give '_x_api_key'."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return "".join(f"_{word.lower()}" for word in words)
