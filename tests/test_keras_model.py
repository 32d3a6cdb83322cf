"""What an agent does with the methods of `keras.Model`, and `Agent.load`."""

import copy
import json
import pickle
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

import agents
from agents import Agent, PPOAgent, TRPOAgent, evaluate_policy, load_policy
from agents.config import LinearSchedule
from agents.errors import UsageError
from tests.corridor import Corridor, Widened, corridors
from tests.probes import Counting
from tests.shipping import seasoned
from tests.small import FOR_A_BOX, assert_same, small

pytestmark = pytest.mark.usefixtures("in_tmp")

SEEN = np.float32([[4, 5, 6], [1, 2, 3]])


@pytest.mark.parametrize(
    ("use", "ours"),
    [
        (lambda agent: agent.fit(SEEN, SEEN), r"learn\(\)"),
        (lambda agent: agent.train_on_batch(SEEN), r"learn\(\)"),
        (lambda agent: agent.evaluate(SEEN), "evaluate_policy"),
        (lambda agent: agent.test_on_batch(SEEN), "evaluate_policy"),
        (lambda agent: agent.quantize("int8"), r"save\(file\)"),
        (lambda agent: agent.get_state_tree(), "get_weights"),
        (lambda agent: agent.to_json(), "save_model"),
        (lambda agent: agent.save("folder"), "save_model"),
        (lambda agent: agent.export("policy.keras"), "use save"),
        (lambda agent: keras.saving.save_model(agent, "agent.keras"), "save_model"),
        *((use, "save_model") for use in (keras.models.clone_model, copy.deepcopy, pickle.dumps)),
    ],
)
def test_what_does_not_apply_names_ours(use, ours):
    with pytest.raises(UsageError, match=ours):
        use(small())


def test_predict_follows_the_weights_and_the_moments():
    agent = seasoned()
    for _ in range(2):
        expected = agent.policy().predict(SEEN)
        np.testing.assert_allclose(agent.predict(SEEN, verbose=0), expected, atol=1e-5)
        np.testing.assert_allclose(agent.predict_on_batch(SEEN), expected, atol=1e-5)
        agent.normalizer.update_observations((SEEN.repeat(50, 0),))
    assert agent.compute_output_shape((None, 3)) == (None, 2)


@pytest.mark.parametrize(
    ("name", "format"), [("x.onnx", "onnx"), ("x.TFLITE", "litert"), ("x", "savedmodel")]
)
def test_export_goes_by_the_suffix(name, format):
    seasoned().export(name)
    assert json.loads(Path(f"{name}.json").read_text())["format"] == format
    assert Path(name).is_dir() == (format == "savedmodel")


@pytest.mark.parametrize("name", ["new/m.keras", "m.h5"])
def test_a_saved_file_opens_in_keras_and_in_all_of_ours(name):
    (agent := seasoned()).save(name)
    in_keras = keras.models.load_model(name, compile=False)
    np.testing.assert_allclose(in_keras(SEEN), agent.policy().predict(SEEN), atol=1e-5)
    assert_same(load_policy(name)(SEEN[0]), agent.act(SEEN[0]))
    assert_same(PPOAgent.load(name).get_weights(), agent.get_weights())
    assert evaluate_policy(name).mean_return == evaluate_policy(agent).mean_return
    (other := small()).load_weights(name)
    assert_same(other.act(SEEN[0]), agent.act(SEEN[0]))
    Path(name).write_bytes(Path(name).read_bytes()[:999])
    with pytest.raises(UsageError, match="is damaged"):
        load_policy(name)


@pytest.mark.parametrize("algorithm", FOR_A_BOX)
def test_load_needs_only_the_model_folder_and_learns_on(eager, algorithm, caplog):
    keys = {
        "env_kwargs": {"length": 4},
        "env_wrappers": [(Widened, {"extra": 2})],
        "frame_stack": 2,
    }
    keys |= {"gamma": 0.7, "adam_critic_alpha": LinearSchedule(1e-3, 0, 99)}
    agent = small(algorithm, "run", environment=Corridor, **keys)
    agent.learn()
    shutil.move("run/models/last", "elsewhere")
    loaded = Agent.load("elsewhere", quiet=True)
    assert (type(loaded), loaded.step, loaded.config.gamma) == (type(agent), 32, 0.7)
    assert loaded.value([1, 4, 2]) == agent.value([1, 4, 2]) and loaded.extras() == agent.extras()
    assert_same(loaded.log_std_stateless.numpy(), agent.log_std_stateless.numpy())
    assert loaded.learn(96).history["episode_length"][-1] == 4 and not caplog.messages


def test_load_asks_for_code_and_for_the_right_class():
    folder = small(ppo_clip=lambda step: 0.1).save_model("run")
    with pytest.raises(UsageError, match="ppo_clip is Python code"):
        PPOAgent.load(folder)
    assert PPOAgent.load(folder, {"ppo_clip": 0.3}).config.ppo_clip == 0.3
    with pytest.raises(UsageError, match=r"Use PPOAgent\.load"):
        TRPOAgent.load(folder)


def test_load_runs_no_strangers_code(monkeypatch):
    folder = small(environment="Pendulum-v1", env_wrappers=[Widened]).save_model("run")
    monkeypatch.setenv("XDG_STATE_HOME", str(Path.cwd() / "another user"))
    with pytest.raises(UsageError, match="that you have not trained with"):
        PPOAgent.load(folder)
    assert PPOAgent.load(folder, {"env_wrappers": [Widened]}).observations.shapes == [(4,)]
    about = json.loads((folder / "model.json").read_text())
    del about["env_keys"]["env_wrappers"]
    about["config"] |= {"env_wrappers": ["tests.corridor:Widened"], "env_kwargs.unknown": 1}
    (folder / "model.json").write_text(json.dumps(about))
    with pytest.raises(UsageError, match="was saved for the observation space"):
        PPOAgent.load(folder)  # it has not been wrapped


def test_load_lets_the_user_change_what_was_only_a_default():
    folder = small("ddpg", environment=Corridor, eval_interval=5000).save_model("run")
    assert Agent.load(folder, {"workers": 2}).config.num_envs == 2
    assert Agent.load(folder, {"environment": corridors()}).config.num_envs == 4


@pytest.mark.parametrize(
    "run", sorted(Path(__file__).parent.glob("formats/*/*/config.json")), ids=str
)
def test_load_opens_the_runs_of_every_format(run):
    config = json.loads(run.read_text())
    loaded = agents.Agent.load(run.parent, {"environment": config["environment"]})
    seen = loaded.observations.space.sample()
    assert_same(loaded.act(seen), load_policy(run.parent)(seen))


def test_other_action_bounds_are_an_explicit_choice():
    (agent := seasoned(environment=Counting)).save("m.keras")
    wider = {"env_kwargs": {"low": 0, "high": 10}}
    with pytest.raises(UsageError, match="set allow_new_action_bounds=True"):
        PPOAgent.load("m.keras", wider)
    tuned = PPOAgent.load("m.keras", wider | {"allow_new_action_bounds": True})
    assert tuned.act([1, 0]) == pytest.approx(5 + 5 * agent.act([1, 0]))
    with pytest.raises(UsageError, match="action space") as caught:
        small(environment="tests.probes:Mimic", allow_new_action_bounds=True).load_model(
            small(environment="tests.lever:Lever").save_model("lever")
        )
    assert "allow_new" not in str(caught.value)
