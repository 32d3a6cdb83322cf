"""Runs whose schedules would leave steps that learn nothing."""

import logging
from bisect import bisect_left

from agents.config import AgentConfig
from agents.errors import UsageError

log = logging.getLogger("agents")


def check_can_learn(config: AgentConfig, step: int) -> None:
    """Refuse a schedule under which the run's last iterations could not change the policy."""
    name, size = config.policy_rate, config.steps_per_env * config.num_envs
    starts = range(step, config.run_length, size)
    if not starts or any(config.settings_at(start)[name] for start in starts[-2:]):
        return
    if not callable(getattr(config, name)):
        return log.warning(f"{name} is 0, so the policy will not change.")
    first = bisect_left(starts, True, key=lambda start: not config.settings_at(start)[name])
    raise UsageError(
        f"{name} is 0 from step {starts[first]:,} of {config.run_length:,} on, so those steps "
        "would learn nothing. Give it a number, or a LinearSchedule without steps, which spans the "
        "run."
    )
