"""Where configs come from: presets, users' files and `--set`."""

import ast
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from agents.config.base import AgentConfig, canonical
from agents.errors import UsageError, suggestion, summary

# Found by path, because users have a `configs` of their own.
_PRESETS = Path(__file__).resolve().parents[2] / "configs"
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def presets(algorithm: str) -> dict[str, dict[str, Any]]:
    """The presets of an algorithm such as 'ppo', by name."""
    file = _PRESETS / f"{algorithm}.py"
    found = _dicts_in(file) if algorithm.isidentifier() and file.is_file() else {}
    return {name.removesuffix("_cfg"): cfg for name, cfg in found.items() if name.endswith("_cfg")}


def all_presets() -> list[dict[str, Any]]:
    return [cfg for file in _PRESETS.glob("*.py") for cfg in presets(file.stem).values()]


def load_config(source: str, algorithm: str = "") -> dict[str, Any]:
    """The dict that `NAME`, `FILE.py` or `FILE.py:name` stands for."""
    file, name = _split(source)
    if file is None:
        known = presets(algorithm)
        if name.removesuffix("_cfg") not in known:
            raise UsageError(
                f"Unknown preset {name!r}.{suggestion(name, known)} "
                f"The presets are: {', '.join(known) or 'none'}. A file of your own ends in .py."
            )
        return canonical(known[name.removesuffix("_cfg")])
    if not file.is_file():
        raise UsageError(f"The config file {file} does not exist. Check the path.")
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # for the modules beside it
    found = _dicts_in(file)
    candidates = [other for other in found if other == "cfg" or other.endswith("_cfg")]
    wanted = [name, f"{name}_cfg"] if name else ["cfg", *(candidates * (len(candidates) == 1))]
    for other in wanted:
        if other in found:
            return canonical(found[other])
    if not candidates:
        raise UsageError(f"{file} defines no config. Add a dict named {name or 'cfg'}.")
    raise UsageError(
        f"{file} has {', '.join(candidates)}{f' but no {name}' if name else ''}. "
        f"Choose one, as in --cfg {file.name}:{candidates[0]}"
    )


def file_of(source: str) -> Path | None:
    """None for a preset."""
    return _split(source)[0]


def absolute_source(source: str) -> str:
    """The same source, as it can be found from any working directory."""
    file, name = _split(source)
    return source if file is None else f"{file}:{name}".rstrip(":")


def parse_overrides(assignments: list[str]) -> dict[str, Any]:
    """The dict that a list of `key=value` stands for."""
    overrides = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals and text):
            raise UsageError(f"--set takes key=value, such as gamma=0.9, not {assignment!r}.")
        value = parse_value(text)
        # A folder named 2026 or 1e3 is not a number.
        is_text = (rule := AgentConfig.rules().get(name)) and rule.kind.is_text
        overrides[name] = text if is_text and not isinstance(value, str | None) else value
    return canonical(overrides)


def parse_value(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text


def _split(source: str) -> tuple[Path | None, str]:
    if source.endswith(".py"):
        return Path(source).expanduser().resolve(), ""
    file, _, name = source.rpartition(":")
    return (Path(file).expanduser().resolve(), name) if file.endswith(".py") else (None, source)


def _dicts_in(file: Path) -> dict[str, dict[str, Any]]:
    try:
        names = runpy.run_path(str(file), run_name=file.stem)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}," for frame in frames if frame.filename == str(file)]
        raise UsageError(
            f"The config file {file}{lines[-1] if lines else ''} failed: {summary(error)}"
        ) from None
    return {name: value for name, value in names.items() if isinstance(value, dict)}
