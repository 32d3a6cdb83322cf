import keras
import numpy as np
import pytest

from agents.errors import UsageError
from agents.safety import safe_start
from tests.small import flat, rollout, small


@pytest.fixture(autouse=True)
def short_demonstrations(monkeypatch):
    monkeypatch.setattr(safe_start, "SHOWN_STEPS", 500)


def largest_gap(agent, controller):
    """In the states that the agent then visits, and in the environment's units."""
    policy, (batch, _) = agent.policy(), rollout(agent)
    return max(np.abs(policy(x) - controller(x)).max() for x in batch.observation[0][:, 0])


def lopsided(input_shape, output_dim):
    head = keras.layers.Dense(output_dim, bias_initializer="ones")
    return keras.Sequential([keras.Input(input_shape), head])


@pytest.mark.parametrize("actor_model", [None, lopsided])
def test_none_starts_in_the_middle_of_the_action_space(actor_model):
    assert largest_gap(small("lbpo", actor_model=actor_model), lambda _: 1.0) < 0.1


def test_the_actor_is_fitted_to_a_controller_in_the_environments_units():
    def controller(observation):
        return [1 + np.tanh(0.3 * (5 - observation[0])), 0.0]

    agent = small("lbpo", safe_start=controller, hidden_sizes=(16,))
    assert largest_gap(agent, controller) < 0.1 and agent.step == 0


def test_another_agents_model_is_imitated_and_its_own_is_loaded(tmp_path):
    teacher = small("ppo")
    teacher.normalizer.update_observations((np.float32([[0, 0, 0], [10, 10, 10]]),))
    teacher.actor.weights[-2].assign(40 * teacher.actor.weights[-2])
    assert largest_gap(small("lbpo"), teacher.policy()) > 0.3
    pupil = small("lbpo", safe_start=teacher.save_model(tmp_path / "ppo"), hidden_sizes=(16,))
    assert largest_gap(pupil, teacher.policy()) < 0.1
    again = small(
        "lbpo", safe_start=pupil.save_model(tmp_path / "lbpo"), hidden_sizes=(16,), seed=1
    )
    np.testing.assert_array_equal(flat(again.get_weights()[:-5]), flat(pupil.get_weights()[:-5]))
    assert largest_gap(again, pupil.policy()) == 0
    with pytest.raises(UsageError, match="was saved for the observation space"):
        small("lbpo", safe_start=tmp_path / "ppo/models/0", environment="agents/PointCircle-v0")


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (3.5, "safe_start must be a saved model's folder, or a function"),
        ("nowhere", "nowhere does not exist"),
        (lambda: 0, "safe_start failed.*one observation"),
        (lambda observation: [0, 0, 0], "safe_start failed.*one action of Box"),
        (lambda observation: [np.nan, 0], "safe_start failed.*nan"),
    ],
)
def test_a_start_that_cannot_work_is_refused(start, message):
    with pytest.raises(UsageError, match=message):
        small("lbpo", safe_start=start)
