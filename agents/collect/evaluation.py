"""The scores of a policy or a controller, on an environment of its own."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from agents.acting.controller import Controller
from agents.acting.policy import Policy
from agents.collect.episodes import Totals
from agents.collect.playing import Game
from agents.collect.scores import margin, with_interval
from agents.config.base import AgentConfig
from agents.config.limits import Costs, by_name, names_of
from agents.envs.info import Figures, means
from agents.envs.source import EnvSource
from agents.envs.video import Camera
from agents.errors import RunError, UsageError
from agents.system.seeding import Stream, derive_seed

# An episode that has not ended by then is taken to be endless: in a command, and inside a run.
LONGEST, LONGEST_IN_A_RUN = 1_000_000, 100_000


class EndlessEpisode(UsageError):
    """There is no whole episode to score."""


@dataclass(frozen=True, eq=False)
class Result:
    """Raw figures, one for each episode. One that an episode did not report is NaN."""

    returns: np.ndarray
    lengths: np.ndarray
    costs: Any  # an array, or a dict of arrays if the costs have names
    infos: list[Figures]
    seeds: list[int]  # of the resets
    cut: np.ndarray  # whether `max_steps` ended it
    # [episodes, continuous dimensions]: the mean |change| in a step, in the environment's units
    action_changes: np.ndarray
    is_fitted: bool = False  # these are a fitted simulator's figures, with its fines
    estimate: dict[str, Any] | None = None  # and this is what it says of the plant

    @property
    def mean_action_change(self) -> float | None:
        """Over all continuous dimensions. None if there is none, or no episode has two steps."""
        known = self.action_changes[~np.isnan(self.action_changes)]
        return float(known.mean()) if known.size else None

    @property
    def info(self) -> dict[str, np.ndarray]:
        """The figures from `info`, by name."""
        names = sorted({name for figures in self.infos for name in figures})
        return {name: np.array([of.get(name, np.nan) for of in self.infos]) for name in names}

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of `mean_return`, if there are two episodes or more."""
        half = margin(self.returns)
        return None if half is None else (self.mean_return - half, self.mean_return + half)

    def __repr__(self) -> str:
        score = with_interval(self.mean_return, margin(self.returns))
        cut = f", of which {self.cut.sum()} were cut short" if self.cut.any() else ""
        where = " of the fitted simulator, not of the plant" if self.is_fitted else ""
        return f"Mean return {score} over {len(self.returns)} episodes{where}{cut}"

    def means(self) -> tuple[Any, ...]:
        """The mean return, length and cost. The cost is None if there is none."""
        costs = np.transpose(list(by_name(self.costs).values()))
        return Totals(self.returns, self.lengths, costs).means(names_of(self.costs))

    def mean_info(self, prefix: str = "") -> Figures:
        return means(self.infos, prefix)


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
            raise EndlessEpisode(
                f"An episode had not ended after {cap:,} steps, so it has no score. Set "
                "clip_eplength in training, or score its start with --max-steps or max_steps."
            )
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
