"""Makes docs/config.md from the keys' own declarations: `python docs/config_page.py`."""

import dataclasses
from pathlib import Path
from typing import Any

import agents
from agents.algorithms import ALGORITHMS
from agents.config import AgentConfig, OnPolicyConfig
from agents.off_policy import OffPolicyConfig
from agents.on_policy import StochasticConfig

PAGE = Path(__file__).with_name("config.md")
# A shorter form of what error messages say.
_SHORTER = {
    "True or False": "bool",
    "a whole number": "int",
    "a number ": "float ",
    "a function ": "",
    " and <= 1,000,000": "",
    ", or a schedule": ", schedule",
    ", or None": ", None",
    ", or a dict of those by name": ", dict by name",
    ">= ": "≥",
    "<= ": "≤",
    "> 0": ">0",
}
_INTRODUCTION = """# Config keys

A config is a [dict](training.md#a-config-file), and every key but `environment` has a default.
Counts such as `epochs` go up to a million. `python docs/config_page.py` makes this page.
"""


def page() -> str:
    ppo, trpo, ddpg, td3, sac, dqn, lbpo, lagrangian, cpo = (
        agents.agent_class(name).Config for name in ALGORITHMS
    )
    sections = [
        ("All agents", "", AgentConfig, None),
        ("On-policy agents", "PPO, TRPO and the safe agents add:", OnPolicyConfig, AgentConfig),
        (
            "Stochastic policies",
            "PPO, TRPO, CPO and PPO-Lagrangian add:",
            StochasticConfig,
            OnPolicyConfig,
        ),
        ("PPO", "", ppo, StochasticConfig),
        ("TRPO", "", trpo, StochasticConfig),
        ("Agents with replay", "SAC, DQN, DDPG and TD3 add:", OffPolicyConfig, AgentConfig),
        ("SAC", "", sac, OffPolicyConfig),
        ("DQN", "", dqn, OffPolicyConfig),
        ("DDPG", "", ddpg, OffPolicyConfig),
        ("TD3", "It has DDPG's keys, and:", td3, ddpg),
        ("LBPO", "", lbpo, OnPolicyConfig),
        ("PPO-Lagrangian", "It has PPO's keys, and:", lagrangian, ppo),
        ("CPO", "It has TRPO's keys, and:", cpo, trpo),
    ]
    return "\n".join([_INTRODUCTION, *(_section(*section) for section in sections)])


def _section(title: str, lead: str, config: Any, base: Any) -> str:
    inherited = {field.name: _default(field) for field in dataclasses.fields(base)} if base else {}
    rows = ["| key | default | takes | |", "|---|---|---|---|"]
    for field in dataclasses.fields(config):
        is_new = field.name not in inherited or inherited[field.name] != _default(field)
        if is_new and field.name not in config.unused:
            rule = field.metadata["rule"]
            default = "" if field.name == "environment" else f"`{_default(field)!r}`"
            takes = rule.text
            for long, short in _SHORTER.items():
                takes = takes.replace(long, short)
            # A key that only has another default here is explained further up.
            explained = "" if field.name in inherited else rule.help
            rows.append(f"| `{field.name}` | {default} | {takes} | {explained} |")
    if unused := ", ".join(f"`{name}`" for name in config.unused):
        lead = f"It never reads these, and refuses them: {unused}. {lead}".strip()
    return "\n\n".join(filter(None, [f"## {title}", lead, "\n".join(rows)])) + "\n"


def _default(field: Any) -> Any:
    return (
        field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
