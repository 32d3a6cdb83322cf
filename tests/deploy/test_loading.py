import json
import os
import shutil
import subprocess
import sys

import h5py
import keras
import numpy as np
import pytest

from agents import load_policy
from agents.errors import UsageError
from tests.probes import Counting
from tests.small import assert_same, small

OBSERVATIONS = np.random.default_rng(0).normal(5, [[1], [10], [1000]], (3, 3)).astype(np.float32)


def shaken(algorithm="ppo", **keys):
    """An agent whose every weight and moment is away from its first value."""
    agent, rng = small(algorithm, normalize_observations=True, **keys), np.random.default_rng(0)
    for weight in agent.weights:
        weight.assign(rng.normal(0, 0.5, weight.shape))
    agent.normalizer.update_observations((rng.normal(5, 2, (9, 3)),))
    return agent


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    agent = shaken()
    return agent, agent.save_model(tmp_path_factory.mktemp("saved"))


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved[1], tmp_path / "model")


@pytest.mark.parametrize("algorithm", ["ppo", "trpo", "td3"])
def test_saving_and_loading_changes_no_output(tmp_path, algorithm):
    agent = shaken(algorithm)
    folder = agent.save_model(tmp_path)
    assert folder == tmp_path / "models" / "0"
    other = small(algorithm, seed=1, model_load_path_prefix=folder)
    for name, network in agent.saved_networks().items():
        inputs = [OBSERVATIONS[:, : x.shape[1]] for x in network.inputs]
        inputs = inputs if len(inputs) > 1 else inputs[0]
        from_file = keras.models.load_model(folder / f"{name}.h5", compile=False)
        assert_same([getattr(other, name)(inputs), from_file(inputs)], [network(inputs)] * 2)
    assert_same(other.log_std_stateless.numpy(), np.load(folder / "logstd.npy"))
    assert_same(other.log_std_stateless.numpy(), agent.log_std_stateless.numpy())
    for act in (other.act, load_policy(folder)):
        assert_same(list(map(act, OBSERVATIONS)), list(map(agent.act, OBSERVATIONS)))


def test_policy_h5_acts_the_same_in_stock_keras_alone(saved, tmp_path):
    agent, folder = saved
    script = (
        "import sys; sys.modules['agents'] = None; import json, keras, numpy\n"
        "model = keras.models.load_model(sys.argv[1], compile=False)\n"
        "print(json.dumps(model(numpy.float32(json.loads(sys.argv[2]))).numpy().tolist()))"
    )
    command = [sys.executable, "-c", script, folder / "policy.h5", str(OBSERVATIONS.tolist())]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    np.testing.assert_allclose(found, list(map(agent.act, OBSERVATIONS)), atol=1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_files_of_keras_2_load(tmp_path, caplog):
    import tf_keras

    old = {}
    for name, size in [("actor", 2), ("critic", 1)]:
        stack = [tf_keras.layers.Dense(5, "tanh", input_shape=(3,)), tf_keras.layers.Dense(size)]
        old[name] = tf_keras.Sequential(stack)
        old[name].save(str(tmp_path / f"{name}.h5"))
    np.save(tmp_path / "logstd.npy", [-0.5])
    agent = small(model_load_path_prefix=tmp_path)
    np.testing.assert_allclose(agent.critic(OBSERVATIONS), old["critic"](OBSERVATIONS), atol=1e-5)
    expected = np.clip(1 + 2 * old["actor"](OBSERVATIONS), -1, 3)
    np.testing.assert_allclose(list(map(agent.act, OBSERVATIONS)), expected, atol=1e-5)
    assert agent.log_std_stateless.numpy().tolist() == [-0.5, -0.5]
    assert "not normalised" in caplog.text


@pytest.mark.parametrize("damage", ["missing", "cut short"])
@pytest.mark.parametrize("name", ["actor.h5", "critic.h5", "logstd.npy", "env.npz", "model.json"])
def test_a_bad_file_is_named_and_nothing_is_loaded(folder, name, damage):
    if damage == "missing":
        (folder / name).unlink()
    else:
        os.truncate(folder / name, (folder / name).stat().st_size // 2)
    agent = small()
    before = agent.get_weights()
    with pytest.raises(UsageError, match=f"{name} is .*(missing|damaged)"):
        agent.load_model(folder)
    assert_same(agent.get_weights(), before)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"environment": Counting}, "saved for the observation space"),
        ({"hidden_sizes": (6,)}, "weights of shapes"),
        ({"activation": "relu"}, "other layers"),
        ({"scale_actions": False}, "scale_actions=True"),
    ],
)
def test_a_model_for_another_agent_is_refused(saved, keys, message):
    agent = small(**keys)
    before = agent.get_weights()
    with pytest.raises(UsageError, match=message):
        agent.load_model(saved[1])
    assert_same(agent.get_weights(), before)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("name", ["actor.h5", "logstd.npy", "env.npz"])
def test_a_file_that_holds_code_is_refused_and_not_run(folder, name):
    trap = np.array([Trap(folder / "ran")])
    if name == "actor.h5":
        model = keras.Sequential([keras.Input((3,)), keras.layers.Lambda(lambda x: x[:, :2])])
        model.save(folder / name)
    else:
        (np.save if name == "logstd.npy" else np.savez)(folder / name, trap)
    for load in (load_policy, small().load_model):
        with pytest.raises(UsageError, match="holds code"):
            load(folder)
    assert not (folder / "ran").exists()


def test_an_architecture_that_imports_a_module_is_refused(folder):
    with h5py.File(folder / "actor.h5", "r+") as file:
        function = json.dumps({"class_name": "function", "module": "os", "config": "getcwd"})
        file.attrs["model_config"] = file.attrs["model_config"].replace('"tanh"', function)
    with pytest.raises(UsageError, match="an import of os"):
        small().load_model(folder)


def test_a_later_format_asks_for_an_upgrade(folder):
    (folder / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(UsageError, match="Upgrade keras-agents"):
        load_policy(folder)
