"""Every default that follows from the task. docs/defaults.md says the same in words.

A rule takes what is known of the task, and the keys as they stand so far. None reads the clock, so
one seed gives one run on a busy machine too.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Protocol

from agents.config.schedules import LinearSchedule


@dataclass(frozen=True)
class Glimpse:
    """What a little random play shows. The defaults stand for a task that was not played."""

    length: int | None = None  # of an episode that does not end early
    response: float = 1.0  # the steps in which the quickest reading forgets its value
    has_inertia: bool = True  # the slowest takes a few steps
    ends_early: bool = False
    is_late: bool = False  # only last steps earned anything
    patience: float = math.inf  # where nothing pays: the steps that cost as much as ending does


class Facts(Protocol):
    """Random play is made when a rule first asks for what it shows."""

    @property
    def action_size(self) -> int: ...

    @property
    def has_images(self) -> bool: ...

    @property
    def glimpse(self) -> Glimpse: ...

    @property
    def has_independent_copies(self) -> bool: ...


Rules = dict[str, Callable[[Facts, Any], Any]]
_USUAL_LENGTH = 500


def worked_out(config: Any, given: Collection[str], facts: Facts) -> dict[str, Any]:
    """The value of each key that has a rule and is not given."""
    keys, chosen = SimpleNamespace(**vars(config), steps=config.run_length, given={*given}), {}
    for name, rule in config.rules_by_task().items():
        if name not in given:
            chosen[name] = vars(keys)[name] = rule(facts, keys)
    return chosen


def _within(value: float, low: float, high: float) -> Any:
    return min(max(value, low), high)


def _power_of_two(value: float, low: int, high: int) -> int:
    return _within(2 ** round(math.log2(max(value, 1))), low, high)


def _gamma(facts: Facts, keys: Any) -> float:
    """A shorter horizon learns faster, but passes up whatever pays only later."""
    seen, horizon = facts.glimpse, 100.0
    if seen.length:
        # Where episodes can fail, a policy must mind that for long.
        longest = 200 if seen.is_late or (seen.ends_early and seen.length >= 1000) else 100
        horizon = min(seen.length * (2 if seen.is_late else 1), longest)
    return round(1 - 1 / max(min(horizon, seen.patience / 4), 20), 4)


def _gamma_of_sac(facts: Facts, keys: Any) -> float:
    """With a longer horizon it is content to survive, and stands still."""
    return min(_gamma(facts, keys), 1 if facts.glimpse.is_late else 0.99)


def _gamma_of_ddpg(facts: Facts, keys: Any) -> float:
    """Its actor climbs the critic's errors, and those add up over the horizon."""
    seen = facts.glimpse
    most = 1 if seen.is_late else 1 - 5 / _within(seen.length or 500, 100, 500)
    return min(_gamma(facts, keys), round(most, 4))


def _gae_lambda(facts: Facts, keys: Any) -> float:
    """Where nothing moves slowly, later rewards add more noise than credit."""
    seen = facts.glimpse
    if getattr(keys, "choose_from", None) and not seen.is_late:  # so does what joins a list later
        return 0.3
    return 0.95 if seen.has_inertia or seen.is_late or facts.has_images else 0.8


def _repeat(facts: Facts, keys: Any) -> int:
    """Noise that changes faster than the plant can follow goes nowhere."""
    seen = facts.glimpse
    if getattr(keys, "choose_from", None):
        return 1
    return _within(int(min(seen.response / 4, (seen.length or 200) / 10)), 1, 20)


def _repeat_if_slow(steps: int) -> Callable[[Facts, Any], int]:
    """For agents that held noise misleads, so that only a very slow plant is worth it."""

    def rule(facts: Facts, keys: Any) -> int:
        seen = facts.glimpse
        is_slow = seen.response >= 64 and (seen.length or 200) >= 200
        is_slow &= not getattr(keys, "choose_from", None)
        return steps if is_slow and not seen.ends_early else 1

    return rule


def _rollout(updates: int, least: int) -> Callable[[Facts, Any], int]:
    """For about this many updates in the run, or fewer where episodes are long."""

    def rule(facts: Facts, keys: Any) -> int:
        for_episodes = min(2 * (facts.glimpse.length or 0), keys.steps / 50)
        size = _power_of_two(max(keys.steps / updates, for_episodes), least, 2048)
        return -(-size // keys.num_envs) * keys.num_envs

    return rule


def _num_envs(facts: Facts, keys: Any) -> int:
    """As many as leave each a good part of a rollout, and several episodes."""
    most = min(8, keys.rollout // 32)
    if most > keys.num_envs:
        most = min(most, keys.steps // (5 * (facts.glimpse.length or 1)))
    fitting = [n for n in range(keys.num_envs + 1, most + 1) if keys.rollout % n == 0]
    return fitting[-1] if fitting and facts.has_independent_copies else keys.num_envs


def _takes_batch_norm(facts: Facts, keys: Any) -> bool:
    """Unless a key asks for a critic with targets, or has layers that may act otherwise then."""
    own = keys.critic_model or keys.encoder_model or keys.dict_encoder_model
    return not (own or facts.has_images or {"tau", "critic_layer_norm"} & keys.given)


def _rate(facts: Facts, keys: Any) -> LinearSchedule:
    """It falls to 0, so that the last policy has settled."""
    return LinearSchedule(3e-4 if facts.has_images else 1e-3, 0)


def _actor_rate_of_ppo(facts: Facts, keys: Any) -> LinearSchedule:
    """In a long run, haste only settles for the first habit that pays."""
    if keys.demonstrations is not None or keys.model_load_path_prefix:  # it has much to lose
        return LinearSchedule(3e-4, 0)
    calm = _within(1e-3 * math.sqrt(250_000 / keys.steps), 3e-4, 1e-3)
    return LinearSchedule(min(round(calm, 5), _rate(facts, keys).initial), 0)


def _rollout_of_episodes(facts: Facts, keys: Any) -> int:
    """J is a mean over episodes, so a rollout holds several, and whole ones of each copy."""
    limit, length = keys.cost_limit, facts.glimpse.length or _USUAL_LENGTH
    has_wall = 0 in (limit.values() if isinstance(limit, dict) else [limit])  # J needs no mean
    size = _within(keys.steps / (200 if has_wall else 100), 1000, 6000)
    size = max(size, min(8 * length, keys.steps / 20))
    copies = keys.num_envs if "num_envs" in keys.given else max(keys.num_envs, 8)
    rounds = (copies * length, keys.num_envs * length)
    unit = next((x for x in rounds if x <= 1.5 * size), keys.num_envs)
    return max(round(size / unit), 1) * unit


def _copies_for_episodes(facts: Facts, keys: Any) -> int:
    """Each plays whole episodes in a rollout, so that J is that of one policy."""
    length = facts.glimpse.length or _USUAL_LENGTH
    fitting = [n for n in range(keys.num_envs + 1, 17) if not keys.rollout % (n * length)]
    return fitting[-1] if fitting and facts.has_independent_copies else keys.num_envs


_ON_POLICY: Rules = {
    "num_envs": _num_envs,
    "gae_lambda": _gae_lambda,
    "batchsize": lambda _, keys: _within(keys.rollout // 8, 64, 256),
    "exploration_repeat": _repeat_if_slow(8),
    "log_std_init": lambda _, keys: 0.0 if keys.exploration_repeat > 1 else -0.5,
    "adam_critic_alpha": _rate,
}
OFF_POLICY: Rules = {
    "gamma": _gamma,
    "exploration_repeat": _repeat,
    "warmup_steps": lambda _, keys: _within(keys.steps // 20, 500, 5000),
    "transitions_per_step": lambda _, keys: 2 if keys.steps >= 500_000 else 1,
    "center_rewards": lambda _, keys: not keys.hindsight,  # it replays other rewards than it saw
    "adam_actor_alpha": _rate,
    "adam_critic_alpha": _rate,
}
PPO: Rules = {"gamma": _gamma, "rollout": _rollout(200, 256)} | _ON_POLICY
PPO |= {"adam_actor_alpha": _actor_rate_of_ppo}
TRPO: Rules = {"gamma": _gamma, "rollout": _rollout(100, 512)} | _ON_POLICY
TRPO |= {"max_kl": lambda *_: LinearSchedule(0.03, 0)}
_SAFE: Rules = {"rollout": _rollout_of_episodes, "num_envs": _copies_for_episodes}
_SAFE |= {"batchsize": _ON_POLICY["batchsize"]}
LBPO: Rules = _SAFE | {
    "critic_steps": lambda _, keys: _within(keys.rollout // 25, 160, 400),
    "max_kl": lambda *_: LinearSchedule(0.08, 0.002),
}
_STOCHASTIC_SAFE: Rules = _SAFE | {"log_std_init": lambda *_: -0.5, "adam_critic_alpha": _rate}
CPO: Rules = _STOCHASTIC_SAFE | {"max_kl": TRPO["max_kl"]}
PPO_LAGRANGIAN: Rules = _STOCHASTIC_SAFE | {
    "adam_actor_alpha": _actor_rate_of_ppo,
    "multiplier_pid": lambda _, keys: None if "multiplier_alpha" in keys.given else True,
}
DDPG: Rules = OFF_POLICY | {"gamma": _gamma_of_ddpg, "exploration_repeat": _repeat_if_slow(20)}
SAC: Rules = OFF_POLICY | {
    "gamma": _gamma_of_sac,
    "hidden_sizes": lambda facts, _: (256, 256) if facts.action_size >= 3 else (128, 128),
    "target_entropy": lambda facts, _: -facts.action_size / 2,
    "critic_batch_norm": _takes_batch_norm,
    "critic_layer_norm": lambda _, keys: not keys.critic_batch_norm,
}
DQN: Rules = OFF_POLICY | {
    "exploration_rate": lambda _, keys: LinearSchedule(1.0, 0.02, max(keys.steps // 5, 1)),
}
