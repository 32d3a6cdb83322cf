"""The scores of a policy or a controller, on an environment of its own."""

import math
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from agents.acting.controller import Controller
from agents.acting.policy import Policy
from agents.collect.playing import Game
from agents.collect.result import EndlessEpisode, Result
from agents.collect.tournament import play_games
from agents.config.base import AgentConfig
from agents.config.limits import Costs, names_of
from agents.envs.source import EnvSource
from agents.envs.table import Table
from agents.envs.video import Camera
from agents.errors import RunError
from agents.system.seeding import Stream, derive_seed

# An episode that has not ended by then is taken to be endless: in a command, and inside a run.
LONGEST, LONGEST_IN_A_RUN = 1_000_000, 100_000


def play(
    player: Policy | Controller,
    source: EnvSource,
    env: Any,
    episodes: int,
    seed: int,
    *,
    time_limit: float | None = None,
    max_steps: float | None = None,
    longest: int = LONGEST,
    rng: np.random.Generator | None = None,
    cost_limit: Costs | None = None,
    camera: Camera | None = None,
) -> Result:
    """`time_limit` is a part of the task, as `clip_eplength` is. `max_steps` cuts episodes short.

    With `rng`, the policy acts with the noise of training. Costs must fit a `cost_limit`.
    """
    if isinstance(env, Table):
        how = (max_steps or longest, not max_steps, rng is not None, camera)
        return play_games(player, env, source.opponents, episodes, seed, *how)
    game, names = Game(player, source, env, rng, cost_limit), names_of(cost_limit)
    count, cap = game.batch.num_envs, max_steps or time_limit or longest
    seeds = [derive_seed(seed, Stream.EVALUATION, x) for x in range(episodes + count - 1)]
    returns, lengths, infos = [0.0] * episodes, [0] * episodes, [dict[str, float]()] * episodes
    costs: list[Any] = [np.zeros(len(names)) if names else 0.0] * episodes
    cut, actions = np.zeros(episodes, bool), game.batch.task.actions
    changes, taken = np.full((episodes, len(actions.continuous_actions)), np.nan), defaultdict(list)
    for first in range(0, episodes, count):
        wanted = range(min(count, episodes - first))
        is_one_by_one = camera or isinstance(player, Controller)
        for rows in [[row] for row in wanted] if is_one_by_one else [list(wanted)]:
            at_start = partial(camera.watch, game.batch, rows[0], 0) if camera else lambda: None
            steps = game.episodes(
                seeds[first : first + count], rows, cap, f"episode {first + rows[0]}", at_start
            )
            for row, step, figures in steps:
                episode = first + row
                returns[episode] += step.reward[row]
                lengths[episode] += 1
                costs[episode] = costs[episode] + step.cost[row]
                taken[episode].append(game.applied(row))
                if camera:
                    camera.watch(game.batch, row, lengths[episode], figures is not None)
                if figures is not None:
                    is_whole = step.terminated[row] or step.truncated[row] or cap == time_limit
                    infos[episode], cut[episode] = figures, not is_whole
                    own = actions.applied(np.array(taken.pop(episode)))[
                        :, actions.continuous_actions
                    ]
                    if len(own) > 1:
                        changes[episode] = np.abs(np.diff(own, axis=0)).mean(axis=0)
        if cut.any() and not max_steps:
            raise EndlessEpisode.after(cap)
    if not math.isfinite(sum(returns)):
        raise RunError("The environment of evaluation gave a reward that is NaN or infinite.")
    found = dict(zip(names, np.transpose(costs), strict=True)) if names else np.array(costs)
    return Result(
        np.array(returns, float),
        np.array(lengths, float),
        found,
        infos,
        seeds[:episodes],
        cut,
        changes,
    )


def play_in_a_run(
    player: Policy | Controller,
    source: EnvSource,
    env: Any,
    config: AgentConfig,
    step: int,
    longest_seen: float = 0,
) -> Result:
    """Every evaluation of a run plays the same episodes, so that they compare."""
    settings, seed = config.settings_at(step), derive_seed(config.seed, Stream.EVALUATION)
    return play(
        player,
        source,
        env,
        config.eval_episodes,
        seed,
        time_limit=settings.get("clip_eplength"),
        longest=max(LONGEST_IN_A_RUN, 2 * int(longest_seen)),
        cost_limit=settings.get("cost_limit"),
    )
