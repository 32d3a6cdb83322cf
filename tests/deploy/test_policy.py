import json
import shutil

import keras
import numpy as np
import pytest
from gymnasium import spaces
from keras import layers

from agents import load_policy
from agents.errors import UsageError
from tests.probes import is_member, random_space
from tests.shipping import python_without, samples, seasoned
from tests.small import assert_same, small_cfg


@pytest.fixture(scope="module")
def agent():
    return seasoned(log_std_init=-2)


@pytest.fixture(scope="module")
def folder(agent, tmp_path_factory):
    return agent.save_model(tmp_path_factory.mktemp("run"))


def through(layer):
    return lambda shape, size: keras.Sequential([keras.Input(shape), layer(), layers.Dense(size)])


def test_an_action_is_the_actors_output_on_normalised_readings_in_the_boxs_units(agent, folder):
    policy, moments = load_policy(folder), agent.normalizer.features
    observations = np.random.default_rng(0).normal(0, 3, (20, 3)).astype(np.float32)
    seen = np.clip((observations - moments.mean) / np.sqrt(moments.var), -2, 2)
    expected = np.clip(1 + 2 * agent.actor(seen).numpy(), -1, 3)
    np.testing.assert_allclose(list(map(policy, observations)), expected, atol=1e-5)


def test_a_dense_policy_acts_where_tensorflow_cannot_be_imported(agent, folder):
    script = "import agents; print(agents.load_policy(sys.argv[1])([1, 2, 0.5]).tolist())"
    result = python_without(["tensorflow", "keras", "scipy"], script, folder)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == agent.act([1, 2, 0.5]).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_a_loaded_policy_acts_as_the_agent_in_any_spaces(seed, tmp_path):
    rng = np.random.default_rng(seed)
    observation_space, action_space = random_space(rng, images=True), random_space(rng)
    agent = seasoned(spaces=(observation_space, action_space))
    policy = load_policy(agent.save_model(tmp_path))
    for observation in samples(observation_space, 5):
        assert is_member(policy(observation), action_space)
        assert is_member(policy.sample(observation, rng), action_space)
        assert_same(policy(observation), agent.act(observation))


def test_a_sample_has_the_noise_of_training(folder):
    policy, rng, observation = load_policy(folder), np.random.default_rng(0), [0.25, 0.25, 0.25]
    noise = np.array([policy.sample(observation, rng) for _ in range(2000)]) - policy(observation)
    np.testing.assert_allclose(noise.std(axis=0), 2 * np.exp(-2), rtol=0.06)
    np.testing.assert_allclose(noise.mean(axis=0), 0, atol=0.03)


def test_a_layer_without_a_numpy_form_runs_in_tensorflow(tmp_path):
    agent = seasoned(actor_model=through(layers.UnitNormalization), jit_compile=False)
    assert agent.host_actor.recipe is None
    policy = load_policy(agent.save_model(tmp_path))
    np.testing.assert_allclose(policy([1, 2, 0.5]), agent.act([1, 2, 0.5]), atol=1e-5)


def test_an_actor_with_code_needs_its_config(tmp_path):
    keys = {"actor_model": through(lambda: layers.Lambda(keras.ops.sin)), "jit_compile": False}
    agent = seasoned(**keys)
    folder = agent.save_model(tmp_path)
    with pytest.raises(UsageError, match="Pass the training config"):
        load_policy(folder)
    policy = load_policy(folder, small_cfg(**keys, device="gpu:7"))
    np.testing.assert_allclose(policy([1, 2, 0.5]), agent.act([1, 2, 0.5]), atol=1e-5)


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        (np.zeros(4), r"shape \(4,\) instead of \(3,\)"),
        (np.zeros((1, 3)), r"shape \(1, 3\) instead of \(3,\)"),
        (0.0, r"shape \(\) instead of \(3,\)"),
        ((np.zeros(3), {}), "not an array"),
        ([0, np.nan, 0], "NaN"),
        (["1", "2", "3"], "not numeric"),
    ],
)
def test_a_wrong_observation_is_refused(folder, observation, message):
    with pytest.raises(UsageError, match=message):
        load_policy(folder)(observation)


def test_a_missing_key_is_named(tmp_path):
    space = spaces.Dict({"gear": spaces.Discrete(2), "speed": spaces.Box(0, 1, (2,))})
    policy = load_policy(seasoned(spaces=(space, spaces.Discrete(2))).save_model(tmp_path))
    with pytest.raises(UsageError, match=r"observation\['speed'\] is missing"):
        policy({"gear": 1})


@pytest.mark.parametrize("name", ["actor.h5", "env.npz", "logstd.npy", "model.json"])
def test_a_file_that_is_cut_short_or_missing_is_named(folder, tmp_path, name):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / name).write_bytes((folder / name).read_bytes()[:100])
    with pytest.raises(UsageError, match=name):
        load_policy(copy)
    (copy / name).unlink()
    with pytest.raises(UsageError, match=name):
        load_policy(copy)


def test_another_models_actor_is_refused(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    shutil.copy(copy / "critic.h5", copy / "actor.h5")
    with pytest.raises(UsageError, match="another model's file"):
        load_policy(copy)
