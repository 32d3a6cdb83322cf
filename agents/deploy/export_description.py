"""The JSON beside an export: all that a program needs to feed it and to read its output."""

import json
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from gymnasium import spaces

from agents.acting.actions import ActionLayout
from agents.deploy.description import Description
from agents.deploy.formats import Graph
from agents.deploy.policy_model import shipped_carries
from agents.spaces.nested import choices, leaves

_SHARED = ("format_version", "algorithm", "environment", "step", "frame_stack", "needs_wrappers")
_SPACES = ("observation_space", "action_space")


def describe_export(format: str, graph: Graph, model: Description) -> str:
    saved, actions = model.to_json(), model.actions
    is_box = isinstance(actions.space, spaces.Box)
    shape = actions.space.shape if is_box else (actions.width,)
    inputs = [
        {"name": x.name, "key": path, "dtype": x.dtype.name, "shape": x.shape.as_list()}
        for x, path in zip_longest(graph.inputs, (leaf.path for leaf in model.observations.leaves))
    ]
    carried = {
        f"next_{name}": {"name": f"next_{name}", "dtype": "float32", "shape": [None, size]}
        for name, size in shipped_carries(model.policy).items()
    }
    document = {
        **{name: saved[name] for name in _SHARED},
        "env_kwargs": model.env_keys.get("env_kwargs", {}),
        "env_wrappers": model.env_keys.get("env_wrappers", []),
        "format": format,
        "inputs": inputs,
        "output": {"name": graph.output_name, "dtype": "float32", "shape": [None, *(shape or ())]},
        **carried,
        "actions": list(_readings_of(actions)),
        **{name: saved[name] for name in _SPACES},
    }
    return json.dumps(document, indent=2) + "\n"


def _readings_of(actions: ActionLayout) -> Iterator[dict[str, Any]]:
    """How each span of the flat output becomes a part of the action."""
    heads = iter(actions.heads)
    for path, leaf in leaves(actions.space, "action"):
        rules: list[dict[str, Any]]
        if isinstance(leaf, spaces.Box):
            rules = [{"rule": "value" if leaf.dtype.kind == "f" else "round"}]
        elif isinstance(leaf, spaces.MultiBinary):
            rules = [{"rule": "positive"}]
        else:
            rules = [{"rule": "argmax", "start": int(start)} for start in choices(leaf)[0]]
        for rule in rules:
            columns = next(heads).columns
            yield {"key": path, "columns": [columns.start, columns.stop], **rule}


def left_outside(model: Description) -> list[str]:
    """What a program must still do to an observation before it feeds the export."""
    notes = []
    if names := ", ".join(model.needs_wrappers):
        notes.append(f"These wrappers are not inside the export, so use it under them: {names}.")
    if (count := model.observations.frame_stack) > 1:
        notes.append(
            f"The export takes the latest {count} observations, oldest first, as [batch, {count}, "
            "...]. An episode starts with copies of its first."
        )
    return notes
