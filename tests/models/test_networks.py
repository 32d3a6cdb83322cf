import keras
import numpy as np
import pytest
from gymnasium import spaces
from keras import layers

from agents import PPOAgent, load_policy
from agents.errors import UsageError
from agents.models.networks import regularization
from tests.probes import AnySpaces
from tests.small import assert_same, small, small_cfg


class Doubling(layers.Layer):
    def call(self, x):
        return 2 * x


class Subclassed(keras.Model):
    def __init__(self, input_shape, output_dim):
        super().__init__()
        self.hidden, self.head = layers.Dense(4, "tanh"), layers.Dense(output_dim)
        self.gain = self.add_weight((), "ones")

    def call(self, x):
        return self.gain * self.head(self.hidden(x))


def around(*middle):
    def build(input_shape, output_dim):
        stack = [layers.Dense(4), *(make() for make in middle), layers.Dense(output_dim)]
        return keras.Sequential([keras.Input(input_shape), *stack])

    return build


def test_dropout_and_batch_norm_leave_the_policy_equal_to_itself(eager):
    build = around(lambda: layers.Dropout(0.5), layers.BatchNormalization)
    agent = small(actor_model=build, critic_model=build, adam_actor_alpha=0, epochs=2, batchsize=8)
    assert agent.learn().history["kl"] == pytest.approx([0, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (around(Doubling), "Doubling is a class of your own"),
        (Subclassed, "Subclassed is a class of your own"),
        (around(lambda: layers.Lambda(lambda x: 2 * x)), "is a Lambda layer"),
    ],
    ids=["custom layer", "subclassed", "lambda"],
)
def test_a_model_beyond_h5_is_announced_and_still_saves_and_resumes(
    eager, tmp_path, caplog, build, reason
):
    keys = {"actor_model": build, "critic_model": build, "total_steps": 16}
    agent, said = small(run_dir=tmp_path, **keys), []
    agent.learn(
        [keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: said.append(caplog.text))]
    )
    assert reason in said[0] and not (tmp_path / "models/last/policy.h5").exists()
    with pytest.raises(UsageError, match="Pass the training config"):
        load_policy(tmp_path)
    assert_same(load_policy(tmp_path, small_cfg(**keys))([1, 2, 3]), agent.act([1, 2, 3]))
    assert_same(PPOAgent.resume(tmp_path, keys).get_weights(), agent.get_weights())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda shape, _: around()(shape, 7), r"shape \(7,\), but \(2,\) is needed"),
        (lambda _, size: around()((9,), size), r"actor_model\(\(3,\), 2\) failed"),
        (lambda *_: None, "returned a NoneType"),
        (around()((3,), 2), "must be a function"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_at_the_start(build, message):
    with pytest.raises(UsageError, match=message):
        small(actor_model=build)


def test_the_defaults_are_orthogonal_with_a_small_policy_head():
    agent = small()
    for network, head_gain in [(agent.actor, 0.01), (agent.critic, 1)]:
        gains = [np.linalg.svd(kernel)[1] for kernel in network.get_weights()[::2]]
        assert gains[0] == pytest.approx(2**0.5) and gains[1] == pytest.approx(head_gain)
        assert len(network.losses) == 2


def test_ppo_shares_one_cnn_and_trpo_does_not():
    def make():
        return AnySpaces(spaces.Box(0, 255, (3, 6, 6), np.uint8), spaces.Discrete(2))

    for algorithm, is_shared in [("ppo", True), ("trpo", False)]:
        agent = small(algorithm, environment=make)
        assert agent.actor.weights[0].shape == (3, 3, 3, 16)
        assert (agent.actor.weights[0] is agent.critic.weights[0]) == is_shared


@pytest.mark.parametrize("other", [None, keras.regularizers.L1(0.3)])
def test_regularization_is_keras_own_sum(other):
    dense = keras.layers.Dense(
        2, kernel_regularizer="l2", bias_regularizer=other, bias_initializer="ones"
    )
    model = keras.Sequential([keras.Input((3,)), dense])
    assert float(regularization(model, 2.0)) == pytest.approx(2 * float(sum(model.losses)))
