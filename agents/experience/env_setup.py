"""A first look at a run's environment, which settles how its copies are made and read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agents.acting.actions import ActionLayout
from agents.acting.heads import Head
from agents.config import AgentConfig
from agents.envs.checked import check_reports_cost
from agents.envs.compiled import CompiledEnv
from agents.envs.observations import ObservationLayout
from agents.envs.reseeding import takes_plain_resets
from agents.envs.source import EnvSource


@dataclass(frozen=True)
class EnvSetup:
    """What is the same for all of a run's environments."""

    source: EnvSource
    observations: ObservationLayout
    actions: ActionLayout
    seed: int
    num_envs: int
    random_start_actions: int = 0
    render: bool = False
    reseed_interval: int = 1
    needs_cost: bool = False


def inspect_environment(
    config: AgentConfig,
    heads: Sequence[type[Head]],
    check_actions: Callable[[ActionLayout], None],
    needs_cost: bool,
) -> tuple[EnvSetup, CompiledEnv | None]:
    """The setup, and the environment's compiled form if it has one."""
    source = EnvSource(config.environment)
    with source.make() as env:
        observations = ObservationLayout(env.observation_space, config.joins_frames)
        actions = ActionLayout(env.action_space, config.scale_actions, heads)
        check_actions(actions)
        if needs_cost:
            check_reports_cost(env, actions, source.name)
        compiled = source.compiled_form(env)
        interval = 1 if compiled else config.reseed_interval
        if interval > 1 and not takes_plain_resets(env, observations):
            interval = 1
    keys = (config.seed, config.num_envs, config.random_start_actions, config.render)
    return EnvSetup(source, observations, actions, *keys, interval, needs_cost), compiled
