"""`critic_only`, `max_action_change` and `action_change_penalty`, with every agent and feature."""

import keras
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformReward
from keras import layers

import agents
from agents.errors import UsageError
from tests.plants import Valve, jumpy, without_secret
from tests.shipping import samples, seasoned
from tests.small import FOR_A_BOX, assert_same, long, rollout, small

MOST = (0.3, 0.05)
HIDDEN = {"environment": "tests.plants:Valve", "critic_only": ["a_secret"]}
LIMITED = {
    "environment": "tests.plants:Valve",
    "env_kwargs": {"most": MOST},
    "max_action_change": MOST,
}
BOTH = HIDDEN | LIMITED | {"action_change_penalty": 0.5}


def encoder(shape):
    return keras.Sequential([keras.Input(shape), layers.Dense(4)])


@pytest.mark.parametrize(
    ("algorithm", "keys"),
    [
        *((x, {}) for x in FOR_A_BOX),
        ("ppo", {"encoder_model": encoder}),
        ("ppo", {"memory": "gru", "memory_size": 3, "frame_stack": 2}),
        long("cpo", {"memory": "lstm", "memory_size": 3}),
    ],
)
def test_only_the_critic_reads_the_secret_and_the_limit_holds(eager, tmp_path, algorithm, keys):
    with small(algorithm, tmp_path, **BOTH, **keys, total_steps=64, tb_log_graph=True) as agent:
        agent.learn()
    (one,) = samples(Valve.observation_space, 1)
    other, policy = one | {"a_secret": np.float32([99, 101])}, agents.load_policy(tmp_path)
    actions = []
    for observation in (one, other, {"place": one["place"]}):
        policy.reset()
        agent.reset()
        actions += [policy(observation), agent.act(observation)]
    assert not np.ptp(actions, axis=0).any() and agent.value(one) != agent.value(other)
    for environment in (None, without_secret):
        result = agents.evaluate_policy(tmp_path, environment, episodes=2, stochastic=True)
        assert 0 < result.mean_action_change <= np.mean(MOST)
    assert_same(
        type(agent).load(tmp_path, keys).normalizer.features.state(),
        agent.normalizer.features.state(),
    )


@pytest.mark.parametrize("algorithm", ["ppo", long("sac")])
def test_workers_and_a_resume_change_no_bit(tmp_path, algorithm):
    keys = BOTH | {"num_envs": 2}
    (whole := small(algorithm, **keys, total_steps=96)).learn()
    with small(algorithm, tmp_path, **keys, total_steps=48, workers=2) as first:
        first.learn()
    resumed = type(whole).resume(tmp_path, {"total_steps": 96, "workers": 0}, quiet=True)
    resumed.learn()
    assert_same(whole.get_weights(), resumed.get_weights())


@pytest.mark.parametrize("environment", ["Pendulum-v1", "agents/Pendulum-v1"])
def test_the_sample_is_stored_and_the_networks_read_what_was_applied(eager, environment):
    steps, _ = rollout(small(environment=environment, max_action_change=0.2, clip_eplength=8))
    before, after = (parts[0][:, 0, :2] for parts in (steps.observation, steps.next_observation))
    sampled, begins = steps.action[:, 0, 0], np.arange(16) % 8 == 0
    assert not before[begins].any() and (before[~begins] == np.roll(after, 1, 0)[~begins]).all()
    near = np.clip(sampled, before[:, 0] - 0.1, before[:, 0] + 0.1)
    np.testing.assert_allclose(
        after[:, 0], np.clip(np.where(begins, sampled, near), -1, 1), atol=1e-5
    )
    assert np.abs(np.diff(sampled)).max() > 0.5 and (after[:, 1] == 1).all()


def test_the_penalty_has_no_unit_and_leaves_the_logs_raw():
    def fines(unit):
        keys = {"env_wrappers": [(TransformReward, {"func": lambda x: unit * (x + 7)})]}
        agent = small(**keys, action_change_penalty=2, normalize_observations=False)
        learned, raw = rollout(agent)[0], agent.transitions
        return (raw.reward - learned.reward)[:, 0] / unit, raw.reward.std() / unit, raw

    found, spread, steps = fines(1)
    np.testing.assert_allclose(fines(1e-6)[0], found, rtol=1e-6)
    moves = np.square(np.diff(np.clip(steps.action[:, 0], -1, 1), axis=0)).mean(axis=1)
    np.testing.assert_allclose(found, [0, *(2 * spread * moves * ~steps.ended[:-1, 0])], rtol=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "key"),
    [("ppo", "demonstrations"), long("sac", "demonstrations"), long("lbpo", "safe_start")],
)
def test_the_limit_holds_while_a_jumpy_controller_is_cloned(algorithm, key):
    agent = small(algorithm, **BOTH, **{key: jumpy}, demonstration_steps=100, eval_episodes=2)
    assert agents.evaluate_policy(agent, episodes=2).mean_action_change <= np.mean(MOST)


@pytest.mark.parametrize("format", ["onnx", long("litert"), long("savedmodel")])
def test_shipped_forms_keep_the_limit_and_lack_the_secret(tmp_path, format):
    agent = seasoned(**BOTH)
    assert agent.export(tmp_path / "policy", format) < 1e-4
    assert "a_secret" not in (tmp_path / "policy.json").read_text()
    model = keras.models.load_model(agent.save_model(tmp_path) / "policy.h5", compile=False)
    held, policy = np.zeros((1, 3)), agent.policy()
    for observation in samples(Valve.observation_space, 5):
        found = model({"place": observation["place"][None], "previous_action": held})
        held = found["next_previous_action"].numpy()
        np.testing.assert_allclose(found["output"][0], policy(observation), atol=1e-5)


@pytest.mark.parametrize(
    ("algorithm", "keys", "message"),
    [
        ("ppo", HIDDEN | {"critic_only": "a_secert"}, "'a_secert', which the observation lacks"),
        ("ppo", HIDDEN | {"critic_only": "a_secret,place"}, "names all of"),
        ("ppo", {"critic_only": ["x"]}, "is no Dict"),
        ("dqn", HIDDEN, "never reads critic_only"),
        ("ppo", {"environment": "CartPole-v1", "max_action_change": 1}, "max_action_change needs"),
        ("dqn", {"action_change_penalty": 1}, "action_change_penalty needs continuous"),
        ("sac", {"max_action_change": [1, 2, 3]}, "has 3 values, and the actions 2"),
        ("ppo", {"max_action_change": 0}, "must be a number > 0"),
    ],
)
def test_bad_keys_are_named(algorithm, keys, message):
    with pytest.raises(UsageError, match=message):
        small(algorithm, **keys)


def test_the_limit_survives_rounding_far_from_zero():
    space = Box(1000, 1010, (1,))
    policy = seasoned(spaces=(Box(-1, 1, (2,)), space), max_action_change=0.01).policy()
    rng = np.random.default_rng(0)
    actions = [policy.sample(x, rng) for x in samples(policy.observation_space, 300)]
    assert 0.009 < np.abs(np.diff(np.float64(actions), axis=0)).max() <= 0.01
