"""Makes docs/agents.md by building each agent for each case: `python docs/agents_page.py`."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import agents
from agents.acting.heads import Gaussian
from agents.algorithms import ALGORITHMS
from agents.envs.tasks.twins import PointCircle
from agents.errors import UsageError

PAGE = Path(__file__).with_name("agents.md")
BOX = spaces.Box(-1, 1, (2,))
_TEXT = """# Which agent

Take the first row that is true of your task. `python -m agents.check` lists the agents that fit.

| your task | take |
|---|---|
| Even training must keep a [cost limit](safety.md). | [LBPO](lbpo.md) |
| The final policy must keep one. | [CPO](cpo.md), or [PPO-Lagrangian](ppo_lagrangian.md) |
| Only reaching a given goal is rewarded. | SAC or DQN, with [`hindsight`](replay.md#hindsight) |
| One observation does not show its state. | PPO, with [`memory`](masks_and_memory.md) |
| A step takes a millisecond or more, and actions are continuous. | [SAC](sac.md) |
| A step takes that long, and an action is one choice. | [DQN](dqn.md) |
| Anything else | [PPO](ppo.md) |

SAC and DQN [replay](replay.md) their steps, so they need far fewer than PPO, and spend more time on
each. [TRPO](trpo.md) is like PPO, with no actor learning rate to tune. [TD3](td3.md) and
[DDPG](ddpg.md) are like SAC, with a noise that you set yourself.

## What each one takes

{grid}

A "no" is refused before training, with the reason. Every agent can start from
[demonstrations](demonstrations.md), train on a [fitted simulator](logs.md),
resume, run in sweeps and on Ray, and export to all formats.

## What cannot be combined

Some keys depend on the kind of environment, for every agent:

{environments}

These pairs are refused too:

{pairs}

`python docs/agents_page.py` makes this page, by building an agent for each case.
"""


class Sketch(gymnasium.Env[Any, Any]):
    level = 0

    def __init__(self, seen: Any, taken: Any, info: dict[str, Any]) -> None:
        self.observation_space, self.action_space, self._info = seen, taken, info

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Any]:
        return self.observation_space.sample(), 0.0, False, False, self._info

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return 0.0


class PaidByInfo(Sketch):
    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return info["effort"]


class OwnCompiled(PointCircle):
    level = 0


class OwnHead(Gaussian):
    pass


def _on(seen: Any = BOX, taken: Any = BOX, cost: bool = True) -> dict[str, Any]:
    return {"environment": lambda: Sketch(seen, taken, {"cost": 0.0} if cost else {})}


def _game(**arguments: Any) -> dict[str, Any]:
    kwargs = {"N": 2, "max_cycles": 2} | arguments
    return {"environment": "mpe2.simple_spread_v4:parallel_env", "env_kwargs": kwargs}


def _features(taken: Any) -> dict[str, dict[str, Any]]:
    """The rows that are not about actions, on actions that the agent takes."""
    plain, goals = _on(BOX, taken), spaces.Dict(achieved_goal=BOX, desired_goal=BOX)
    nest = spaces.Tuple([BOX, spaces.Discrete(3), spaces.Box(0, 255, (6, 6), np.uint8)])
    listed = spaces.Dict(jobs=spaces.Box(0, 1, (2, 3)))
    chosen = {"sets": {"jobs": None}, "choose_from": "jobs"}
    compiled = "agents/PointCircle-v0" if taken is BOX else "agents/CartPole-v1"
    return {
        "Observations: any space, images too": _on(nest, taken),
        "An environment without a cost": _on(BOX, taken, cost=False),
        "A compiled environment": {"environment": compiled},
        "A vector environment": {"environment": lambda: SyncVectorEnv([plain["environment"]] * 2)},
        "`frame_stack`": plain | {"frame_stack": 2},
        "`action_mask`": _on(taken=spaces.Discrete(2)) | {"action_mask": lambda *_: [1, 1]},
        "`memory`": plain | {"memory": "gru"},
        "`workers`": plain | {"workers": 2},
        "`cost_limit`": plain | {"cost_limit": 1},
        "Several costs": {
            "environment": lambda: Sketch(BOX, taken, {"cost": {"a": 0, "b": 0}}),
            "cost_limit": {"a": 1, "b": 1},
        },
        "`safe_start`": plain | {"safe_start": None},
        "`prioritized_replay`, `n_step`": plain | {"prioritized_replay": True, "n_step": 3},
        "`exploration_repeat`": plain | {"exploration_repeat": 4},
        "`critic_only`": _on(goals, taken) | {"critic_only": ["achieved_goal"]},
        "`max_action_change`, `action_change_penalty`": plain | {"max_action_change": 0.1},
        "[`sets`](sets.md)": _on(listed, taken) | {"sets": {"jobs": None}},
        "`choose_from`": _on(listed, spaces.Discrete(2)) | chosen,
        "[Several players](games.md)": _game(continuous_actions=taken is BOX),
        "`hindsight`": _on(goals, taken) | {"hindsight": True},
    }


_ACTIONS = {
    "Actions: a Box with finite bounds": _on(),
    "Actions: an unbounded Box": _on(taken=spaces.Box(-np.inf, np.inf, (2,))),
    "Actions: Discrete": _on(taken=spaces.Discrete(3)),
    "Actions: MultiDiscrete": _on(taken=spaces.MultiDiscrete([2, 3])),
    "Actions: MultiBinary": _on(taken=spaces.MultiBinary(2)),
    "Actions: a Dict or Tuple of bounded Boxes": _on(taken=spaces.Tuple([BOX, BOX])),
    "Actions: a Dict or Tuple of any of these": _on(taken=spaces.Tuple([BOX, spaces.Discrete(3)])),
}


def _vector(mode: AutoresetMode) -> Any:
    return lambda: SyncVectorEnv([_on()["environment"]] * 2, autoreset_mode=mode)


def _environment_rows() -> list[list[str]]:
    kinds = {
        "an id, class or function": _on()["environment"],
        "[an object](real_tasks.md#an-environment-that-is-already-built)": Sketch(BOX, BOX, {}),
        "[compiled](environment.md#a-compiled-environment)": OwnCompiled,
        "[vector](real_tasks.md#vector-environments)": _vector(AutoresetMode.NEXT_STEP),
        "vector that resets itself": _vector(AutoresetMode.SAME_STEP),
    }
    cases: dict[str, dict[str, Any]] = {
        "`workers`": {"workers": 2},
        "`num_envs` of your choice": {"num_envs": 4},
        "`eval_interval` without `eval_environment`": {"eval_interval": 1000},
        "`env_schedules`": {"env_schedules": {"level": lambda step: 1}},
        "`clip_eplength`": {"clip_eplength": 10},
        "`random_start_actions`": {"random_start_actions": 2},
    }
    return [["", *kinds]] + [
        [case, *(_builds(agents.PPOAgent, keys | {"environment": x}) for x in kinds.values())]
        for case, keys in cases.items()
    ]


def _refused_pairs() -> list[str]:
    goals = spaces.Dict(achieved_goal=BOX, desired_goal=BOX)
    by_info = {"environment": lambda: PaidByInfo(goals, BOX, {}), "hindsight": True}
    shown = {"demonstrations": lambda observation: np.zeros(2), "demonstration_steps": 100}
    cases = {
        "`render` and a vector environment": (
            agents.PPOAgent,
            {"environment": _vector(AutoresetMode.NEXT_STEP), "render": True},
        ),
        "`action_mask` and only continuous actions": (
            agents.PPOAgent,
            _on() | {"action_mask": True},
        ),
        "`encoder_model` and `dict_encoder_model`": (
            agents.PPOAgent,
            _on(goals) | {"encoder_model": print, "dict_encoder_model": print},
        ),
        "SAC's `critic_batch_norm`, and `critic_layer_norm` or your own critic or encoder": (
            agents.SACAgent,
            _on() | {"critic_batch_norm": True, "critic_layer_norm": True},
        ),
        "Any two of `demonstrations`, `safe_start` and `model_load_path_prefix`": (
            agents.LBPOAgent,
            _on() | shown | {"safe_start": shown["demonstrations"]},
        ),
        "`demonstrations`, and `hindsight` on a reward that reads `info`": (
            agents.SACAgent,
            by_info | shown,
        ),
        "`hindsight` and `action_change_penalty`": (
            agents.SACAgent,
            _on(goals) | {"hindsight": True, "action_change_penalty": 1},
        ),
        "`max_action_change` and `random_start_actions`": (
            agents.PPOAgent,
            _on() | {"max_action_change": 1, "random_start_actions": 2},
        ),
    }
    listed = _on(spaces.Dict(jobs=spaces.Box(0, 1, (2, 3)), fuel=BOX), spaces.Discrete(2))
    listed |= {"sets": {"jobs": None}, "choose_from": "jobs"}
    with_sets: dict[str, dict[str, Any]] = {
        "`sets` and `frame_stack`": {"frame_stack": 2},
        "`critic_only` and the key of a set": {"critic_only": ["jobs"]},
        "`choose_from` and `exploration_repeat`": {"exploration_repeat": 2},
    }
    cases |= {words: (agents.PPOAgent, listed | keys) for words, keys in with_sets.items()}
    alone = {"demonstrations": print, "hindsight": True, "env_schedules": {"level": lambda _: 1}}
    alone |= {"clip_eplength": 9, "random_start_actions": 2, "max_action_change": 1}
    alone |= {"action_change_penalty": 1, "render": True}
    game = _game(continuous_actions=True)
    refused = [
        f"`{k}`" for k, x in alone.items() if _builds(agents.SACAgent, game | {k: x}) == "no"
    ]
    pairs = [f"- {name}" for name, case in cases.items() if _builds(*case) == "no"]
    return [*pairs, f"- Several players, and any of {', '.join(refused)}"]


def page() -> str:
    kinds = [agents.agent_class(name) for name in ALGORITHMS]
    names = [kind.__name__.removesuffix("Agent").replace("Lag", "-Lag") for kind in kinds]
    rows = [["", *names]]
    rows += [[case, *(_builds(kind, cfg) for kind in kinds)] for case, cfg in _ACTIONS.items()]
    own = [_features(spaces.Discrete(2) if name == "dqn" else BOX) for name in ALGORITHMS]
    for case in own[0]:
        rows.append([case, *(_builds(kind, x[case]) for kind, x in zip(kinds, own, strict=True))])
    headed = [type(kind.__name__, (kind,), {"action_heads": (OwnHead,)}) for kind in kinds]
    title = "[An action head of your own](add_an_algorithm.md#a-new-action-head)"
    rows.append([title, *(_builds(kind, _on()) for kind in headed)])
    return _TEXT.format(
        grid=_table(rows),
        environments=_table(_environment_rows()),
        pairs="\n".join(_refused_pairs()),
    )


def _table(rows: list[list[str]]) -> str:
    rows = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _builds(kind: Any, cfg: dict[str, Any]) -> str:
    try:
        kind(cfg | {"hidden_sizes": (), "log_dir": None})
    except UsageError:
        return "no"
    return "yes"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
