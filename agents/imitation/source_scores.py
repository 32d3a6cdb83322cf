"""The scores of the source, of its clone and of the trained policy, on the same episodes."""

from typing import Any

import numpy as np

from agents.acting.controller import Controller
from agents.acting.policy import Policy
from agents.collect.evaluation import EndlessEpisode, play_in_a_run
from agents.collect.transitions import Transitions
from agents.config import AgentConfig
from agents.envs.source import EnvSource
from agents.imitation.episodes import episode_rows

SCORES, SCORES_FILE = "demonstrations", "demonstrations.json"  # in a run's notes, and in its folder

Scores = dict[str, Any]


def mean_return(
    player: Policy | Controller, source: EnvSource, env: Any, config: AgentConfig, step: int = 0
) -> float | None:
    """On the episodes of every evaluation. None if they do not end."""
    try:
        return play_in_a_run(player, source, env, config, step).mean_return
    except EndlessEpisode:
        return None


def first_scores(
    teacher: Controller | Transitions, clone: Policy, source: EnvSource, config: AgentConfig
) -> Scores:
    with source.make() as env:
        scores: Scores = {"episodes": config.eval_episodes}
        scores["clone"] = mean_return(clone, source, env, config)
        if isinstance(teacher, Controller):
            return scores | {"source": mean_return(teacher, source, env, config)}
    returns = np.add.reduceat(teacher.reward, [rows.start for rows in episode_rows(teacher)])
    known = float(returns.mean()) if np.isfinite(returns).all() else None
    return scores | {"source": known, "recorded_episodes": len(returns)}


def in_words(scores: Scores) -> str:
    names = {"source": "the source", "clone": "the clone", "trained": "the trained policy"}
    lead = f"On the same {scores['episodes']} episodes"
    if "recorded_episodes" in scores:
        del names["source"]
        earned = "have no rewards" if scores["source"] is None else f"return {scores['source']:.4g}"
        lead = f"The source's {scores['recorded_episodes']} recorded episodes {earned}. "
        lead += f"On {scores['episodes']} other episodes"
    known = {name: scores[key] for key, name in names.items() if key in scores}
    each = (
        f"{name} plays on without end" if score is None else f"{name} scores {score:.4g}"
        for name, score in known.items()
    )
    return f"{lead}, {', '.join(each)}."
