"""What a policy would earn on the plant, by the members that took no part in its training."""

import math
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from agents.acting.controller import Controller
from agents.acting.policy import Policy
from agents.envs.fitted.dynamics import Dynamics
from agents.envs.fitted.folder import About, read_simulator
from agents.fitted.playing import Played, as_operator, play_episodes

_EPISODES, _OF_A_CONTROLLER = 400, 30  # for each judge
_SPARE_CHOICES = 1000
_LEAST_VARIETY, _MOST_OUTSIDE = 0.03, 0.1
_JUDGES_SPREADS, _SHARE_OF_CHANGE = 2.5, 0.1


def unvaried(about: About) -> list[str]:
    """The actions that follow from the readings."""
    return [x for x, own in zip(about.acted, about.variety, strict=True) if own < _LEAST_VARIETY]


def any_action(space: Any) -> Any:
    """A log's bounds are not the plant's, so a controller may pass them."""
    if isinstance(space, spaces.Box):
        return spaces.Box(-np.inf, np.inf, space.shape)
    return spaces.Discrete(space.n + 2 * _SPARE_CHOICES, start=space.start - _SPARE_CHOICES)


def estimate(player: Any, folder: Path, seed: int = 0, cost_limit: Any = None) -> dict[str, Any]:
    """For a `Policy` or a function f(observation) -> action."""
    about, arrays = read_simulator(folder)
    judges = Dynamics(about, arrays, "judges")
    each = (_played(player, judges, member, seed) for member in range(judges.count))
    totals, outside, lengths = map(np.array, zip(*each, strict=True))
    share, size = float(outside.sum() / lengths.sum()), len(about.observed)
    count = min(totals.shape[1], len(arrays["starts"]))  # the log's starts are a sample too
    # Readings that no action controls, such as the weather, drift out of the log for anyone.
    strayed = share - min(_operators_share(judges, seed), _MOST_OUTSIDE)
    is_covered = strayed <= _MOST_OUTSIDE

    def figures(name: str, index: int) -> dict[str, Any]:
        (logged, _, bias), own = about.operator[name], totals[..., index]
        mean, noise = float(own.mean()), own.mean(axis=0).std() / math.sqrt(count)
        # Judges share their faults, so the further from the operator, the less their accord says.
        apart, change = (
            _JUDGES_SPREADS * own.mean(axis=1).std(ddof=1),
            _SHARE_OF_CHANGE * (mean - logged),
        )
        half = math.hypot(2 * noise, apart, bias, change)
        half += float(outside.mean() * (arrays["most"] - arrays["least"])[size + index]) / 2
        return {"mean": mean, "low": mean - half, "high": mean + half, "log": logged}

    found: dict[str, Any] = figures("return", 0) | {"outside_log": share, "verdict": "unknown"}
    error, can_tell = about.operator["return"][1], len(unvaried(about)) < len(about.acted)
    if can_tell and is_covered and found["low"] > found["log"] + error:
        found["verdict"] = "better"
    elif can_tell and found["high"] < found["log"] - error:
        found["verdict"] = "worse"
    else:
        found["advice"] = _what_would_help(about, strayed)
    if about.has_cost:
        cost = found["cost"] = figures("cost", 1)
        if isinstance(cost_limit, int | float):
            is_within = can_tell and is_covered and cost["high"] <= cost_limit
            verdict = "within" if is_within else "over" if cost["low"] > cost_limit else "unknown"
            cost |= {"limit": cost_limit, "verdict": verdict}
    return found


def estimate_lines(of: dict[str, Any]) -> list[str]:
    lines = [
        f"Estimate for the plant: {_interval(of)}, where the log's operator earns {of['log']:.4g}. "
        f"{of['outside_log']:.0%} of the steps lie outside the log.",
        f"Verdict: {of['verdict']}. {of.get('advice', '')}",
    ]
    if cost := of.get("cost"):
        lines.append(
            f"Cost on the plant: {_interval(cost)}, and the operator's is {cost['log']:.4g}."
        )
    if cost and "limit" in cost:
        lines[-1] += f" Against the limit of {cost['limit']:g}: {cost['verdict']}."
    return [textwrap.fill(line, 100, subsequent_indent="  ") for line in lines]


def _interval(of: dict[str, Any]) -> str:
    return f"{of['mean']:.4g} ({of['low']:.4g} to {of['high']:.4g})"


def _what_would_help(about: About, outside: float) -> str:
    if names := unvaried(about):
        return (
            f"In the log, {' and '.join(names)} follows from the readings, so it cannot show what "
            "another action would do. Log the plant with some random variety in that."
        )
    if outside > _MOST_OUTSIDE / 2:
        least = about.acted[int(np.argmin(about.variety))]
        return f"The policy goes where the log has no data. Log more variety, above all in {least}."
    return "It is too near the operator to tell. A longer log, or more variety in it, would help."


def _operators_share(judges: Dynamics, seed: int) -> float:
    """Of steps outside the log, when the judges play the operator."""
    rng, episodes = np.random.default_rng(seed), np.arange(_EPISODES)
    starts = rng.integers(len(judges.arrays["starts"]), size=_EPISODES)
    played = play_episodes(judges, as_operator(judges, rng), starts, episodes % judges.count, rng)
    return float(played.outside.sum() / played.lengths.sum())


def _played(player: Any, judges: Dynamics, member: int, seed: int) -> Played:
    """Every judge gets the same starts and the same noise."""
    rng, count = np.random.default_rng(seed), len(judges.arrays["starts"])
    starts = np.resize(rng.permutation(count), _EPISODES)
    if isinstance(player, Policy):

        def mover(states: np.ndarray, time: int) -> np.ndarray:
            return judges.move(player.predict(judges.observe(states), episode_start=time == 0))

        return play_episodes(judges, mover, starts, member, rng)
    controller = Controller(player, any_action(judges.about.action_space))

    def alone(states: np.ndarray, time: int) -> np.ndarray:
        if time == 0:
            controller.reset()
        return judges.move(np.array([controller(judges.observe(states)[0])]))

    each = (play_episodes(judges, alone, x, member, rng) for x in starts[:_OF_A_CONTROLLER, None])
    return Played(*map(np.concatenate, zip(*each, strict=True)))
