"""The scores of the source, of its clone and of the trained policy, on the same episodes."""

from typing import Any

import numpy as np

from agents.acting.controller import Controller
from agents.acting.policy import Policy
from agents.collect.evaluation import play_in_a_run
from agents.collect.result import EndlessEpisode
from agents.collect.transitions import Transitions
from agents.config import AgentConfig
from agents.envs.source import EnvSource
from agents.imitation.episodes import episode_rows
from agents.imitation.limiting import Driven, limited_driver

SCORES, SCORES_FILE = "demonstrations", "demonstrations.json"  # in a run's notes, and in its folder

Scores = dict[str, Any]


def mean_return(
    player: Policy | Controller, source: EnvSource, env: Any, config: AgentConfig, step: int = 0
) -> float | None:
    """On the episodes of every evaluation. None if they do not end."""
    returns = _returns(player, source, env, config, step)
    return None if returns is None else float(returns.mean())


def _returns(player: Any, source: EnvSource, env: Any, config: AgentConfig, step: int = 0) -> Any:
    try:
        return play_in_a_run(player, source, env, config, step).returns
    except EndlessEpisode:
        return None


def first_scores(
    teacher: Controller | Transitions, clone: Policy, source: EnvSource, config: AgentConfig
) -> Scores:
    scores: Scores = {"episodes": config.eval_episodes}
    with source.make() as env:
        own = _returns(clone, source, env, config)
        if isinstance(teacher, Controller):
            driver = limited_driver(clone.description, None)
            shown = _returns(Driven(teacher, driver) if driver else teacher, source, env, config)
        else:
            shown = np.add.reduceat(teacher.reward, [rows.start for rows in episode_rows(teacher)])
            scores["recorded_episodes"] = len(shown)
            shown = shown if np.isfinite(shown).all() else None
    for name, returns in (("clone", own), ("source", shown)):
        scores[name] = None if returns is None else float(returns.mean())
    if own is not None and shown is not None and _is_far_under(own, shown):
        scores["is_far_under"] = True
    return scores


def _is_far_under(own: np.ndarray, shown: np.ndarray) -> bool:
    """Beyond the noise, and by much of the source's score or, if that has an offset, its spread."""
    gap, size, spread = shown.mean() - own.mean(), abs(shown.mean()), shown.std()
    error = np.hypot(*(x.std() / np.sqrt(len(x)) for x in (own, shown)))
    return bool(gap > 2 * error and (gap > size / 4 or gap > 3 * spread > size / 1000))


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
    said = f"{lead}, {', '.join(each)}."
    if not scores.get("is_far_under") or "trained" in scores:
        return said
    lack = "It may need more demonstration_steps."
    if "recorded_episodes" in scores:
        lack = "It may stray where nothing was recorded: record more, or give the controller."
    return (
        f"{said} The clone is far under its source. {lack} If the source remembers something, as "
        "a PID does, or sees more than the observation, try frame_stack or memory."
    )
