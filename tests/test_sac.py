import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import stats

from agents import export_policy, load_policy
from agents.acting.actions import ActionLayout
from agents.acting.heads import SquashedGaussian
from agents.errors import UsageError
from agents.saved_policy import rebuilt
from tests.probes import Counting
from tests.shipping import seasoned
from tests.small import assert_same, flat, rollout, small, small_cfg
from tests.test_ddpg import LOUD, PaidLater, random_samples

HEAD = ActionLayout(spaces.Box(-1, 1, (1,)), own_heads=[SquashedGaussian]).heads[0]


def plain_updates(agent, samples, seeds):
    """The paper's equations, with nothing of ours but the networks. Gives each update's errors."""
    c, all_errors = agent.config, []
    rates, momentum = c.settings_at(0), 0.5 if c.critic_batch_norm else 0.9
    actor_adam, alpha_adam = (
        keras.optimizers.Adam(rates["adam_actor_alpha"], beta, epsilon=c.adam_actor_epsilon)
        for beta in (momentum, 0.9)
    )
    critic_adam = keras.optimizers.Adam(
        rates["adam_critic_alpha"], momentum, epsilon=c.adam_critic_epsilon
    )
    # XLA has a generator of its own.
    draw = tf.function(lambda seed: tf.random.stateless_normal((2, 6, 2), seed), jit_compile=True)

    def step(adam, tape, loss, network, norm):
        variables = network.trainable_variables
        adam.apply(tf.clip_by_global_norm(tape.gradient(loss, variables), norm)[0], variables)

    def policy(s, noise):
        mean, log_std = tf.split(tf.cast(agent.actor(s), tf.float64), 2, axis=1)
        std = tf.exp(tf.minimum(log_std, 2))
        u = mean + std * tf.cast(noise, tf.float64)
        density = tf.exp(-((u - mean) ** 2) / (2 * std**2)) / (std * np.sqrt(2 * np.pi))
        log_pi = tf.reduce_sum(tf.math.log(density * tf.cosh(u) ** 2), axis=1)
        return tf.cast(tf.tanh(u), tf.float32), tf.cast(log_pi, tf.float32)

    for n, seed in enumerate(seeds):
        (s,), a, r, (s2,), done, w, *_ = tf.nest.map_structure(lambda x, n=n: x[n], samples)
        is_auto, (noise, next_noise) = c.entropy_factor == "auto", draw(seed)
        alpha = np.exp(agent.log_alpha.numpy()) if is_auto else c.entropy_factor
        a2, log_pi2 = policy(s2, next_noise)
        with tf.GradientTape() as tape:
            if c.critic_batch_norm:
                both = agent.critic([np.vstack([s, s2]), np.vstack([a, a2])], training=True)
                values, next_values = both[:6], both[6:]
            else:
                values, next_values = agent.critic([s, a]), agent.target_critic([s2, a2.numpy()])
            y = r + np.float32(c.gamma) * ~done * (np.min(next_values, axis=1) - alpha * log_pi2)
            errors = [y - q for q in tf.unstack(values, axis=1)]
            loss = sum(0.5 * tf.reduce_mean(w * error**2) for error in errors)
            loss += c.critic_regloss_factor * sum(agent.critic.losses)
        step(critic_adam, tape, loss, agent.critic, c.clip_critic_gradient_norm)
        all_errors.append(np.abs(errors).mean(axis=0))
        following = [] if c.critic_batch_norm else agent.target_critic.weights
        for target, source in zip(following, agent.critic.weights, strict=False):
            target.assign((1 - c.tau) * target + c.tau * source)
        if (n + 1) % c.policy_delay:
            continue
        with tf.GradientTape(persistent=True) as tape:
            action, log_pi = policy(s, noise)
            q = tf.reduce_min(agent.critic([tf.constant(s), action]), axis=1)
            loss = tf.reduce_mean(alpha * log_pi - q)
            loss += c.actor_regloss_factor * sum(agent.actor.losses)
            aim = -2 if c.target_entropy == "auto" else c.target_entropy
            alpha_loss = -agent.log_alpha * (np.mean(log_pi) + aim)
        step(actor_adam, tape, loss, agent.actor, c.clip_policy_gradient_norm)
        if is_auto:
            alpha_adam.apply(tape.gradient(alpha_loss, [agent.log_alpha]), [agent.log_alpha])
        else:
            agent.log_alpha.assign(np.log(alpha))
    return all_errors


@pytest.mark.parametrize(
    "keys",
    [
        {"policy_delay": 1, "entropy_factor_init": 1.0, "target_entropy": "auto"},
        {"policy_delay": 2, "entropy_factor": 0.3, "target_entropy": "auto"},
        {"policy_delay": 2, "entropy_factor_init": 1.0, "critic_batch_norm": True},
    ],
    ids=str,
)
def test_the_compiled_updates_are_the_papers(keys):
    keys = {k: x for k, x in (LOUD | keys).items() if k != "tau" or "critic_batch_norm" not in keys}
    ours, plain = small("sac", **keys), small("sac", **keys)
    assert len(ours.targets()) == ("critic_batch_norm" not in keys)
    for target, source in ours.targets():
        assert_same(source.get_weights(), target.get_weights())
    rng = np.random.default_rng(1)
    for pair in zip(ours.trainable_weights, plain.trainable_weights, strict=True):
        value = rng.normal(0, 0.5, pair[0].shape)
        pair[0].assign(value), pair[1].assign(value)
    samples, seeds = random_samples()
    errors, _ = ours.improve(samples, seeds, ours.config.settings_at(0))
    np.testing.assert_allclose(errors, plain_updates(plain, samples, seeds), atol=2e-4)
    np.testing.assert_allclose(flat(ours.weights), flat(plain.weights), atol=2e-4)


def test_the_density_is_that_of_the_actions_that_are_taken():
    scores = np.tile(np.float32([0.8, -0.2]), (20_000, 1))
    noise = np.sort(HEAD.draw(np.random.default_rng(0), (len(scores), 1), 1.0), axis=0)
    action, log_density = map(np.ravel, HEAD.reparameterized(tf.constant(scores), noise))
    np.testing.assert_allclose(action, HEAD.choose(scores, noise).ravel(), atol=1e-6)
    mass = np.cumsum(np.exp(log_density[1:]) * np.diff(action))
    np.testing.assert_allclose(mass, np.linspace(0, 1, len(mass)), atol=0.01)
    of_tfp = HEAD.distribution(tf.constant(scores[:1]), None).log_prob(action[9999])
    assert float(of_tfp[0, 0]) == pytest.approx(log_density[9999], abs=1e-4)


@pytest.mark.parametrize(("log_std", "held"), [(0, 0), (500, 2), (-500, -20)])
def test_the_density_stays_right_where_tanh_saturates_and_the_spread_is_bounded(log_std, held):
    scores, noise = tf.constant([[60.0, log_std]]), tf.constant([[1.0]])
    with tf.GradientTape() as tape:
        tape.watch(scores)
        action, log_density = HEAD.reparameterized(scores, noise)
    expected = stats.norm.logpdf(1) - held + 2 * np.log(np.cosh(60 + np.exp(held)))
    assert action == 1 and float(log_density[0]) == pytest.approx(expected, rel=1e-5)
    assert float(tape.gradient(log_density, scores)[0, 0]) == pytest.approx(2)


def test_the_entropy_does_not_depend_on_the_bounds(eager):
    class Unfelt(Counting):
        def step(self, action):
            return super().step(np.zeros(1, np.float32))

    narrow, wide = (
        small("sac", environment=lambda x=x: Unfelt(low=-x, high=x), policy_delay=1)
        for x in (0.01, 100.0)
    )
    entropies = [agent.learn().history["actor_entropy"][-1] for agent in (narrow, wide)]
    assert entropies[0] == entropies[1] and 0 < entropies[0] < np.log(2) + 0.3


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_correlated_noise_keeps_its_spread(correlation):
    keys = {"environment": lambda: Counting(length=10**6), "warmup_steps": 0, "block_steps": 1000}
    agent = small("sac", **keys, noise_correlation=correlation)
    agent.actor.set_weights([0 * x for x in agent.actor.get_weights()])
    noise = np.arctanh(rollout(agent)[0].action.ravel())
    assert noise.std() == pytest.approx(1, abs=0.06)
    assert np.corrcoef(noise[1:], noise[:-1])[0, 1] == pytest.approx(correlation, abs=0.04)


@pytest.mark.parametrize("critic", [{"tau": 0.05}, {"critic_batch_norm": True}], ids=str)
def test_it_learns_through_the_target_and_reaches_its_entropy(critic):
    keys = {"environment": lambda: PaidLater(length=2), "hidden_sizes": (32, 32), **critic}
    keys |= {"policy_delay": 1}
    keys |= {"block_steps": 50, "transitions_per_step": 1, "batchsize": 64, "warmup_steps": 400}
    agent = small("sac", **keys, adam_actor_alpha=5e-3, target_entropy=-0.3, total_steps=4000)
    logs = agent.learn().history
    assert agent.act([0, 0])[0] == pytest.approx(0.5, abs=0.12)
    assert np.mean(logs["actor_entropy"][-10:]) == pytest.approx(-0.3, abs=0.1)
    assert agent.improve.trace_count == 1


def test_every_shipped_form_gives_the_mean_without_noise(tmp_path):
    agent, observation = seasoned("sac"), np.float32([0.3, -1, 0.5])
    agent.log_alpha.assign(-3.0)
    folder, action = agent.save_model(tmp_path), agent.act(observation)
    mean = agent.actor(agent.normalizer.scaling((observation[None],))[0])[0, :2]
    np.testing.assert_allclose(action, 1 + 2 * np.tanh(mean), atol=1e-5)
    assert_same(load_policy(folder)(observation), action)
    shipped = keras.models.load_model(folder / "policy.h5", compile=False)
    np.testing.assert_allclose(shipped(observation[None])[0], action, atol=1e-5)
    assert export_policy(folder, "savedmodel", tmp_path / "out") < 1e-5

    rng, policy = np.random.default_rng(0), load_policy(folder)
    taken = [policy.sample(observation, rng)[0] for _ in range(500)]
    stated = agent.action_distribution(observation).sample(500, seed=(1, 2))[:, 0]
    assert stats.ks_2samp(taken, stated).pvalue > 0.01

    assert small("sac", model_load_path_prefix=folder).log_alpha.numpy() == -3
    with pytest.raises(UsageError, match="is a model of sac"):
        small("td3").load_model(folder)


def test_a_warm_start_takes_the_alpha_that_was_in_use_unless_one_is_given(eager, tmp_path):
    (fixed := small("sac", entropy_factor=0.05)).learn()
    warm = {"model_load_path_prefix": fixed.save_model(tmp_path)}
    for keys, alpha in [({}, 0.05), ({"entropy_factor_init": 0.3}, 0.3)]:
        assert np.exp(small("sac", **warm, **keys).log_alpha.numpy()) == pytest.approx(alpha)


def squashed(input_shape, output_dim):
    return keras.Sequential([keras.Input(input_shape), keras.layers.Dense(output_dim, "tanh")])


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"actor_model": squashed}, "without its tanh"),
        ({"target_entropy": 30}, "No policy reaches"),
        ({"target_update_interval": 1}, "called 'tau'"),
        ({"action_noise": 1}, "called 'noise_correlation'"),
    ],
)
def test_what_cannot_work_is_refused(keys, said):
    with pytest.raises(UsageError, match=said):
        small("sac", **keys)


def test_a_run_that_ends_in_its_warm_up_says_so():
    (agent := small("sac", warmup_steps=32)).learn()
    assert "Nothing was learned" in agent.closing_remarks()[0]


def test_acting_needs_no_room_for_a_replay(tmp_path):
    folder = small("sac").save_model(tmp_path)
    assert not hasattr(rebuilt(folder, small_cfg("sac", buffer_size=10**12)), "replay")
