import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from agents import DQNAgent, evaluate_policy, export_policy, load_policy
from agents.cli.train import main
from agents.config import LinearSchedule
from agents.config.sources import load_config
from agents.errors import UsageError
from tests.acting.test_masks import CompiledDoors, vector
from tests.errands import Doors
from tests.probes import AnySpaces, Mimic
from tests.small import assert_same, flat, rollout, small
from tests.test_ddpg import random_samples

# A large epsilon keeps Adam from hiding a gradient's size.
LOUD = {"adam_critic_alpha": 0.3, "adam_critic_epsilon": 0.2, "gamma": 0.8, "activation": "tanh"}
LOUD |= {"clip_critic_gradient_norm": 2, "huber_delta": 1.5}


def plain_updates(agent, samples):
    """The papers' equations, with nothing of ours but the networks. Gives each update's errors."""
    c, all_errors, rows = agent.config, [], np.arange(6)
    adam = keras.optimizers.Adam(c.adam_critic_alpha, epsilon=c.adam_critic_epsilon)
    for n in range(4):
        (s,), a, r, (s2,), done, w, mask, _ = tf.nest.map_structure(lambda x, n=n: x[n], samples)
        later = agent.target_critic(s2).numpy()
        ranks = agent.critic(s2).numpy() if c.double else later
        allowed = mask if c.action_mask else np.ones_like(later, bool)
        best = np.where(allowed, ranks, -np.inf).argmax(axis=1)
        y = r + np.float32(c.gamma) * (~done & allowed.any(axis=1)) * later[rows, best]
        with tf.GradientTape() as tape:
            q = tf.gather(agent.critic(s), a[:, 0].astype(int), batch_dims=1)
            loss = tf.reduce_mean(w * keras.losses.huber(y[:, None], q[:, None], c.huber_delta))
        variables = agent.critic.trainable_variables
        adam.apply(tf.clip_by_global_norm(tape.gradient(loss, variables), 2)[0], variables)
        all_errors.append(np.abs(y - q))
        if n == 2:  # after 24 steps
            agent.target_critic.set_weights(agent.critic.get_weights())
    return all_errors


@pytest.mark.parametrize("keys", [{"double": False}, {"action_mask": lambda *_: [1, 1, 1]}])
def test_the_compiled_updates_are_the_papers(keys):
    ours, plain = small("dqn", **LOUD | keys), small("dqn", **LOUD | keys)
    assert_same(ours.critic.get_weights(), ours.target_critic.get_weights())
    rng = np.random.default_rng(1)
    for pair in zip(ours.trainable_weights, plain.trainable_weights, strict=True):
        value = rng.normal(size=pair[0].shape)
        pair[0].assign(value), pair[1].assign(value)
    samples, seeds = random_samples()
    samples = samples._replace(
        action=rng.integers(3, size=(4, 6, 1)).astype(np.float32),
        next_mask=rng.random((4, 6, 3)) < 0.4 if "action_mask" in keys else (),
    )
    errors, _ = ours.improve(samples, seeds, ours.config.settings_at(0))
    np.testing.assert_allclose(errors, plain_updates(plain, samples), atol=1e-4)
    np.testing.assert_allclose(flat(ours.weights), flat(plain.weights), atol=1e-4)


def test_a_dueling_network_adds_a_value_to_centred_advantages():
    agent = small("dqn", hidden_sizes=())
    kernel, bias = agent.actor.trainable_weights
    kernel.assign(0 * kernel), bias.assign([1, 2, 6, 10])
    np.testing.assert_allclose(agent.actor(np.ones((1, 3)))[0], [8, 9, 13], rtol=1e-6)
    assert agent.value(np.ones(3)) == pytest.approx(13) and agent.act(np.ones(3)) == 1


@pytest.mark.parametrize(("envs", "transitions", "updates"), [(1, 4, 1), (4, 4, 1), (2, 4, 3)])
def test_the_target_and_epsilon_count_environment_steps(eager, envs, transitions, updates):
    keys = {"transitions_per_step": transitions, "gradient_updates_per_step": updates}
    keys |= {"num_envs": envs, "block_steps": 1, "warmup_steps": 0, "target_update_interval": 12}
    agent, copied = small("dqn", **keys, exploration_rate=LinearSchedule(1, 0, 40)), []

    def note(epoch, logs):
        if (flat(agent.critic.weights) == flat(agent.target_critic.weights)).all():
            copied.append(agent.step)

    logs = agent.learn(keras.callbacks.LambdaCallback(on_epoch_end=note)).history
    assert copied == [12, 24]
    assert logs["exploration_rate"] == pytest.approx(1 - np.arange(0, 32, 4) / 40)


@pytest.mark.parametrize("environment", ["CartPole-v1", "agents/CartPole-v1"])
def test_each_environment_draws_its_own_epsilon(environment):
    keys = {"num_envs": 2, "warmup_steps": 0, "block_steps": 1000, "dueling": False}
    agent = small("dqn", environment=environment, **keys, exploration_rate=0.6)
    agent.actor.weights[-1].assign([1e6, 0])
    strays = rollout(agent)[0].action[..., 0]
    np.testing.assert_allclose(strays.mean(axis=0), 0.3, atol=0.03)
    assert abs(np.corrcoef(strays.T)[0, 1]) < 0.06


@pytest.mark.parametrize(
    "keys",
    [
        {"environment": Doors, "num_envs": 2},
        {"environment": Doors, "num_envs": 2, "workers": 2, "env_kwargs": {"where": "method"}},
        {"environment": CompiledDoors, "num_envs": 2},
        *({"environment": vector(mode.name)} for mode in AutoresetMode),
    ],
)
def test_random_actions_obey_the_mask_and_a_row_has_the_next_one(keys):
    agent = small("dqn", **keys, action_mask=True, warmup_steps=0, block_steps=15)
    batch, _ = rollout(agent)
    assert np.take_along_axis(batch.mask, batch.action.astype(int), axis=2).all()
    assert len(np.unique(batch.action)) == 4
    goes_on = ~batch.ended[:-1]
    assert_same(batch.next_mask[:-1][goes_on], batch.mask[1:][goes_on])


@pytest.mark.parametrize("environment", [Doors, *(vector(mode.name) for mode in AutoresetMode)])
def test_an_episodes_last_row_has_its_own_mask_and_not_the_resets(environment):
    batch, _ = rollout(small("dqn", environment=environment, action_mask=True, block_steps=15))
    assert batch.ended.sum() > 9 and not batch.next_mask[batch.ended].any()


def test_it_learns_the_values_of_allowed_actions_and_ships_with_its_mask(tmp_path):
    keys = {"hidden_sizes": (32,), "block_steps": 100, "transitions_per_step": 1, "batchsize": 64}
    keys |= {"adam_critic_alpha": LinearSchedule(0.01, 0, 4000), "target_update_interval": 50}
    keys |= {"gamma": 0.5, "huber_delta": 99, "buffer_size": 4000, "total_steps": 4000}
    agent = small("dqn", tmp_path / "run", environment=Doors, action_mask=True, **keys)
    agent.learn()
    # The better of two open doors pays 10/3 on average, and half of the episodes go on from here.
    assert agent.value([3], mask=[1, 1, 0, 0]) == pytest.approx(2 + 0.5 * 0.5 * 10 / 3, abs=0.25)
    assert evaluate_policy(tmp_path / "run", episodes=100).mean_return > 12.5
    np.testing.assert_allclose(
        agent.action_distribution([3], [1, 0, 1, 0]).prob([1, 2, 3]), [0.31, 0, 0.69], atol=0.01
    )
    folder = tmp_path / "run/models/last"
    assert load_policy(folder)([0], mask=[1, 0, 1, 0]) == 3
    shipped = keras.models.load_model(folder / "policy.h5", compile=False)
    inputs = {"observation": np.zeros((1, 1)), "action_mask": np.float32([[1, 0, 1, 0]])}
    assert np.argmax(shipped(inputs)) == 2
    assert export_policy(folder, "savedmodel", tmp_path / "out") < 1e-4
    loaded = DQNAgent.load(folder)
    assert_same(loaded.target_critic.get_weights(), agent.critic.get_weights())


@pytest.mark.parametrize(
    ("space", "said"),
    [
        (spaces.Box(0, 1), "is continuous. SAC, TD3"),
        (spaces.MultiDiscrete([2, 2]), "is not one choice. PPO, TRPO and"),
    ],
)
def test_other_action_spaces_are_sent_to_the_agents_that_fit(space, said):
    with pytest.raises(UsageError, match=said):
        small("dqn", environment=lambda: AnySpaces(Mimic().observation_space, space))


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("dqn --env Pendulum-v1", "SAC"),
        ("sac --env CartPole-v1", "DQN"),
        ("sac --env Pendulum-v1 --set hindsight=True", "It fits a Dict observation"),
        ("ppo --env agents/BitFlip-v0 --set hindsight=True", "SAC, DQN, TD3 and DDPG have it"),
        ("dqn --cfg cartpole --set buffer_size=1000000000000", "GB"),
    ],
)
def test_what_does_not_fit_exits_2_and_leaves_nothing(in_tmp, capsys, command, said):
    algorithm, *arguments = command.split()
    assert main(algorithm, arguments) == 2
    assert said in capsys.readouterr().err and not list(in_tmp.iterdir())


@pytest.mark.parametrize("environment", ["CartPole-v1", "agents/CartPole-v1"])
def test_a_random_action_lasts_about_as_long_as_asked(environment):
    keys = {"warmup_steps": 0, "block_steps": 2000, "dueling": False, "exploration_repeat": 4}
    agent = small("dqn", environment=environment, **keys, exploration_rate=0.1)
    agent.actor.weights[-1].assign([10, 0])
    strays = np.pad(rollout(agent)[0].action.ravel(), 1)
    lengths = np.diff(np.diff(strays).nonzero()[0])[::2]
    assert np.median(lengths) == 4 and len(lengths) == pytest.approx(16_000 * 0.1 / 4 / 2, rel=0.2)


@pytest.mark.parametrize("masked", [True, False])
def test_a_resume_may_turn_masks_on_or_off(eager, tmp_path, masked):
    taxi = load_config("taxi", "dqn")["environment"]
    small("dqn", tmp_path, environment=taxi, action_mask=not masked).learn()
    agent = DQNAgent.resume(tmp_path, {"action_mask": masked, "total_steps": 48}, quiet=True)
    agent.learn()
    rows = np.arange(48)
    masks = np.asarray(agent.replay.read(rows, rows, rows).next_mask)
    assert (masks[:32].all() and not masks[32:].all()) if masked else masks.size == 0
