import keras
import numpy as np
import pytest
import tensorflow as tf

from agents.config import StepLambda
from agents.maths.minibatches import minibatch_rows
from tests.probes import Counting, Mimic
from tests.small import flat, rollout, small

# Each term is large enough to show. So is Adam's epsilon, or Adam would hide a gradient's size.
LOUD = {"rollout": 22, "num_envs": 2, "batchsize": 8, "epochs": 2, "gamma": 0.9, "gae_lambda": 0.7}
LOUD |= {"adam_actor_alpha": 0.5, "adam_critic_alpha": 0.3, "ppo_clip": 0.05, "vest_clip": 0.1}
LOUD |= {"adam_actor_epsilon": 0.1, "adam_critic_epsilon": 0.2, "entropy_factor": 0.3}
LOUD |= {"actor_regloss_factor": 2, "critic_regloss_factor": 5, "value_loss_factor": 0.6}
LOUD |= {"clip_policy_gradient_norm": 0.3, "clip_critic_gradient_norm": 9, "clip_eplength": 4}
LOUD |= {"normalize_observations": False, "normalize_rewards": False}


def encoder(input_shape):
    dense = keras.layers.Dense(4, "tanh", kernel_regularizer="l2")
    return keras.Sequential([keras.Input(input_shape), dense])


def plain_estimates(agent, batch, lam):
    """Values and advantages `[T * N]`, by the loop in the paper."""
    gamma, (steps, count) = agent.config.gamma, batch.reward.shape
    value, next_value = (
        agent.critic(parts[0].reshape(steps * count, -1)).numpy().reshape(steps, count)
        for parts in (batch.observation, batch.next_observation)
    )
    advantage = np.zeros((steps + 1, count), np.float32)
    for t in reversed(range(steps)):
        delta = batch.reward[t] + gamma * ~batch.terminated[t] * next_value[t] - value[t]
        advantage[t] = delta + gamma * lam * ~batch.ended[t] * advantage[t + 1]
    return value.ravel(), advantage[:-1].ravel()


def plain_update(agent, batch):
    """The paper's equations, one minibatch at a time, with nothing of ours but the networks."""
    c, log_std = agent.config, agent.log_std_stateless
    observation, action = batch.observation[0].reshape(-1, 3), batch.action.reshape(-1, 2)
    of_actor = [*agent.actor.trainable_variables, log_std]
    critic_head = agent.critic.layers[-1] if c.encoder_model else agent.critic
    of_critic = critic_head.trainable_variables
    actor_adam = keras.optimizers.Adam(c.adam_actor_alpha, epsilon=c.adam_actor_epsilon)
    critic_adam = keras.optimizers.Adam(c.adam_critic_alpha, epsilon=c.adam_critic_epsilon)

    def log_prob(rows):
        z = (action[rows] - agent.actor(observation[rows])) / tf.exp(log_std)
        return tf.reduce_sum(-0.5 * z * z - log_std, axis=1)

    def standard(x):
        return (x - x.mean()) / x.std()

    old_log_prob, old_value = log_prob(slice(None)).numpy(), plain_estimates(agent, batch, 1)[0]
    order = minibatch_rows(agent.update_rng(), c.rollout, c.batchsize, c.epochs)
    for number, epoch in enumerate(order):
        if number == 0 or c.recompute_advantages:
            value, advantage = plain_estimates(agent, batch, c.gae_lambda)
            lam = 1 if c.value_target == "monte_carlo" else c.gae_lambda
            target = value + plain_estimates(agent, batch, lam)[1]
        for rows in (rows[rows >= 0] for rows in epoch):
            forms = {True: standard(advantage[rows]), "rollout": standard(advantage)[rows]}
            a = forms.get(c.normalize_advantages, advantage[rows])
            with tf.GradientTape() as tape:
                ratio = tf.exp(log_prob(rows) - old_log_prob[rows])
                clipped = tf.clip_by_value(ratio, 1 - c.ppo_clip, 1 + c.ppo_clip)
                loss = -tf.reduce_mean(tf.minimum(ratio * a, clipped * a))
                loss -= c.entropy_factor * tf.reduce_mean(log_std)
                loss += c.actor_regloss_factor * sum(agent.actor.losses)
                v, bound = agent.critic(observation[rows])[:, 0], c.vest_clip or np.inf
                near = old_value[rows] + tf.clip_by_value(v - old_value[rows], -bound, bound)
                errors = tf.maximum((v - target[rows]) ** 2, (near - target[rows]) ** 2)
                loss += c.value_loss_factor * tf.reduce_mean(errors)
                loss += c.critic_regloss_factor * sum(critic_head.losses)
            for_actor, for_critic = tape.gradient(loss, (of_actor, of_critic))
            for_actor, _ = tf.clip_by_global_norm(for_actor, c.clip_policy_gradient_norm)
            for_critic, _ = tf.clip_by_global_norm(for_critic, c.clip_critic_gradient_norm)
            actor_adam.apply(for_actor, of_actor)
            critic_adam.apply(for_critic, of_critic)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"encoder_model": encoder, "normalize_advantages": "rollout", "shared_log_std": True}
        | {"value_target": "monte_carlo", "vest_clip": None},
        {"recompute_advantages": True, "normalize_advantages": False, "log_std_init": 0.5},
    ],
    ids=["defaults", "shared encoder", "recomputed"],
)
def test_the_compiled_update_is_the_papers(keys):
    ours, plain = small(**LOUD | keys), small(**LOUD | keys)
    batch, settings = rollout(ours)
    assert batch.terminated.any() and batch.truncated.any() and np.abs(batch.action).max() > 1
    before = flat(ours.weights)
    figures = ours.update(batch, settings)
    plain_update(plain, batch)
    assert figures["clip_fraction"] > 0
    assert np.abs(flat(ours.weights) - before).max() > 0.1
    np.testing.assert_allclose(flat(ours.weights), flat(plain.weights), atol=2e-4)


def test_schedules_change_the_update_after_its_only_trace():
    def at_first(value, later=0):
        return StepLambda(lambda step: value if step < 32 else later)

    rates = dict.fromkeys(["adam_actor_alpha", "adam_critic_alpha"], at_first(0.01, 1e-30))
    agent, seen = small(**rates, entropy_factor=at_first(0.5), total_steps=64), []
    watch = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: seen.append(flat(agent.weights)))
    history = agent.learn([watch]).history
    assert np.any(np.diff(seen, axis=0), axis=1).tolist() == [True, False, False]
    assert np.sign(history["actor_losses/entropy_loss"]).tolist() == [-1, -1, 0, 0]
    assert history["optimizer/actor_lr"] == [0.01, 0.01, 1e-30, 1e-30]
    assert agent.improve.trace_count == 1


def test_target_kl_ends_the_update_before_the_minibatch_that_is_over():
    agent = small(**LOUD, target_kl=1e-6)
    assert agent.update(*rollout(agent))["stopped_early"] == 1
    assert agent.actor_optimizer.iterations == agent.critic_optimizer.iterations == 1


@pytest.mark.parametrize("keys", [{"rollout": 1}, {"rollout": 3, "batchsize": 2}])
def test_a_minibatch_of_one_and_rewards_without_spread_are_harmless(eager, keys):
    agent = small(environment=lambda: Counting(length=1), total_steps=3, **keys)
    before = flat(agent.weights)
    agent.learn()
    assert 0 < np.abs(flat(agent.weights) - before).max() < 0.01


def test_it_learns_a_discrete_choice():
    keys = {"rollout": 128, "batchsize": 64, "adam_actor_alpha": 0.02, "total_steps": 3000}
    returns = small(environment=Mimic, **keys).learn().history["episode_return"]
    assert returns[0] < 0.65 and returns[-1] > 0.95


@pytest.mark.long
def test_it_learns_the_main_job():
    cfg = {"environment": "agents/ReachingDot-v0", "hidden_sizes": (64, 64), "rollout": 1024}
    history = small(**cfg, batchsize=64, epochs=3, total_steps=100_000).learn().history
    assert history["episode_return"][0] < 20
    assert np.mean(history["episode_return"][-5:]) > 90
