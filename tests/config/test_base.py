import keras
import numpy as np
import pytest

import agents
from agents.config import LinearSchedule, RolloutInverseTimeDecay, StepLambda
from agents.config.sources import presets
from agents.errors import RunError, UsageError
from agents.ppo import PPOConfig
from tests.small import ALGORITHMS


def config(**keys):
    return PPOConfig.from_dict({"environment": "CartPole-v1", **keys})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rolout": 1}, "Did you mean 'rollout'"),
        ({"lr": 1}, "Here it is called 'learning_rate'"),
        ({"n_steps": 1}, "called 'rollout'"),
        ({"gamma": 1.5}, "gamma must be a number >= 0 and <= 1, not 1.5"),
        ({"gamma": "0.9"}, "not '0.9'"),
        ({"gamma": float("nan")}, "not nan"),
        ({"gamma": 0.9, "gae_gamma": 0.8}, "the same key"),
        ({"epochs": 2.5}, "whole number"),
        ({"epochs": True}, "whole number"),
        ({"epochs": None}, "not None"),
        ({"shuffle": "false"}, "True or False"),
        ({"value_target": "mc"}, "'lambda' or 'monte_carlo'"),
        ({"hidden_sizes": 64}, r"such as \(64, 64\)"),
        ({"device": "tpu"}, "'gpu:1'"),
        ({"workers": 3, "num_envs": 2}, "Set num_envs to 3"),
        ({"env_wrappers": [("module:Wrapper", 3)]}, "a dict of its arguments"),
        ({"ppo_clip": lambda step: 1 / step}, "ppo_clip failed at step 0 .ZeroDivisionError"),
        ({"ppo_clip": lambda step: float("nan")}, "ppo_clip gave nan at step 0"),
    ],
)
def test_a_bad_key_or_value_is_named_with_its_fix(keys, message):
    with pytest.raises(UsageError, match=message):
        config(**keys)


def test_an_environment_is_required():
    with pytest.raises(UsageError, match="no 'environment'"):
        PPOConfig.from_dict({})


def test_values_are_taken_as_people_write_them():
    found = config(total_steps=1e5, gae_gamma=np.float32(0.5), hidden_sizes=[8], workers=2)
    assert (found.total_steps, found.gamma, found.hidden_sizes) == (100_000, 0.5, (8,))
    assert type(found.total_steps) is int and found.num_envs == 2


def test_a_rollout_is_raised_to_a_multiple_of_the_environments():
    assert config(rollout=100, num_envs=3).rollout == 102


@pytest.mark.parametrize(
    ("schedule", "at_150"),
    [
        (StepLambda(lambda step: step / 300), 0.5),
        (RolloutInverseTimeDecay(1.0, 100, 2.0), 0.25),
        (RolloutInverseTimeDecay(1.0, 100, 2.0, staircase=True), 1 / 3),
        (LinearSchedule(1.0, 0.0, 200), 0.25),
        (LinearSchedule(1.0, 0.5, 100), 0.5),
        (keras.optimizers.schedules.ExponentialDecay(1.0, 75, 0.5), 0.25),
    ],
)
def test_schedules_read_the_environment_step(schedule, at_150):
    settings = config(adam_actor_alpha=schedule).settings_at(150)
    assert settings["adam_actor_alpha"] == pytest.approx(at_150)


def test_a_schedule_that_goes_wrong_later_fails_the_run():
    with pytest.raises(RunError, match=r"gave -1\.0 at step 2"):
        config(ppo_clip=lambda step: 1 - step).settings_at(2)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_preset_is_a_valid_config(algorithm):
    found = presets(algorithm)
    assert len(found) >= 4
    for cfg in found.values():
        agents.agent_class(algorithm).Config.from_dict(cfg)
