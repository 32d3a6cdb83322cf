"""`python -m agents.check`: what training would make of an environment."""

import argparse
import re
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import check_env

from agents.acting.actions import ActionLayout
from agents.cli.flags import at_least
from agents.envs.checked import NO_COST
from agents.envs.observations import ObservationLayout
from agents.envs.source import EnvSource
from agents.errors import run_command, summary
from agents.experience.env_setup import EnvSetup
from agents.experience.random_play import RandomPlay, play_at_random

_SECONDS = 10
_SLOW_STEP = 2e-4  # from here on, stepping outweighs what workers cost
# Advice that is about our own wrappers, or about what the agents do by themselves.
_NOT_A_CONCERN = re.compile("unwrapped version|symmetric and normalized|infinity")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m agents.check",
        description="Play an environment at random, and report what training would meet.",
        allow_abbrev=False,
    )
    parser.add_argument("--env", required=True, metavar="ID|module:callable")
    parser.add_argument(
        "--steps",
        type=at_least(1),
        default=2000,
        metavar="N",
        help=f"steps to play, within about {_SECONDS} seconds (default: 2000)",
    )
    arguments = parser.parse_args(argv)
    return run_command(lambda: _report(EnvSource(arguments.env), arguments.steps))


def _report(source: EnvSource, steps: int) -> None:
    with source.make() as env:
        observations = ObservationLayout(env.observation_space, join_frames=True)
        actions = ActionLayout(env.action_space)
        is_compiled = source.compiled_form(env) is not None
        _say("Observations", str(observations.space))
        _say("Actions", str(actions.space))
        _say("Gymnasium", *_gymnasium_findings(env))
    setup = EnvSetup(source, observations, actions, seed=0, num_envs=1)
    found = play_at_random(setup, steps, _SECONDS)
    _say("Seeding", _seeding(found))
    _say("Scales", *_scales(found, observations))
    _say("Episodes", _episodes(found))
    _say("Cost", _cost(found))
    _say("Speed", _speed(found, is_compiled))
    _say("Agents", ", ".join(_fitting_agents(found, actions)))


def _say(topic: str, *findings: str) -> None:
    for finding in findings:
        print(textwrap.fill(finding, 100, initial_indent=f"{topic:14}", subsequent_indent=" " * 14))
        topic = ""


def _gymnasium_findings(env: gymnasium.Env[Any, Any]) -> list[str]:
    """Its checker is stricter than training, so nothing that it finds is fatal."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            check_env(env, skip_render_check=True, skip_close_check=True)
            verdict = "Its checker passes."
        except Exception as error:
            verdict = f"Its checker objects: {summary(error)}"
    notes = (re.sub(r"\x1b\[\d+m|WARN: ", "", str(warning.message)) for warning in caught)
    return [verdict, *dict.fromkeys(note for note in notes if not _NOT_A_CONCERN.search(note))]


def _seeding(found: RandomPlay) -> str:
    if found.repeats:
        return "Deterministic, so a seed fixes the run and a resume is exact."
    return (
        "Not deterministic, so a resume is not exact. Call super().reset(seed=seed), draw all "
        "randomness from self.np_random, and let reset() clear what an episode has changed."
    )


def _scales(found: RandomPlay, layout: ObservationLayout) -> list[str]:
    lines = [f"Rewards run from {found.reward.min():.4g} to {found.reward.max():.4g}."]
    if layout.images:
        lines.append(f"{len(layout.images)} image(s) go through a CNN, scaled to [0, 1].")
    if not found.readings.size:
        return lines
    size, spread = np.abs(found.readings).max(), found.readings.std(axis=0)
    varies = np.ptp(found.readings, axis=0) > 0
    lines.append(
        f"Readings run from {found.readings.min():.4g} to {found.readings.max():.4g}, with "
        f"spreads from {spread.min():.2g} to {spread.max():.2g}."
    )
    if not varies.all():
        lines.append(f"{(~varies).sum()} of {len(varies)} readings never changed.")
    if size > 100 or (spread[varies] < 1e-2).any():
        lines.append("With DDPG or TD3, set normalize_observations=True. The others do by default.")
    return lines


def _episodes(found: RandomPlay) -> str:
    ends = np.flatnonzero(found.ended)
    if not len(ends):
        return f"None ended in {len(found.ended):,} steps. If none ever does, set clip_eplength."
    played = ends[-1] + 1
    return (
        f"{len(ends)} ended. At random they last {played / len(ends):.1f} steps, and return "
        f"{found.reward[:played].sum() / len(ends):.4g}."
    )


def _cost(found: RandomPlay) -> str:
    missing = np.isnan(found.cost)
    if missing.all():
        return f"None is reported as one number; only the safe agents need one. {NO_COST}"
    if missing.any():
        return f"Missing on {missing.mean():.0%} of steps. {NO_COST}"
    episodes = max(found.ended.sum(), 1)
    return (
        f"Above zero on {(found.cost > 0).mean():.1%} of steps, and about "
        f"{found.cost.sum() / episodes:.4g} an episode at random."
    )


def _speed(found: RandomPlay, is_compiled: bool) -> str:
    if is_compiled:
        return "It is compiled, so training steps it inside XLA."
    each = found.seconds / len(found.reward)
    advice = "--workers will help." if each > _SLOW_STEP else "Workers would add little."
    return f"{1 / each:,.0f} steps a second in one process. {advice}"


def _fitting_agents(found: RandomPlay, actions: ActionLayout) -> list[str]:
    has_cost, is_box = not np.isnan(found.cost).any(), actions.is_continuous and actions.is_bounded
    fits = {"ppo": True, "trpo": True, "ddpg": is_box, "td3": is_box}
    fits |= {"ppo_lagrangian": has_cost, "lbpo": has_cost and is_box}
    return [name for name, fit in fits.items() if fit]


if __name__ == "__main__":
    raise SystemExit(main())
