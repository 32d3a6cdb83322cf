import dataclasses
import functools
import json
import operator
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from keras import layers

from agents import export_policy
from agents.deploy import formats
from agents.deploy.destination import checked_destination
from agents.deploy.policy_model import PolicyModel
from agents.errors import RunError, UsageError
from agents.export import main
from tests.probes import Mimic
from tests.shipping import python_without, samples, seasoned
from tests.small import small

FORMATS = ["onnx", "litert", "savedmodel"]
VECTOR = spaces.Box(-4, 4, (3,))
TORQUES = spaces.Box(np.float32([-2, 10]), np.float32([0.5, 300]))
ROBOT = spaces.Dict(
    {
        "arm": spaces.Dict({"joint angle": spaces.Box(-1, 1, (2, 2), np.float64)}),
        "camera": spaces.Box(0, 255, (2, 7, 6), np.uint8),
        "class": spaces.Discrete(3, start=-1),
        "output": spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]),
    }
)
CONTROLS = spaces.Dict(
    {
        "gears": spaces.MultiDiscrete([2, 3], start=[1, -1]),
        "lights": spaces.MultiBinary(2),
        "notch": spaces.Box(0, 9, (1,), np.int64),
        "torque": TORQUES,
    }
)
CASES = {
    "ppo-continuous": ("ppo", (VECTOR, TORQUES)),
    "ppo-discrete": ("ppo", (VECTOR, spaces.Discrete(4, start=2))),
    "ppo-dict": ("ppo", (ROBOT, CONTROLS)),
    "ppo-image": ("ppo", (spaces.Box(0, 255, (12, 14, 3), np.uint8), spaces.Box(-1, 1, (2, 2)))),
    "trpo": ("trpo", (spaces.Box(-4, 4, (3,), np.float64), TORQUES)),
    "ddpg": ("ddpg", (VECTOR, TORQUES)),
    "lbpo": ("lbpo", (VECTOR, TORQUES)),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @functools.cache
    def save(case):
        agent = seasoned(*CASES[case])
        return agent, agent.save_model(tmp_path_factory.mktemp(case))

    return save


@pytest.fixture
def model(saved):
    return saved("ppo-continuous")[1]


def needs(format):
    for module in {"onnx": ["tf2onnx", "onnxruntime"], "litert": ["ai_edge_litert"]}.get(
        format, []
    ):
        pytest.importorskip(module)


def at(value, key):
    return functools.reduce(operator.getitem, key, value)


def run(out, observations):
    """The description, the batch and the output, found from the description alone."""
    about = json.loads(out.with_name(f"{out.name}.json").read_text())
    batch = {
        x["name"]: np.array([at(each, x["key"]) for each in observations], x["dtype"])
        for x in about["inputs"]
    }
    name = about["output"]["name"]
    if about["format"] == "onnx":
        import onnxruntime

        output = onnxruntime.InferenceSession(out).run([name], batch)[0]
    elif about["format"] == "litert":
        from ai_edge_litert.interpreter import Interpreter

        output = Interpreter(str(out)).get_signature_runner()(**batch)[name]
    else:
        model = tf.saved_model.load(str(out))
        output = model.serve(*batch.values())[name].numpy()
    assert list(output.shape) == [len(observations), *about["output"]["shape"][1:]]
    return about, batch, output


def assert_acts_alike(agent, out):
    observations = samples(agent.observations.space, 23)
    about, batch, output = run(out, observations)
    found = {}
    for part in about["actions"]:
        x = output.reshape(len(output), -1)[:, slice(*part["columns"])]
        rules = {"value": x, "round": x.round(), "positive": x > 0}
        rules["argmax"] = x.argmax(1)[:, None] + part.get("start", 0)
        found.setdefault(tuple(part["key"]), []).append(rules[part["rule"]])
    actions = list(map(agent.policy(), observations))
    assert len(set(map(str, actions))) > 1
    for key, columns in found.items():
        space = at(agent.actions.space, key)
        span = np.ravel(space.high - space.low) if isinstance(space, spaces.Box) else 1
        error = np.hstack(columns) - [np.ravel(at(action, key)) for action in actions]
        assert np.abs(error / span).max() <= 1e-4
    return batch, output


def with_layer(make):
    return lambda shape, size: keras.Sequential([keras.Input(shape), make(), layers.Dense(size)])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("case", CASES)
def test_an_export_acts_as_the_agent_and_gives_what_policy_h5_gives(saved, case, format, tmp_path):
    needs(format)
    agent, folder = saved(case)
    assert export_policy(folder, format, tmp_path / "policy") <= 1e-4
    batch, output = assert_acts_alike(agent, tmp_path / "policy")
    h5 = keras.models.load_model(folder / "policy.h5", compile=False)
    expected = h5(batch if len(batch) > 1 else batch["observation"])
    np.testing.assert_allclose(output, expected, rtol=1e-4, atol=1e-4)
    if case == "ppo-dict":
        assert list(batch) == ["arm_joint_angle", "camera", "class_", "output_0", "output_1"]


def test_a_narrow_range_far_from_zero_exports_to_the_last_digit(tmp_path):
    agent = seasoned(spaces=(VECTOR, spaces.Box(5000, 5001, (2,))))
    agent.export(tmp_path / "policy")
    observations = samples(VECTOR, 20)
    expected = np.array(list(map(agent.policy(), observations)))
    np.testing.assert_array_max_ulp(run(tmp_path / "policy", observations)[2], expected, 1)


def test_onnx_holds_gelu_and_the_constants_of_a_layer(tmp_path):
    needs("onnx")

    def block():
        scale = layers.Normalization(mean=[1.0, 2.0, 3.0], variance=[4.0, 1.0, 9.0])
        return keras.Sequential([scale, layers.Dense(4, "gelu")])

    agent = seasoned(spaces=(VECTOR, TORQUES), actor_model=with_layer(block))
    agent.export(tmp_path / "policy.onnx", "onnx")
    assert_acts_alike(agent, tmp_path / "policy.onnx")


def test_an_actor_with_code_exports_once_its_config_is_given(in_tmp, capsys):
    (in_tmp / "mine.py").write_text(
        "import keras\n"
        "def actor(shape, size):\n"
        "    wave = keras.layers.Lambda(keras.ops.sin)\n"
        "    return keras.Sequential([keras.Input(shape), wave, keras.layers.Dense(size)])\n"
        "cfg = {'environment': 'Pendulum-v1', 'hidden_sizes': (5,), 'actor_model': actor}\n"
    )
    actor = with_layer(lambda: layers.Lambda(keras.ops.sin))
    agent = seasoned(environment="Pendulum-v1", actor_model=actor)
    command = [str(agent.save_model("run")), "--format", "savedmodel", "--out", "out"]
    assert main(command) == 2
    assert "--cfg FILE.py" in capsys.readouterr().err
    assert main([*command, "--cfg", "mine.py"]) == 0
    assert_acts_alike(agent, in_tmp / "out")


@pytest.mark.parametrize("format", FORMATS)
def test_a_layer_that_a_format_cannot_hold_is_named(format, tmp_path):
    needs(format)

    def in_python(x):
        return tf.ensure_shape(tf.numpy_function(np.tanh, [x], tf.float32), x.shape)

    actor = with_layer(lambda: layers.Lambda(in_python, lambda shape: shape, name="outsider"))
    agent = seasoned(spaces=(VECTOR, TORQUES), actor_model=actor)
    with pytest.raises(UsageError, match=r"cannot hold the layer outsider \(Lambda\)"):
        agent.export(tmp_path / "policy", format)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("part", "fault"),
    [
        ("_clip", lambda self, x, low, high: x),
        ("_applied", lambda self, scores, layout: scores),
        ("_applied", lambda self, scores, layout: scores * np.nan),
    ],
)
def test_a_mismatch_is_an_error_and_writes_nothing(model, in_tmp, monkeypatch, capsys, part, fault):
    monkeypatch.setattr(PolicyModel, part, fault)
    assert main([str(model), "--format", "savedmodel", "--out", "out"]) == 1
    assert "differs from the policy" in capsys.readouterr().err
    assert not list(in_tmp.iterdir())


def test_an_export_replaces_an_earlier_one_only_if_it_passes(model, in_tmp, monkeypatch, capsys):
    def contents():
        return {path: path.read_bytes() for path in in_tmp.rglob("*") if path.is_file()}

    command = [str(model), "--format", "SavedModel", "--out", "new folder/größe"]
    assert main(command) == main(command) == 0
    assert "Largest difference from the policy: " in capsys.readouterr().out
    assert sorted(path.name for path in in_tmp.glob("*/*")) == ["größe", "größe.json"]
    before, good = contents(), formats.FORMATS["savedmodel"]
    bad = dataclasses.replace(
        good, open=lambda path: lambda x: {"output": good.open(path)(x)["output"] + 0.01}
    )
    monkeypatch.setitem(formats.FORMATS, "savedmodel", bad)
    assert main(command) == 1
    assert contents() == before


@pytest.mark.parametrize(
    ("format", "out", "file"),
    [
        ("onnx", "policy.onnx", "policy.onnx"),
        ("litert", "policy.tflite", "policy.tflite"),
        ("savedmodel", "policy", "policy/saved_model.pb"),
    ],
)
def test_an_export_leaves_a_model_that_is_not_ours(model, in_tmp, format, out, file):
    def assert_kept():
        (in_tmp / file).write_bytes(b"a month of work")
        with pytest.raises(UsageError, match="not an earlier export"):
            export_policy(model, format, out)
        assert (in_tmp / file).read_bytes() == b"a month of work"

    needs(format)
    (in_tmp / file).parent.mkdir(exist_ok=True)
    assert_kept()
    (in_tmp / file).unlink()
    export_policy(model, format, out)
    ours = (in_tmp / file).read_bytes()
    assert_kept()  # though our description still lies beside it

    (in_tmp / file).write_bytes(ours)
    description = in_tmp / f"{out}.json"
    earlier = json.loads(description.read_text()) | {"format_version": 3}
    del earlier["sha256"]
    description.write_text(json.dumps(earlier))
    assert checked_destination(format, out) == in_tmp / out


def test_readings_that_float32_cannot_tell_apart_export_to_onnx_but_not_to_litert(tmp_path):
    needs("onnx"), needs("litert")
    agent = small(environment=Mimic)
    agent.normalizer.update_observations([np.array([[1e9 - 1], [1e9 + 1]])])
    agent.export(tmp_path / "policy.onnx", "onnx")
    scores = run(tmp_path / "policy.onnx", [[1e9 - 1], [1e9 + 1]])[2]
    np.testing.assert_allclose(scores, agent.actor(np.float32([[-1], [1]])), rtol=1e-3)
    with pytest.raises(RunError, match="rounds these float64 observations"):
        agent.export(tmp_path / "policy.tflite", "litert")


@pytest.mark.parametrize(
    ("format", "out", "message"),
    [
        ("onnx", "copy/policy.h5", "not an earlier export"),
        ("onnx", "copy/env.npz", "not an earlier export"),
        ("onnx", "copy", "not an earlier export"),
        ("savedmodel", "copy", "not an earlier export"),
        ("savedmodel", ".", "not an earlier export"),
        ("savedmodel", "copy/model", "would replace .*model.json"),
        ("savedmodel", "copy/env.npz/inside", "cannot be written"),
        ("tflite", "policy", "Choose from: onnx, litert, savedmodel"),
    ],
)
def test_a_bad_destination_or_format_is_refused(model, in_tmp, format, out, message):
    needs(format)
    shutil.copytree(model, "copy")
    with pytest.raises(UsageError, match=message):
        export_policy("copy", format, out)
    assert all((in_tmp / "copy" / x.name).read_bytes() == x.read_bytes() for x in model.iterdir())


@pytest.mark.parametrize("format", ["onnx", "litert"])
def test_a_missing_extra_prints_its_install_command_before_tensorflow_loads(model, in_tmp, format):
    script = "from agents.export import main; sys.exit(main())"
    absent = ["tensorflow", "tf2onnx", "ai_edge_litert"]
    result = python_without(absent, script, model, "--format", format, "--out", "policy")
    assert result.returncode == 2
    assert 'pip install ".[export]"' in result.stderr
    assert "Traceback" not in result.stderr
