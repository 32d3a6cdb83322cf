import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from agents import DDPGAgent, load_policy, off_policy
from agents.acting.carries import CorrelatedNoise
from agents.errors import UsageError
from agents.replay.sampler import Sampler
from agents.replay.store import Sample
from tests.probes import AnySpaces, Counting
from tests.small import assert_same, flat, on_own_schedules, rollout, small

# A large epsilon keeps Adam from hiding a gradient's size.
LOUD = {"adam_actor_alpha": 0.5, "adam_critic_alpha": 0.3, "gamma": 0.8, "tau": 0.3}
LOUD |= {"adam_actor_epsilon": 0.01, "adam_critic_epsilon": 0.2, "activation": "tanh"}
LOUD |= {"actor_regloss_factor": 2, "critic_regloss_factor": 5}
LOUD |= {"clip_policy_gradient_norm": 0.1, "clip_critic_gradient_norm": 0.4}


def random_samples(updates=4, size=6):
    rng = np.random.default_rng(0)

    def draw(*shape):
        return rng.uniform(-1, 1, (updates, size, *shape)).astype(np.float32)

    samples = Sample((draw(3),), draw(2), 3 * draw(), (draw(3),), draw() > 0.3, 1 + draw())
    return samples, rng.integers(99, size=(updates, 2), dtype=np.int32)


def plain_updates(agent, samples, seeds, target_noise=lambda action, seed: action, delay=1):
    """The papers' equations, with nothing of ours but the networks. Gives each update's errors."""
    c, all_errors = agent.config, []
    actor_adam = keras.optimizers.Adam(c.adam_actor_alpha, epsilon=c.adam_actor_epsilon)
    critic_adam = keras.optimizers.Adam(c.adam_critic_alpha, epsilon=c.adam_critic_epsilon)

    def step(adam, tape, loss, network, norm):
        variables = network.trainable_variables
        adam.apply(tf.clip_by_global_norm(tape.gradient(loss, variables), norm)[0], variables)

    for n, seed in enumerate(seeds):
        (s,), a, r, (s2,), done, w, *_ = tf.nest.map_structure(lambda x, n=n: x[n], samples)
        q2 = agent.target_critic([s2, np.asarray(target_noise(agent.target_actor(s2), seed))])
        y = r + np.float32(c.gamma) * ~done * np.min(q2, axis=1)
        with tf.GradientTape() as tape:
            errors = [y - q for q in tf.unstack(agent.critic([s, a]), axis=1)]
            loss = sum(0.5 * tf.reduce_mean(w * error**2) for error in errors)
            loss += c.critic_regloss_factor * sum(agent.critic.losses)
        step(critic_adam, tape, loss, agent.critic, c.clip_critic_gradient_norm)
        all_errors.append(np.abs(errors).mean(axis=0))
        if (n + 1) % delay:
            continue
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(agent.critic([tf.constant(s), agent.actor(s)])[:, 0])
            loss += c.actor_regloss_factor * sum(agent.actor.losses)
        step(actor_adam, tape, loss, agent.actor, c.clip_policy_gradient_norm)
        targets = agent.target_actor.weights + agent.target_critic.weights
        for target, source in zip(targets, agent.actor.weights + agent.critic.weights, strict=True):
            target.assign((1 - c.tau) * target + c.tau * source)
    return all_errors


def assert_follows_the_paper(algorithm, keys, **differences):
    ours, plain = small(algorithm, **LOUD | keys), small(algorithm, **LOUD | keys)
    assert_same(ours.actor.get_weights(), ours.target_actor.get_weights())
    assert_same(ours.critic.get_weights(), ours.target_critic.get_weights())
    # Large weights, and targets of their own, so that using the wrong network shows.
    rng = np.random.default_rng(1)
    for pair in zip(ours.trainable_weights, plain.trainable_weights, strict=True):
        value = rng.normal(size=pair[0].shape)
        pair[0].assign(value), pair[1].assign(value)
    samples, seeds = random_samples()
    errors, _ = ours.improve(samples, seeds, ours.config.settings_at(0))
    expected = plain_updates(plain, samples, seeds, **differences)
    np.testing.assert_allclose(errors, expected, atol=1e-4)
    np.testing.assert_allclose(flat(ours.weights), flat(plain.weights), atol=1e-4)


def test_the_compiled_updates_are_the_papers():
    assert_follows_the_paper("ddpg", {})


def test_replay_holds_the_action_that_the_environment_felt(eager):
    agent = small("ddpg", environment=lambda: Counting(low=2.0, high=6.0), noise_sigma=3)
    agent.learn()
    _, sample = Sampler(agent.replay).sample(np.random.default_rng(0), (1, 500))
    assert (sample.action.min(), sample.action.max()) == (-1, 1)
    np.testing.assert_allclose(4 + 2 * sample.action[0, :, 0], sample.next_observation[0][0, :, 1])


def test_the_warm_up_is_uniform_and_learns_nothing():
    agent = small("ddpg", warmup_steps=4000, block_steps=500, noise_sigma=0)
    before, (batch, settings) = flat(agent.weights), rollout(agent)
    agent.update(batch, settings)
    np.testing.assert_allclose(np.quantile(batch.action, [0, 0.25, 1]), [-1, -0.5, 1], atol=0.03)
    assert (flat(agent.weights) == before).all()


@pytest.mark.parametrize(("noise", "carries"), [("ou", [CorrelatedNoise(0.7)]), ("gaussian", [])])
def test_the_noise_follows_its_kind_and_its_schedule(noise, carries):
    agent = DDPGAgent(on_own_schedules("ddpg", noise=noise, noise_theta=0.3, warmup_steps=0))
    explorations = [agent.exploration(agent.config.settings_at(s)) for s in (0, 16, 10**6)]
    assert [each.scale for each in explorations] == pytest.approx([0.3, 0.2, 0.1])
    assert agent.carries() == carries


@pytest.mark.parametrize(
    ("envs", "block", "transitions", "updates"), [(1, 1, 1, 1), (1, 2, 4, 3), (3, 2, 2, 1)]
)
def test_the_ratio_of_updates_to_steps_is_as_configured(eager, envs, block, transitions, updates):
    keys = {"transitions_per_step": transitions, "gradient_updates_per_step": updates}
    agent = small("ddpg", **keys, num_envs=envs, block_steps=block, warmup_steps=0, total_steps=4)
    agent.learn()
    assert int(agent.critic_optimizer.iterations) * transitions == agent.step * updates


def test_large_minibatches_are_split_over_calls(eager, monkeypatch):
    def sizes(agent):
        found, improve = [], agent.improve
        agent.improve = lambda *given: found.append(given[0].reward.shape) or improve(*given)
        agent.learn()
        assert agent.critic_optimizer.iterations == 6
        return found

    keys = {"block_steps": 6, "warmup_steps": 0}
    assert sizes(small("ddpg", **keys)) == [(6, 8)]
    monkeypatch.setattr(off_policy, "_BYTES_A_CALL", 5 * 8 * 37)  # five minibatches of Drift's rows
    assert sizes(small("ddpg", **keys)) == [(3, 8)] * 2


@pytest.mark.parametrize(("noise", "correlation"), [("ou", 0.85), ("gaussian", 0)])
def test_a_saved_policy_samples_with_the_noise_of_its_training(tmp_path, noise, correlation):
    agent = small("ddpg", environment=Counting, noise=noise, noise_sigma=0.05)
    policy, rng = load_policy(agent.save_model(tmp_path)), np.random.default_rng(0)
    actions = np.ravel([policy.sample([0, 0], rng) for _ in range(4000)])
    assert np.corrcoef(actions[1:], actions[:-1])[0, 1] == pytest.approx(correlation, abs=0.04)
    starts = [policy.reset() or policy.sample([0, 0], rng) for _ in range(1000)]
    assert np.std(starts) == pytest.approx(0.05, rel=0.1)


def test_evaluation_does_not_disturb_training(eager):
    plain, evaluated = (
        small("ddpg", total_steps=48),
        small("ddpg", total_steps=48, eval_interval=16),
    )
    plain.learn()
    assert None not in evaluated.learn().history["eval_return"]
    assert_same(evaluated.get_weights(), plain.get_weights())
    assert_same(evaluated.replay.state(), plain.replay.state())


@pytest.mark.parametrize("algorithm", ["ddpg", "td3", "sac"])
@pytest.mark.parametrize(
    ("space", "fault"), [(spaces.Discrete(3), "discrete"), (spaces.Box(0, np.inf), "unbounded")]
)
def test_other_action_spaces_are_sent_to_the_agents_that_fit(algorithm, space, fault):
    with pytest.raises(UsageError, match=re.escape(f"{fault}. PPO, TRPO")):
        small(algorithm, environment=lambda: AnySpaces(spaces.Discrete(2), space))


class PaidLater(Counting):
    """The first action is paid a step later, and most if it was 0.5."""

    def step(self, action):
        reward = -abs(self.first - 0.5) if self.time else 0.0
        self.first = float(action[0])
        observation, _, *rest = super().step(action)
        return observation, reward, *rest


@pytest.mark.parametrize("algorithm", ["ddpg", "td3"])
def test_it_learns_through_the_target_with_prioritised_replay(algorithm):
    keys = {"environment": lambda: PaidLater(length=2), "hidden_sizes": (32, 32), "tau": 0.05}
    keys |= {"block_steps": 50, "transitions_per_step": 1, "batchsize": 64, "warmup_steps": 400}
    agent = small(
        algorithm, **keys, adam_actor_alpha=3e-4, prioritized_replay=True, total_steps=3000
    )
    agent.learn()
    assert agent.act([0, 0])[0] == pytest.approx(0.5, abs=0.1)
    assert len(np.unique(agent.replay.state()["priorities"]["masses"])) > 500
    assert agent.improve.trace_count == 1


@pytest.mark.parametrize("algorithm", ["ddpg", "td3"])
@pytest.mark.parametrize(("layer_norm", "growth"), [(False, 10), (True, 1)])
def test_layer_norm_levels_off_the_critics_but_not_the_actor(algorithm, layer_norm, growth):
    agent = small(algorithm, critic_layer_norm=layer_norm)
    rng = np.random.default_rng(0)
    far = [rng.normal(size=(8, size)).astype(np.float32) for size in (3, 2)]
    for critic in (agent.critic, agent.target_critic):
        near, further = (np.asarray(critic([scale * x for x in far])) for scale in (100, 1000))
        np.testing.assert_allclose(further, growth * near, rtol=1e-3)
        assert near.std() > 0
    assert len(agent.actor.weights) == 4


def test_a_critic_with_layer_norm_trains_and_loads(eager, tmp_path):
    trained = small("td3", critic_layer_norm=True)
    trained.learn()
    folder = trained.save_model(tmp_path)
    fresh = small("td3", critic_layer_norm=True, seed=1)
    fresh.load_model(folder)
    assert_same(fresh.critic.get_weights(), trained.critic.get_weights())
    with pytest.raises(UsageError, match="critic_layer_norm"):
        small("td3", critic_layer_norm=False).load_model(folder)
