"""Makes docs/config.md from the keys' own declarations: `python docs/config_page.py`."""

import dataclasses
from pathlib import Path
from typing import Any

import agents
from agents.algorithms import ALGORITHMS
from agents.config import AgentConfig, LinearSchedule, OnPolicyConfig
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
    " and ≤": ", ≤",
    "' or '": "', '",
}
# The keys of all agents are many. Each of these starts a group.
_GROUPS = {
    "environment": "The environment",
    "seed": "The run",
    "actor_model": "Networks",
    "learning_rate": "Optimisers",
    "normalize_observations": "Normalisation",
    "scale_actions": "Actions and episodes",
    "eval_interval": "Evaluation",
    "model_save_interval": "Saving, starting and logging",
}
_HEADER = ["| key | default | takes | |", "|---|---|---|---|"]
_INTRODUCTION = """# Config keys

```sh
python -m agents.ppo --env CartPole-v1 --set total_steps=2e4 --set gamma=0.98
```

A config is a [dict](training.md#a-config-file), and every key but `environment` has a default.
Where an agent [works one out](defaults.md) from the task, that replaces the default in the tables.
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
    inherited = {field.name: field for field in dataclasses.fields(base)} if base else {}
    rows, other_defaults = list(_HEADER) if base else [], []
    for field in dataclasses.fields(config):
        name, rule, before = field.name, field.metadata["rule"], inherited.get(field.name)
        if not base and name in _GROUPS:
            rows += ["", f"### {_GROUPS[name]}", "", *_HEADER]
        if name in config.unused:
            continue
        if before is None or before.metadata["rule"].help != rule.help:
            takes = rule.text
            for long, short in _SHORTER.items():
                takes = takes.replace(long, short)
            default = "" if name == "environment" else f"`{_default(field)}`"
            rows.append(f"| `{name}` | {default} | {takes} | {rule.help} |")
        elif _default(before) != _default(field):
            other_defaults.append(f"`{name}={_default(field)}`")
    unused = ", ".join(f"`{name}`" for name in config.unused)
    by_task = ", ".join(f"`{name}`" for name in config.rules_by_task())
    is_new = config.rules_by_task().keys() != (base or config).rules_by_task().keys()
    paragraphs = [
        f"## {title}",
        lead,
        "\n".join(rows).strip(),
        other_defaults and f"Other defaults: {', '.join(other_defaults)}.",
        is_new and (f"From the task: {by_task}." if by_task else "None follows from the task."),
        unused and f"Never read, and so refused: {unused}.",
    ]
    return "\n\n".join(str(text) for text in paragraphs if text) + "\n"


def _default(field: Any) -> str:
    is_plain = field.default_factory is dataclasses.MISSING
    value = field.default if is_plain else field.default_factory()
    if isinstance(value, LinearSchedule):
        steps = f", {value.steps}" if value.steps else ""
        return f"LinearSchedule({value.initial}, {value.final}{steps})"
    return repr(value)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
