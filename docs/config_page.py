"""Makes docs/config.md from the keys' own declarations: `python docs/config_page.py`."""

import dataclasses
from pathlib import Path
from typing import Any

import agents
from agents.config import AgentConfig

PAGE = Path(__file__).with_name("config.md")
# title: (algorithm, the one whose keys it adds to)
_SECTIONS = {
    "PPO": ("ppo", None),
    "TRPO": ("trpo", None),
    "DDPG": ("ddpg", None),
    "TD3": ("td3", "ddpg"),
    "LBPO": ("lbpo", None),
    "PPO-Lagrangian": ("ppo_lagrangian", "ppo"),
}
_INTRODUCTION = """# Config keys

A config is a plain dict, and every key but `environment` has a default. An unknown key or an
impossible value is refused before training. [Training](training.md) shows how to give a config, and
what a schedule is. `python docs/config_page.py` makes this page from the source.
"""


def page() -> str:
    parts = [_INTRODUCTION, _section("All agents", "", AgentConfig, None)]
    for title, (algorithm, parent) in _SECTIONS.items():
        base = agents.agent_class(parent).Config if parent else AgentConfig
        whose = f"{parent.upper()}'s keys" if parent else "The keys of all agents"
        lead = f"{whose}, with these additions and other defaults.\n\n"
        config = agents.agent_class(algorithm).Config
        if unused := ", ".join(f"`{name}`" for name in config.unused):
            lead = f"{lead.strip()} These have no effect, and get a warning: {unused}.\n\n"
        parts.append(_section(title, lead, config, base))
    return "\n".join(parts)


def _section(title: str, lead: str, config: Any, base: Any) -> str:
    inherited = {field.name: field.default for field in dataclasses.fields(base)} if base else {}
    rows = ["| key | default | takes | |", "|---|---|---|---|"]
    for field in dataclasses.fields(config):
        is_new = field.name not in inherited or inherited[field.name] != field.default
        if is_new and field.name not in config.unused:
            rule = field.metadata["rule"]
            default = "" if field.default is dataclasses.MISSING else f"`{field.default!r}`"
            rows.append(f"| `{field.name}` | {default} | {rule.text} | {rule.help} |")
    return f"## {title}\n\n{lead}" + "\n".join(rows) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
