"""Makes docs/agents.md by building each agent for each case: `python docs/agents_page.py`."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import agents
from agents.acting.heads import Gaussian
from agents.algorithms import ALGORITHMS
from agents.errors import UsageError

PAGE = Path(__file__).with_name("agents.md")
BOX = spaces.Box(-1, 1, (2,))
_TEXT = """# Which agent

Try [PPO](ppo.md) first. [TRPO](trpo.md) has no actor learning rate to tune. [DDPG](ddpg.md) and
[TD3](td3.md) need fewer steps and more time for each, so they suit slow environments.
[LBPO](lbpo.md) and [PPO-Lagrangian](ppo_lagrangian.md) learn under a [cost limit](safety.md).

{grid}

A "no" is refused before training, with the reason. Every agent resumes to the bit, runs with
`--seeds`, `--ray` and sweeps, and exports to all formats. A
[vector environment](real_tasks.md#vector-environments) takes no workers, and does not resume
exactly.

`python docs/agents_page.py` makes this page, by building each agent for each row.
"""


class Sketch(gymnasium.Env[Any, Any]):
    def __init__(self, seen: Any, taken: Any, info: dict[str, float]) -> None:
        self.observation_space, self.action_space, self._info = seen, taken, info

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Any]:
        return self.observation_space.sample(), 0.0, False, False, self._info


class OwnHead(Gaussian):
    pass


def _on(seen: Any = BOX, taken: Any = BOX, cost: bool = True) -> dict[str, Any]:
    return {"environment": lambda: Sketch(seen, taken, {"cost": 0.0} if cost else {})}


_IMAGE = spaces.Box(0, 255, (6, 6), np.uint8)
_CASES = {
    "Actions: a Box with finite bounds": _on(),
    "Actions: an unbounded Box": _on(taken=spaces.Box(-np.inf, np.inf, (2,))),
    "Actions: Discrete": _on(taken=spaces.Discrete(3)),
    "Actions: MultiDiscrete": _on(taken=spaces.MultiDiscrete([2, 3])),
    "Actions: MultiBinary": _on(taken=spaces.MultiBinary(2)),
    "Actions: a Dict or Tuple of bounded Boxes": _on(taken=spaces.Tuple([BOX, BOX])),
    "Actions: a Dict or Tuple of any of these": _on(taken=spaces.Tuple([BOX, spaces.Discrete(3)])),
    "Observations: Boxes, choices, images, nests": _on(
        spaces.Tuple([BOX, spaces.Discrete(3), _IMAGE])
    ),
    "An environment without a cost": _on(cost=False),
    "A compiled environment": {"environment": "agents/PointCircle-v0"},
    "A vector environment": {"environment": lambda: SyncVectorEnv([_on()["environment"]] * 2)},
    "`frame_stack`": _on() | {"frame_stack": 2},
    "`action_mask`": _on(taken=spaces.Discrete(2)) | {"action_mask": lambda *_: [1, 1]},
    "`memory`": _on() | {"memory": "gru"},
    "`workers`": _on() | {"workers": 2},
    "`cost_limit`": _on() | {"cost_limit": 1},
    "`safe_start`": _on() | {"safe_start": None},
    "`prioritized_replay`": _on() | {"prioritized_replay": True},
}


def page() -> str:
    kinds = [agents.agent_class(name) for name in ALGORITHMS]
    names = [kind.__name__.removesuffix("Agent").replace("Lag", "-Lag") for kind in kinds]
    rows = [["", *names], ["---"] * (1 + len(names))]
    rows += [[case, *(_builds(kind, cfg) for kind in kinds)] for case, cfg in _CASES.items()]
    headed = [type(kind.__name__, (kind,), {"action_heads": (OwnHead,)}) for kind in kinds]
    title = "[An action head of your own](add_an_algorithm.md#a-new-action-head)"
    rows.append([title, *(_builds(kind, _on()) for kind in headed)])
    return _TEXT.format(grid="\n".join(f"| {' | '.join(row)} |" for row in rows))


def _builds(kind: Any, cfg: dict[str, Any]) -> str:
    try:
        kind(cfg | {"hidden_sizes": (), "log_dir": None})
    except UsageError:
        return "no"
    return "yes"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
