"""The findings, worst first. Each is one function, and docs/it_does_not_learn.md has a section."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agents.config.limits import column
from agents.diagnosis import history
from agents.diagnosis.case import CLEAR, Case, Level
from agents.diagnosis.suspects import suspects

RETURN, LENGTH, LOSS = "episode_return", "episode_length", "critic_losses/value_loss"


class Finding(NamedTuple):
    evidence: str
    advice: str
    keys: dict[str, Any]
    step: float | None = None  # where it shows, if not at the end


class Rule(NamedTuple):
    judge: Callable[[Case], Finding | None]
    columns: tuple[str, ...]  # that it needs. A picture marks it at the first.


RULES: dict[str, Rule] = {}


def findings(case: Case) -> dict[str, Finding]:
    found = {name: x.judge(case) for name, x in RULES.items() if case.has(*x.columns)}
    return {name: finding for name, finding in found.items() if finding}


def _rule(*columns: str) -> Callable[[Any], Any]:
    def add(judge: Any) -> Any:
        RULES[judge.__name__] = Rule(judge, columns)
        return judge

    return add


@_rule(LENGTH)
def ends_early(case: Case) -> Finding | None:
    start, end, score = case.start(LENGTH), case.late(LENGTH), case.late(RETURN).mean
    if not (start.is_above(end) and end.mean < 0.8 * start.mean and score < 0):
        return None
    shrank = f"Episodes shrank from {start.mean:.1f} steps to {end.mean:.1f}"
    charge, is_at_once = -case.start(RETURN).mean / start.mean, end.mean < 1.1
    # Where the end is the goal, its step is no worse than the others.
    if case.has("episode_last_reward") and case.late("episode_terminated").mean > 0.5:
        last, charge = case.late("episode_last_reward"), -_reward_of_going_on(case)
        if not (is_at_once or Level(-1.2 * charge).is_above(last)):
            return None
        shrank += f"; going on earns {-charge:.3g} a step, and the last step {last.mean:.3g}"
    elif not is_at_once:
        return None
    if charge <= 0:
        return None
    bonus = float(f"{case.config.get('step_bonus', 0) + 2 * charge:.2g}")
    advice = "Failing at once costs less than going on, so pay for each step or charge more for it."
    return Finding(f"{shrank}.", advice, {"step_bonus": bonus})


def _reward_of_going_on(case: Case) -> float:
    """The mean reward of the steps that did not terminate, before the policy had settled."""
    columns = case.run.columns
    ended = np.diff(columns["episodes"], prepend=0)
    ended[np.flatnonzero(ended)[0] + max(len(ended) // 10, 1) :] = 0
    terminated = ended * columns["episode_terminated"]
    earned = np.nansum(ended * columns[RETURN]) - np.nansum(
        terminated * columns["episode_last_reward"]
    )
    return float(earned / max(np.nansum(ended * columns[LENGTH] - terminated), 1))


@_rule(LOSS, LENGTH)
def values_diverge(case: Case) -> Finding | None:
    config, loss, first = case.config, case.median(LOSS, 0.9, 1), case.median(LOSS, 0, 0.05)
    is_normalized = config.get("normalize_rewards")
    # What a value can be, in the critic's unit. Normalised returns lie within about 5.
    per_step = np.abs(case.values(RETURN) / case.values(LENGTH)).max()
    horizon = min(1 / max(1 - config.get("gamma", 0.99), 1e-9), 2 * case.values(LENGTH).max() + 100)
    most = 5 if is_normalized else max(np.abs(case.values(RETURN)).max(), per_step * horizon)
    has_scale = case.has("mean_q") and (config.get("center_rewards") or not is_normalized)
    value = case.median("mean_q", 0.9, 1) if has_scale else 0
    if not (most and (abs(value) > 5 * most or loss > max(4 * most**2, 10 * first))):
        return None
    evidence = f"The critic's loss went from {first:.2g} to {loss:.2g}"
    evidence += f" and its mean value is {value:.3g}" if value else ""
    evidence += f", where rewards allow values of about {most:.2g} at most"
    if case.has("entropy_factor"):
        evidence += f", and α is {case.late('entropy_factor').mean:.2g}"
    advice, keys = suspects(case, "Its errors feed on themselves, so give it a shorter horizon.")
    shorter = {"gamma": round(max(1 - 4 * max(1 - config.get("gamma", 0.99), 0.0025), 0.9), 4)}
    return Finding(f"{evidence}.", advice, keys or shorter)


@_rule(RETURN)
def never_rewarded(case: Case) -> Finding | None:
    returns = case.values(RETURN)
    spread = max(np.ptp(returns), case.values("episode_return_std").max(initial=0))
    if spread > 1e-6 * abs(returns[0]) or _began_trained(case):
        return None
    repeat = case.config.get("exploration_repeat")
    count = case.run.columns["episodes"][-1]
    return Finding(
        f"All {count:,.0f} episodes returned {returns[0]:.4g}.",
        "No action has ever made a difference, so explore in longer moves, or reward steps on the "
        "way, or bring demonstrations.",
        {"exploration_repeat": 4 * max(repeat, 3)} if repeat and repeat < 30 else {},
    )


def _began_trained(case: Case) -> bool:
    return any(case.config.get(x) for x in ("model_load_path_prefix", "demonstrations"))


@_rule()
def over_limit(case: Case) -> Finding | None:
    costs = {name: case.level(name, 0.8, 1) for name in case.limits}
    over = [x for x, limit in case.limits.items() if costs[x].is_above(Level(1.05 * limit), 2)]
    if not over:
        return None
    config, advice = case.config, "It has not yet found a safe policy, if there is one, so go on."
    keys: dict[str, Any] = {"total_steps": 2 * config["total_steps"]}
    if config.get("multiplier_pid", True) is not True:
        advice, keys = "The price of cost moves too slowly.", {"multiplier_pid": True}
    elif config.get("margin_alpha", 1) < 0.02:
        advice, keys = "No margin makes up for its forecasts' errors.", {"margin_alpha": 0.05}
    elif (config.get("cost_margin", 2) or 0) < 2:
        advice, keys = "Its margin is narrower than its forecasts' errors.", {"cost_margin": 2.3}
    elif (found := suspects(case, advice))[1]:
        advice, keys = found
    return Finding(_costs_in_words(case, costs, over), advice, keys)


def _costs_in_words(case: Case, costs: dict[str, Level], names: list[str]) -> str:
    each = (
        f"{costs[x].mean:.3g} {x.partition('/')[2]}".strip() + f" against {case.limits[x]:g}"
        for x in names
    )
    return f"In the last fifth of the run, episodes cost {' and '.join(each)} allowed."


@_rule(RETURN)
def worse_than_start(case: Case) -> Finding | None:
    start, end = case.start(RETURN), case.late(RETURN)
    if not (case.is_one_task and start.is_above(end)) or case.is_over_a_limit(0):
        return None
    evidence = f"The return fell from the first policy's {start.mean:.4g} to {end.mean:.4g}."
    otherwise = (
        "Check that the reward says what you mean, and that the policy sees what it rests on."
    )
    return Finding(evidence, *suspects(case, otherwise))


@_rule(RETURN)
def collapsed(case: Case) -> Finding | None:
    start, end = case.start(RETURN), case.late(RETURN)
    kept = [x for x in case.stretches if not case.is_over_a_limit(x.step)]
    peak = max(kept, key=lambda x: x.mean - x.error, default=start)
    # The peak is the best of many, and so has to clear more noise.
    if not (case.is_one_task and peak.is_above(start) and peak.is_above(end, 4)):
        return None
    if peak.mean - end.mean < 0.4 * (peak.mean - start.mean):
        return None
    evidence = (
        f"The return rose from {start.mean:.4g} to {peak.mean:.4g} near step {peak.step:,.0f}, "
        f"and fell back to {end.mean:.4g}."
    )
    advice, keys = suspects(case, "Late updates undid the policy, so take smaller ones.")
    rates = (x for x in ("actor", "critic") if case.has(f"optimizer/{x}_lr"))
    lower = {
        f"adam_{x}_alpha": float(f"{case.values(f'optimizer/{x}_lr').mean() / 3:.1g}")
        for x in rates
    }
    lower = {"max_kl": 0.005} if "max_kl" in case.config else lower
    fallen = (x for x in case.stretches if x.step > peak.step and 2 * x.mean < peak.mean + end.mean)
    step = next(fallen, end).step
    return Finding(evidence, f"{advice} models/best has the peak.", keys or lower, step)


@_rule("actions_at_bound")
def actions_saturated(case: Case) -> Finding | None:
    """Many good policies go from one bound to the other, so that alone is no fault."""
    # Noise that is added after a tanh brings half of the actions back inside.
    full = 0.5 if case.has("noise_sigma") else 1.0
    first, share = case.level("actions_at_bound", 0, 0.05), case.late("actions_at_bound").mean
    sides = case.evidence.get("at_bounds", np.zeros((2, 1)))
    is_stuck = (np.abs(sides[0] - sides[1]) > 0.9 * full).all()
    is_noise = min(first.mean, share) > 0.7 and not _began_trained(case)
    is_failing = share > 0.8 * full and not _has_gained(case)
    if not (is_stuck or is_noise or is_failing):
        return None
    evidence = f"{share:.0%} of the latest actions lie at a bound"
    evidence += ", and always at the same one." if is_stuck else "."
    otherwise = "The best action may lie outside the Box, so check its bounds and its units."
    return Finding(evidence, *suspects(case, otherwise))


def _has_gained(case: Case) -> bool:
    """Either end of a run may have few episodes, and one outlier among them hides any gain."""
    first = case.evidence.get("first", ())
    starts = [case.start(RETURN), case.level(RETURN, 0, 0.1), case.level(RETURN, 0, 0.3)]
    starts += [Level(first[:, 0].max())] if len(first) >= 5 else []
    ends = (case.level(RETURN, 0.8, 1), case.level(RETURN, 0.5, 1))
    return any(end.is_above(start) for end in ends for start in starts)


@_rule(RETURN)
def no_progress(case: Case) -> Finding | None:
    if not case.is_one_task or _has_gained(case) or case.is_over_a_limit(0):
        return None
    if never_rewarded(case) or worse_than_start(case) or collapsed(case):
        return None
    start, end = case.start(RETURN), case.level(RETURN, 0.8, 1)
    noise = CLEAR * np.hypot(start.error, end.error)
    evidence = (
        f"The return went from the first policy's {start.mean:.4g} to {end.mean:.4g}, which "
        f"its noise of ±{noise:,.3g} does not tell apart."
    )
    otherwise = "Check that actions change the reward and that the policy sees what it rests on."
    if _began_trained(case):
        otherwise = "The policy that it began with may already be the best."
    advice, keys = suspects(case, otherwise)
    # Where episodes differ by more than policies do, only all of them together show a gain. One
    # so faint does not clear a key that is suspect.
    is_rising = end.mean > start.mean and case.trend(RETURN).is_above(Level(0))
    return None if is_rising and not keys else Finding(evidence, advice, keys)


@_rule(RETURN)
def hidden_state(case: Case) -> Finding | None:
    config, sample = case.config, case.evidence.get("sample")
    if config.get("memory") or not sample or not (found := history.hidden_state(sample)):
        return None
    evidence = (
        f"Earlier steps explain {found.with_history:.0%} of {found.target}, where the observation "
        f"and the action alone explain {found.without:.0%}."
    )
    advice = "The observation lacks a part of the state, so add that, or let the policy remember."
    keys = {"memory": "gru"} if "memory" in config else {}
    if found.is_recent:
        keys = {"frame_stack": config.get("frame_stack", 1) + history.RECENT}
    return Finding(evidence, advice, keys)


@_rule()
def limit_unused(case: Case) -> Finding | None:
    """A limit that the best policy does not reach is no fault, so something must hold it back."""
    costs = {name: case.level(name, 0.8, 1) for name in case.limits}
    if not costs or not all(Level(0.5 * case.limits[x]).is_above(costs[x], 2) for x in costs):
        return None

    def late(stem: str, cost: str) -> float:
        name = column(stem, cost.partition("/")[2])
        return case.median(name, 0.8, 1) if case.has(name) else np.nan

    config, length = case.config, case.late(LENGTH).mean
    for name, cost in costs.items():
        room, keys = case.limits[name] - cost.mean, dict[str, Any]()
        if late("multiplier", name) > 0.1:
            advice = "The price of cost is still high, so let it fall sooner."
            keys = {"multiplier_pid": True, "multiplier_init": 0.001}
        elif late("margin", name) > 0.5 * room:
            advice, keys = "Its margin has grown too wide.", {"margin_alpha": 0.02}
        elif config.get("beta", 0) > 0.005:
            advice, keys = "The barrier keeps it far from the limit.", {"beta": 1e-4}
        elif config.get("budget_scale") is None and 2 * length * late("budget", name) < room / 2:
            advice = "Its margin takes most of the room, since cost is measured so roughly."
            is_wide = (config.get("cost_margin") or 0) > 2.5
            keys = {"cost_margin": 2.3} if is_wide else {"rollout": 2 * config["rollout"]}
        if keys:
            return Finding(_costs_in_words(case, costs, list(costs)), advice, keys)
    return None


@_rule(RETURN)
def still_improving(case: Case) -> Finding | None:
    start, before, end = (
        case.start(RETURN),
        case.level(RETURN, 0.5, 0.7),
        case.level(RETURN, 0.8, 1),
    )
    if not (case.is_one_task and end.is_above(before) and _has_gained(case)):
        return None
    if end.mean - before.mean < 0.1 * (end.mean - start.mean) or ends_early(case):
        return None
    evidence = (
        f"The return still rose from {before.mean:.4g} to {end.mean:.4g} in the last third of "
        f"the steps, after a start at {start.mean:.4g}."
    )
    if not case.run.finished:
        return Finding(evidence, "Let it go on.", {})
    advice, keys = suspects(case, "It has not levelled off, so train for longer.")
    return Finding(evidence, advice, keys or {"total_steps": 3 * case.config["total_steps"]})
