import numpy as np
import pytest

from agents.collect.random_play import play_at_random
from agents.diagnosis.history import hidden_state
from agents.ppo import PPOAgent
from agents.training.inspection import inspect_run


@pytest.mark.parametrize(
    ("environment", "is_recent"),
    [
        ("CartPole-v1", None),
        ("Pendulum-v1", None),
        ("Acrobot-v1", None),
        ("FrozenLake-v1", None),
        ("benchmarks.suite.plants:Reactor", None),
        ("agents/BlindCartPole-v0", True),
        ("benchmarks.suite.plants:Recall", False),
    ],
)
def test_only_a_hidden_state_is_found_and_in_any_unit(environment, is_recent):
    cfg = {"environment": environment, "total_steps": 1000, "num_envs": 1}
    setup = inspect_run(PPOAgent, PPOAgent.Config.from_dict(cfg), cfg).setup
    steps = play_at_random(setup, 4000, 60).steps
    for unit in (1, 1e-6):
        sample = {"action": steps.action, "reward": unit * steps.reward, "ended": steps.ended}
        for name in ("observation", "next_observation"):
            sample[name] = unit * (getattr(steps, name)[0].astype(float) + 1000)
        sample["valid"] = np.ones(len(steps.reward), bool)
        found = hidden_state({name: x[:, None] for name, x in sample.items()})
        assert (found and found.is_recent) is is_recent
