"""`python -m agents.check`: what training would make of an environment."""

import argparse
import re
import textwrap
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import check_env

from agents.acting.actions import ActionLayout
from agents.cli.flags import add_environment_flags, at_least, environment_keys
from agents.collect.random_play import RandomPlay, play_at_random
from agents.collect.setup import EnvSetup
from agents.collect.transitions import Transitions
from agents.config.base import folded
from agents.config.limits import Names, names_of
from agents.config.sources import load_config
from agents.deploy.description import read_description
from agents.deploy.folder import find_model
from agents.deploy.rivals import check_opponents, with_opponents
from agents.diagnosis.foresight import warnings_of
from agents.diagnosis.lists import marked_lists, padded_lists
from agents.envs.checked import NO_COST, FiveValues, blaming
from agents.envs.copies import Copy
from agents.envs.goals import ACHIEVED, DESIRED, Goals
from agents.envs.resumable import Resets
from agents.envs.source import EnvSource
from agents.envs.table import Table
from agents.errors import UsageError, run_command, summary
from agents.games.match import Seating
from agents.runs.environment_keys import RULES
from agents.runs.recall import saved_environment
from agents.spaces.masks import key_of
from agents.spaces.observations import ObservationLayout
from agents.spaces.sets import sequences
from agents.spaces.task import Task
from agents.training.inspection import declared_sets, first_info

_SECONDS = 10
_FEW_OPTIONS, _ROOM = 3, 1000  # so few are no choice of item; a guess at max_items
_SLOW_STEP = 2e-4  # from here on, stepping outweighs what workers cost
# Advice that is about our own wrappers, or about what the agents do by themselves.
_NOT_A_CONCERN = re.compile("unwrapped version|symmetric and normalized|infinity")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m agents.check",
        description="Play an environment at random, and report what training would meet.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "path", nargs="?", type=Path, metavar="RUN", help="check the environment that it recorded"
    )
    add_environment_flags(parser, on_env="the environment")
    parser.add_argument("--cfg", metavar="NAME|FILE.py[:name]", help="check this config's")
    parser.add_argument(
        "--steps",
        type=at_least(1),
        default=2000,
        metavar="N",
        help=f"steps to play, within about {_SECONDS} seconds (default: 2000)",
    )
    arguments = parser.parse_args(argv)
    return run_command(lambda: _report(_keys(arguments), arguments.steps))


def _keys(arguments: argparse.Namespace) -> dict[str, Any]:
    cfg = load_config(arguments.cfg, "ppo") if arguments.cfg else {}
    named = environment_keys(arguments)
    if arguments.path:
        folder = find_model(arguments.path)
        model = read_description(folder)
        own = {
            k: model.config[k] for k in ("sets", "max_items", "choose_from") if model.config.get(k)
        }
        return (
            own
            | {"frame_stack": model.observations.frame_stack}
            | saved_environment(folder, cfg, named)
        )
    if "environment" not in cfg | named:
        raise UsageError("Say what to check: --env, --cfg or a run's folder.")
    return {k: RULES[k].check(k, v) for k, v in folded(cfg | named).items() if k in RULES}


def _report(keys: dict[str, Any], steps: int) -> None:
    source, offer = with_opponents(EnvSource.of(keys)), None
    with source.make() as env:
        if isinstance(env, Table):
            return _report_game(source, env, keys, steps)
        batch = source.as_batch(env, source.controller_task(env))
        if "action_mask" not in keys and batch.task.actions.mask_size:
            with suppress(Exception):  # random play reports a real fault, with its place
                batch.reset(range(batch.num_envs))
                offer = batch.offered_mask()
    source = replace(source, action_mask=True) if offer else source
    with source.make() as env:
        guessed = _guessed_sets(env, keys)
        space, sets = declared_sets(env, keys | guessed | {"mask_key": key_of(source.action_mask)})
        observations = ObservationLayout(space, True, keys.get("frame_stack", 1), sets=sets)
        actions, names = ActionLayout(env.action_space), Names()
        batch = source.as_batch(env, task := Task(observations, actions, bool(source.action_mask)))
        is_compiled, copies = source.compiled_form(env) is not None, batch.num_envs * (batch is env)
        _say("Observations", str(env.observation_space))
        _say("Actions", str(actions.space))
        if guessed:
            words = " and ".join(f"{name}={value!r}" for name, value in guessed.items())
            hint = f"It looks like a list of items. If their order means nothing, set {words}."
            _say("Sets", hint, "It is played so here, unless --cfg gives other keys.")
        if offer:
            _say("Mask", f"It offers one in {offer}. To obey it in training, set action_mask=True.")
        if goals := _goals(env, observations):
            _say("Goals", goals)
        if not copies:
            _say("Gymnasium", *_gymnasium_findings(_Obedient(Copy(env, task, source.action_mask))))
        with suppress(Exception):
            names = names_of(first_info(batch, source.name).get("cost"))
    task = replace(task, needs_cost=bool(names), cost_names=names)
    setup = EnvSetup(source, task, Resets(0), batch.num_envs, is_batch=bool(copies))
    found = play_at_random(setup, steps, _SECONDS)
    _say("Seeding", "A vector environment does not resume exactly." if copies else _seeding(found))
    _say("Scales", *_scales(found.steps, observations))
    for name in padded_lists(observations, found.steps.observation[0]):
        _say(
            "Sets",
            f"{name!r} looks like a padded list. Add a key that marks its real rows, and see sets.",
        )
    _say("Episodes", _episodes(found.steps))
    _say("Beware", *warnings_of(found.steps))
    _say("Info", ", ".join(found.info_names) or "No episode ends with a number in its info.")
    _say("Cost", *_costs(found.steps, names))
    _say("Speed", _speed(found, is_compiled, copies))
    fitting = _fitting_agents(found, actions)
    thrifty = (f"If steps are costly, start with {x}." for x in fitting if x in ("sac", "dqn"))
    _say("Agents", ", ".join(fitting), *thrifty)


def _report_game(source: EnvSource, table: Table, keys: dict[str, Any], steps: int) -> None:
    with blaming(lambda _: f"The game {source.name} failed in random play"):
        competes, has_mask = table.competes, source.action_mask or table.offers_mask
    check_opponents(table, source.opponents, takes_turns=competes)
    _say("Seats", f"{', '.join(table.seats)}. The policy plays {', '.join(table.players)}.")
    _say("Observations", str(table.observation_space))
    _say("Actions", str(table.action_space))
    how = "compete, so training is by self-play" if competes else "are trained as a team"
    _say("Players", *[f"They {how}."] * (len(table.players) > 1))
    _say("Mask", *["It offers one, which training obeys."] * bool(has_mask))
    _say("State", *["It offers one, which critics read."] * table.has_state)
    space, sets = declared_sets(table, keys | {"critic_only": (), "mask_key": key_of(has_mask)})
    layout, actions = ObservationLayout(space, True, sets=sets), ActionLayout(table.action_space)
    task, seating = Task(layout, actions, bool(has_mask)), Seating(len(table.players), False)
    setup = EnvSetup(source, task, Resets(0), seating.players, seating=seating)
    found = play_at_random(setup, steps, _SECONDS)
    _say("Seeding", _seeding(found))
    _say("Scales", *_scales(found.steps, layout))
    _say("Episodes", f"For {table.players[0]}: {_episodes(found.steps)}")
    _say(
        "Agents",
        ", ".join(
            _fitting_agents(replace(found, steps=found.steps._replace(cost=np.nan)), actions)
        ),
    )


def _guessed_sets(env: Any, keys: dict[str, Any]) -> dict[str, Any]:
    """Keys with which random play neither reads padding nor picks it."""
    space, actions = env.observation_space, env.action_space
    if keys.get("sets") or keys.get("max_items") or keys.get("frame_stack", 1) > 1:
        return {}
    marked, listed = marked_lists(space), [path for path, _ in sequences(space)]
    guessed: dict[str, Any] = {"sets": marked} if marked else {}
    options = int(actions.n) if isinstance(actions, gymnasium.spaces.Discrete) else 0
    if listed:
        guessed["max_items"] = options if options > _FEW_OPTIONS else _ROOM
    rows = {name: space[name].shape[0] for name in marked}
    rows |= {"_".join(map(str, x)) or "observation": guessed["max_items"] for x in listed}
    chosen = [name for name, count in rows.items() if 0 <= options - count <= 2]
    return guessed | ({"choose_from": chosen[0]} if chosen else {})


def _say(topic: str, *findings: str) -> None:
    for finding in findings:
        print(textwrap.fill(finding, 100, initial_indent=f"{topic:14}", subsequent_indent=" " * 14))
        topic = ""


class _Obedient(FiveValues):
    """Gymnasium's checker knows no mask."""

    def __init__(self, copy: Copy) -> None:
        super().__init__(copy.env)
        self._copy = copy

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        result = self.env.reset(seed=seed, options=options)
        self._copy.observation, self._copy.info = result
        return result

    def step(self, action: Any) -> Any:
        if (mask := self._copy.allowed()) is not None:
            actions = self._copy.task.actions
            action = actions.to_env(actions.uniform(np.zeros((1, actions.width)), mask))[0]
        result = super().step(action)
        self._copy.observation, self._copy.info = result[0], result[4]
        return result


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


def _goals(env: Any, layout: ObservationLayout) -> str | None:
    if not {ACHIEVED, DESIRED} & {leaf.path[0] for leaf in layout.leaves if leaf.path}:
        return None
    try:
        Goals(env, layout)
    except UsageError as error:
        return str(error)
    return "If the reward is sparse, take an agent with replay, and set hindsight=True."


def _seeding(found: RandomPlay) -> str:
    if found.repeats:
        return "Deterministic, so a seed fixes the run and a resume is exact."
    return (
        "Not deterministic, so a resume is not exact. Call super().reset(seed=seed), draw all "
        "randomness from self.np_random, and let reset() clear what an episode has changed."
    )


def _scales(steps: Transitions, layout: ObservationLayout) -> list[str]:
    lines = [f"Rewards run from {steps.reward.min():.4g} to {steps.reward.max():.4g}."]
    if layout.images:
        lines.append(f"{len(layout.images)} image(s) go through a CNN, scaled to [0, 1].")
    if not layout.measured.any():
        return lines
    features = steps.observation[0][:, layout.measured].astype(float)
    spread, varies = features.std(axis=0), np.ptp(features, axis=0) > 0
    lines.append(
        f"Features run from {features.min():.4g} to {features.max():.4g}, with "
        f"spreads from {spread.min():.2g} to {spread.max():.2g}."
    )
    if not varies.all():
        lines.append(f"{(~varies).sum()} of {len(varies)} features never changed.")
    return lines


def _episodes(steps: Transitions) -> str:
    ends = np.flatnonzero(steps.ended)
    if not len(ends):
        return f"None ended in {len(steps.ended):,} steps. If none ever does, set clip_eplength."
    played = ends[-1] + 1
    return (
        f"{len(ends)} ended. At random they last {played / len(ends):.1f} steps, and return "
        f"{steps.reward[:played].sum() / len(ends):.4g}."
    )


def _costs(steps: Transitions, names: Names) -> list[str]:
    each = (f"{x}: {_cost(steps._replace(cost=steps.cost[:, i]))}" for i, x in enumerate(names))
    return list(each) or [_cost(steps)]


def _cost(steps: Transitions) -> str:
    missing = np.isnan(steps.cost)
    if missing.all():
        return f"None is reported as one number; only the safe agents need one. {NO_COST}"
    if missing.any():
        return f"Missing on {missing.mean():.0%} of steps. {NO_COST}"
    episodes = max(steps.ended.sum(), 1)
    return (
        f"Above zero on {(steps.cost > 0).mean():.1%} of steps, and about "
        f"{steps.cost.sum() / episodes:.4g} an episode at random."
    )


def _speed(found: RandomPlay, is_compiled: bool, copies: int) -> str:
    if is_compiled:
        return "It is compiled, so training steps it inside XLA."
    each = found.seconds / len(found.steps.reward)
    if copies:
        return f"{copies / each:,.0f} steps a second, over its {copies} copies."
    advice = "--workers will help." if each > _SLOW_STEP else "Workers would add little."
    return f"{1 / each:,.0f} steps a second in one process. {advice}"


def _fitting_agents(found: RandomPlay, actions: ActionLayout) -> list[str]:
    has_cost = not np.isnan(found.steps.cost).any()
    is_box = actions.is_continuous and actions.is_bounded
    fits = {"ppo": True, "trpo": True, "dqn": actions.is_one_choice}
    fits |= dict.fromkeys(("sac", "ddpg", "td3"), is_box)
    fits |= {"ppo_lagrangian": has_cost, "lbpo": has_cost and is_box, "cpo": has_cost}
    return [name for name, fit in fits.items() if fit]


if __name__ == "__main__":
    raise SystemExit(main())
