"""Whole episodes of a policy, on an environment of their own."""

import functools
import logging
import math
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from agents.acting.controller import BadAction, Controller
from agents.acting.policy import Policy
from agents.collect.episodes import Totals
from agents.collect.scores import margin, with_interval
from agents.config.limits import Costs, by_name, names_of
from agents.envs.checked import checked_reset, cost_in, failure, finite_number
from agents.envs.info import Figures, means, numbers_in
from agents.envs.masks import masking_of
from agents.errors import UsageError
from agents.system.seeding import Stream, derive_seed

log = logging.getLogger("agents")

DEFAULT_MAX_STEPS = 10_000


@dataclass(frozen=True, eq=False)
class Result:
    """Raw figures, one for each episode. One that an episode did not report is NaN."""

    returns: np.ndarray
    lengths: np.ndarray
    costs: Any  # an array, or a dict of arrays if the costs have names
    infos: list[Figures]
    seeds: list[int]  # of the resets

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
        return f"Mean return {score} over {len(self.returns)} episodes"

    def means(self) -> tuple[Any, ...]:
        """The mean return, length and cost. The cost is None if there is none."""
        costs = np.transpose(list(by_name(self.costs).values()))
        return Totals(self.returns, self.lengths, costs).means(names_of(self.costs))

    def mean_info(self, prefix: str = "") -> Figures:
        return means(self.infos, prefix)


def play(
    policy: Policy | Controller,
    env: gymnasium.Env[Any, Any],
    episodes: int,
    seed: int,
    max_steps: int | None = None,
    rng: np.random.Generator | None = None,
    cost_limit: Costs | None = None,
) -> Result:
    """With `rng`, the policy acts with the noise of training. Costs must fit a `cost_limit`."""
    act: Any = policy
    if rng is not None and isinstance(policy, Policy):
        act = functools.partial(policy.sample, rng=rng)
    masking = masking_of(env)
    cap = max_steps or time_limit(env) or DEFAULT_MAX_STEPS
    totals, infos, capped = np.zeros((episodes, 2)), [], 0
    names, costs = names_of(cost_limit), []
    seeds = [derive_seed(seed, Stream.EVALUATION, episode) for episode in range(episodes)]
    for episode, total in enumerate(totals):
        earned, length, ended = 0.0, 0, False
        spent: Any = 0.0
        try:
            observation = checked_reset(env, seeds[episode])
            policy.reset()
            while not ended and length < cap:
                length += 1
                action = (
                    act(observation, mask=masking.present_mask()) if masking else act(observation)
                )
                observation, reward, terminated, truncated, info = env.step(action)
                earned += finite_number("reward", reward)
                cost = cost_in(info, cost_limit is not None, names)
                spent = spent + (np.array(cost) if names else cost)
                ended = bool(terminated or truncated)
        except BadAction as error:
            raise UsageError(f"At step {length} of episode {episode}: {error}") from error.__cause__
        except Exception as error:
            place = f"The evaluation environment failed at step {length} of episode {episode}"
            raise failure(place, error) from error
        total[:] = earned, length
        costs.append(spent)
        infos.append(numbers_in(info))
        capped += not ended
    if capped and not max_steps:
        log.warning(
            f"{capped} of {episodes} evaluation episodes had not ended at the cap of {cap} steps. "
            "Set another with --max-steps, or with clip_eplength in training."
        )
    found = dict(zip(names, np.transpose(costs), strict=True)) if names else np.array(costs)
    return Result(totals[:, 0], totals[:, 1], found, infos, seeds)


def time_limit(env: Any) -> float | None:
    """Infinite if a wrapper ends episodes by itself. Only a registered environment has a spec."""
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            return math.inf
        env = env.env
    return getattr(env.spec, "max_episode_steps", None)
