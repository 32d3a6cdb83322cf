from pathlib import Path

import keras
import numpy as np
import pytest

from agents import DQNAgent, PPOAgent, load_policy
from agents.config import LinearSchedule
from agents.errors import UsageError
from agents.results import read_runs
from tests.small import assert_same, small

pytestmark = pytest.mark.usefixtures("eager")


@pytest.mark.parametrize("algorithm", ["sac", "td3", "dqn"])
def test_a_loaded_policy_acts_in_the_warm_up(algorithm, tmp_path):
    keys = {"exploration_rate": LinearSchedule(1, 0, 16)} if algorithm == "dqn" else {}
    (trained := small(algorithm, **keys)).learn()
    *_, kernel, bias = trained.actor.trainable_weights
    kernel.assign(0 * kernel)
    bias.assign([3.0, 3.0, -9.0, -9.0][: bias.shape[0]] + np.eye(bias.shape[0])[0])
    folder = trained.save_model(tmp_path)
    agent = small(algorithm, model_load_path_prefix=folder, **keys | {"warmup_steps": 64})
    agent.learn(16)
    if algorithm == "dqn":
        assert (agent.transitions.action == 0).all()
    else:
        assert agent.transitions.action.min() > 0


def test_dqn_keeps_the_loaded_epsilon_across_a_resume_unless_it_is_given_a_number(tmp_path):
    (trained := small("dqn", exploration_rate=0.125)).learn()
    keys = {"model_load_path_prefix": trained.save_model(tmp_path / "model")}
    assert small("dqn", tmp_path / "run", **keys).learn().history["exploration_rate"] == [0.125] * 2
    resumed = DQNAgent.resume(tmp_path / "run", {"total_steps": 48}, quiet=True)
    assert resumed.learn().history["exploration_rate"] == [0.125]
    assert small("dqn", **keys, exploration_rate=0.5).learn().history["exploration_rate"][0] == 0.5


def test_a_critic_keeps_the_unit_of_reward_that_it_learned_in(tmp_path):
    (trained := small("td3", normalize_rewards=False)).learn()
    agent = small("td3", model_load_path_prefix=trained.save_model(tmp_path))
    assert not agent.config.normalize_rewards
    assert agent.value([4, 5, 6]) == trained.value([4, 5, 6])


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_a_run_from_load_that_crashes_early_goes_on_from_the_models_step(in_tmp, has_checkpoint):
    (trained := small()).learn()
    trained.save("model.keras")
    keys = {"total_steps": 64, "checkpoint_interval": 1000}
    (whole := PPOAgent.load("model.keras", keys, quiet=True)).learn()
    event = "on_epoch_end" if has_checkpoint else "on_train_begin"
    crash = keras.callbacks.LambdaCallback(**{event: lambda *_: 1 / 0})
    with pytest.raises(ZeroDivisionError):
        PPOAgent.load("model.keras", keys, run_dir="run", quiet=True).learn(crash)
    resumed = PPOAgent.resume("run", quiet=True)
    assert resumed.step == 32
    assert Path(resumed.config.model_load_path_prefix).samefile("model.keras")
    resumed.learn()
    assert read_runs("run")[0].columns["step"].tolist() == [48, 64]
    assert_same(resumed.get_weights(), whole.get_weights())


def test_what_save_model_was_given_opens_again(tmp_path):
    agent = small()
    for total in (16, 112):
        agent.learn(total), agent.save_model(tmp_path)
    assert PPOAgent.load(tmp_path, quiet=True).step == 112
    assert_same(load_policy(tmp_path)([4, 5, 6]), agent.act([4, 5, 6]))


def test_sizes_that_cannot_fit_are_refused():
    with pytest.raises(UsageError, match="Lower demonstration_steps"):
        small(demonstrations=lambda seen: [1, 1], demonstration_steps=1e10)
    from gymnasium import spaces

    from tests.probes import AnySpaces

    with pytest.raises(UsageError, match="Lower rollout"):
        small(
            environment=lambda: AnySpaces(spaces.Box(0, 1), spaces.Discrete(10**5)), rollout=10**7
        )
