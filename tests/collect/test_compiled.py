import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from agents.envs import CompiledEnv, Step
from agents.envs.source import EnvSource
from agents.errors import RunError, UsageError
from tests.small import rollout, small


class CompiledCounting(CompiledEnv):
    """As `Counting`, but it ends early after an action above 3."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(0, 4, (1,))
    max_episode_steps = 3

    def reset(self, count, seed):
        return tf.zeros((count, 2))

    def step(self, state, action, seed):
        time = state[:, :1] + 1
        return Step(tf.concat([time, action], 1), time[:, 0], action[:, 0] > 3)


def test_rollouts_follow_the_actor_and_keep_their_order_across_calls():
    agent = small(environment=CompiledCounting, num_envs=4, rollout=28)
    agent.normalizer.update_observations((np.float32([[0, 1], [0.1, 5]]),))
    agent.actor.weights[-2].assign(50 * agent.actor.weights[-2])
    agent.log_std_stateless.assign([-20.0])
    quiet, _ = rollout(agent)
    applied = [agent.act(observation) for observation in quiet.observation[0][:, 0]]
    np.testing.assert_allclose(quiet.next_observation[0][:, 0, 1:], applied, atol=1e-5)
    assert np.ptp(applied) > 0.1

    agent.log_std_stateless.assign([0.5])
    noisy, _ = rollout(agent)
    batch = tf.nest.map_structure(lambda *both: np.concatenate(both), quiet, noisy)
    (now,), (after,) = batch.observation, batch.next_observation
    assert (after[..., 0] == now[..., 0] + 1).all() and (batch.reward == after[..., 0]).all()
    assert (now[1:] == after[:-1] * ~batch.ended[:-1, :, None]).all()
    assert (batch.truncated == (after[..., 0] == 3)).all() and batch.truncated.any()
    assert (batch.terminated == (after[..., 1] > 3)).all() and batch.terminated.any()
    assert np.abs(batch.action).max() > 1 and np.isnan(batch.cost).all()
    assert agent.rollouts.collector.program.trace_count == 1


def test_ou_noise_starts_again_with_each_episode_and_clip_eplength_truncates(eager):
    keys = {"environment": CompiledCounting, "num_envs": 2, "warmup_steps": 0, "clip_eplength": 2}
    batches = []
    for noise in ("gaussian", "ou"):
        agent = small("ddpg", **keys, noise=noise, noise_theta=0.25, noise_sigma=0.01)
        agent.actor.set_weights([0 * weight for weight in agent.actor.get_weights()])
        batches.append(rollout(agent)[0])
    draws, found = (batch.action for batch in batches)
    assert batches[1].truncated[:, 0].tolist() == [0, 1] * 4 and not batches[1].terminated.any()
    np.testing.assert_allclose(found[::2], draws[::2])
    np.testing.assert_allclose(found[1::2], draws[1::2] + 0.75 * found[::2], atol=1e-8)


def test_random_start_actions_count_towards_the_time_limit(eager):
    keys = {"environment": CompiledCounting, "num_envs": 64, "rollout": 192}
    batch, _ = rollout(small(**keys, random_start_actions=9))
    assert set(batch.observation[0][0, :, 0]) == {0, 1, 2}
    assert (batch.truncated == (batch.next_observation[0][..., 0] == 3)).all()


def test_a_nan_is_named_with_its_environment_and_step(eager):
    class Poisoned(CompiledCounting):
        def step(self, state, action, seed):
            is_bad = (state[:, 0] == 1) & [False, True]
            return Step(state + 1, tf.where(is_bad, np.nan, 0.0), tf.zeros(2, tf.bool))

    with pytest.raises(RunError, match="Environment 1 failed at step 4: The reward is NaN"):
        rollout(small(environment=Poisoned, num_envs=2, rollout=6))


def test_numpy_in_a_compiled_environment_is_explained():
    class Impure(CompiledCounting):
        def step(self, state, action, seed):
            return super().step(state, np.clip(action, 0, 1), seed)

    with pytest.raises(UsageError, match="TensorFlow operations alone"):
        rollout(small(environment=Impure))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("agents/CartPole-v1", "CartPole-v1"),
        ("agents/Pendulum-v1", "Pendulum-v1"),
        ("agents/ReachingDot-v0", "agents/ReachingDot-v0"),
    ],
)
def test_twins_agree_with_gymnasium_step_by_step(ours, theirs):
    source, env = EnvSource(ours), gymnasium.make(theirs)
    with source.make() as view:
        twin = source.compiled_form(view)
    assert (twin.observation_space, twin.action_space) == (env.observation_space, env.action_space)
    assert twin.max_episode_steps == env.spec.max_episode_steps
    env.action_space.seed(0)
    starts, rows = [], []
    for seed in range(3000):
        env.reset(seed=seed)
        starts.append(np.array(env.unwrapped.state))
        ended, action = seed >= 40, env.action_space.sample()
        while not ended:
            action = env.action_space.sample() if len(rows) % 30 == 0 else action
            state, step = np.array(env.unwrapped.state), env.step(action)
            rows.append((state, action, *step[:3]))
            ended = step[2] or step[3]
    state, action, observation, reward, terminated = map(np.array, zip(*rows, strict=True))
    seed, action = tf.constant([0, 1]), action.astype("int32" if action.ndim == 1 else "float32")
    step = twin.step(tf.constant(state, tf.float32), tf.constant(action), seed)
    np.testing.assert_allclose(twin.observe(step.state), observation, atol=1e-4)
    np.testing.assert_allclose(step.reward, reward, atol=1e-3)
    np.testing.assert_array_equal(step.terminated, terminated)
    quantiles = (np.quantile(of, [0, 0.5, 1], axis=0) for of in (twin.reset(3000, seed), starts))
    np.testing.assert_allclose(*quantiles, atol=0.1 * np.ptp(starts))


@pytest.mark.parametrize(
    ("state", "reward", "ends"),
    [([3, 0, 0, 0], 100, True), ([0, 0, 32, 0], -100, True), ([4, 4, 0, 0], -5 / 32, False)],
)
def test_reaching_dot_pays_as_stated(state, reward, ends):
    env = gymnasium.make("agents/ReachingDot-v0").unwrapped
    env.state = np.float32(state)
    assert env.step(np.float32([1, 0]))[1:3] == (reward, ends)
