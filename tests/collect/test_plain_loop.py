import numpy as np
import pytest

from agents.collect import host
from agents.collect.plain_loop import PlainLoop
from tests.small import assert_same, small


@pytest.mark.parametrize(
    ("algorithm", "keys"),
    [
        ("ppo", {"environment": "CartPole-v1", "num_envs": 4, "clip_eplength": 11}),
        ("ppo", {"environment": "FrozenLake-v1", "memory": "lstm", "memory_size": 2}),
        ("ppo", {"environment": "Blackjack-v1", "num_envs": 2, "normalize_observations": False}),
        ("cpo", {"num_envs": 2, "random_start_actions": 2, "clip_eplength": 3}),
        ("ddpg", {"noise": "ou", "warmup_steps": 0}),
    ],
)
def test_it_gives_the_bits_of_the_general_loop(monkeypatch, algorithm, keys):
    def played(is_plain):
        agent = small(algorithm, **keys)
        rollouts, settings, found = agent.rollouts, agent.config.settings_at(0), []
        with rollouts.running():
            assert isinstance(rollouts.collector._loop, PlainLoop) == is_plain
            rollouts.prime(agent.exploration(settings), settings)
            for step in range(0, 96, 16):
                steps = rollouts.collect(step, agent.exploration(settings), settings)
                found.append((steps, rollouts.final_infos, rollouts.state()))
        return found

    quick = played(True)
    monkeypatch.setattr(host, "is_plain", lambda setup: False)
    assert_same(quick, played(False))
    assert np.any([steps.ended for steps, *_ in quick])
