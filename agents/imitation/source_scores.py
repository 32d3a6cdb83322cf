"""The scores of the source, of its clone and of the trained policy, on the same episodes."""

from typing import Any

import numpy as np

from agents.acting.controller import Controller
from agents.acting.policy import Policy
from agents.collect.evaluation import play
from agents.config import AgentConfig
from agents.imitation.demonstrations import Demonstrations
from agents.system.seeding import Stream, derive_seed

SCORES, SCORES_FILE = "demonstrations", "demonstrations.json"  # in a run's notes, and in its folder

Scores = dict[str, Any]


def mean_return(player: Policy | Controller, env: Any, config: AgentConfig, step: int) -> float:
    """On the episodes of every evaluation."""
    cap = int(config.settings_at(step).get("clip_eplength", 0))
    seed = derive_seed(config.seed, Stream.EVALUATION)
    return play(player, env, config.eval_episodes, seed, cap).mean_return


def first_scores(
    source: Controller | Demonstrations, clone: Policy, env: Any, config: AgentConfig
) -> Scores:
    scores: Scores = {"episodes": config.eval_episodes, "clone": mean_return(clone, env, config, 0)}
    if isinstance(source, Controller):
        return scores | {"source": mean_return(source, env, config, 0)}
    returns = source.returns
    known = float(returns.mean()) if np.isfinite(returns).all() else None
    return scores | {"source": known, "recorded_episodes": len(returns)}


def in_words(scores: Scores) -> str:
    names = {"source": "the source", "clone": "the clone", "trained": "the trained policy"}
    lead = ""
    if "recorded_episodes" in scores:
        del names["source"]
        earned = "have no rewards" if scores["source"] is None else f"return {scores['source']:.4g}"
        lead = f"The source's {scores['recorded_episodes']} recorded episodes {earned}. "
    each = ", ".join(
        f"{name} scores {scores[key]:.4g}" for key, name in names.items() if key in scores
    )
    return f"{lead}On the same {scores['episodes']} episodes, {each}."
