import subprocess
import sys

import keras
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

from agents import load_policy
from agents.errors import UsageError
from agents.models.h5_file import H5Model
from agents.system.devices import select_device
from tests.small import small

# Devices can be divided only before TensorFlow first uses them, so this needs its own process.
ON_THE_SECOND_DEVICE = """
import tensorflow as tf
halves = [tf.config.LogicalDeviceConfiguration()] * 2
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], halves)
from tests.small import small
agent = small(environment="agents/ReachingDot-v0", device="cpu:1", total_steps=16)
print(*{v.value.device for v in agent.weights + agent.actor_optimizer.variables})
Function = type(tf.function(lambda: 0).get_concrete_function().inference_fn)
call = Function.call_flat
def reporting(*arguments):
    results = call(*arguments)
    for device in {result.device for result in results if tf.executing_eagerly()}:
        print(device)
    return results
Function.call_flat = reporting
agent.learn()
"""


@pytest.mark.long
def test_variables_and_programs_are_placed_on_the_chosen_device():
    lines = subprocess.check_output([sys.executable, "-c", ON_THE_SECOND_DEVICE], text=True)
    # The variables, and then the results of priming, of reading weights and of the iterations.
    assert lines.splitlines() == ["/job:localhost/replica:0/task:0/device:CPU:1"] * 4


def test_auto_takes_a_gpu_if_there_is_one_with_memory_growth(monkeypatch):
    growing = []
    present = [tf.config.LogicalDevice(f"/device:{kind}:0", kind) for kind in ("CPU", "GPU")]
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [kind])
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", lambda *of: growing.append(of))
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda: present)
    assert select_device("auto") == "/GPU:0" and growing == [("GPU", True)]
    present.pop()
    assert select_device("auto") == "/CPU:0"


def test_an_absent_device_is_refused():
    with pytest.raises(UsageError, match=r"'gpu:7' is not present\. TensorFlow finds: cpu:0"):
        select_device("gpu:7")


def test_memory_growth_is_asked_for_before_any_config_can_make_a_tensor(monkeypatch):
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH")
    line = "import os, agents; print(os.environ['TF_FORCE_GPU_ALLOW_GROWTH'])"
    assert subprocess.check_output([sys.executable, "-c", line], text=True) == "true\n"


def test_auto_says_so_when_it_passes_over_a_card(monkeypatch, caplog):
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(
        tf.config, "list_logical_devices", lambda: [tf.config.LogicalDevice("/device:CPU:0", "CPU")]
    )
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert select_device("cpu") == "/CPU:0" and not caplog.text
    assert select_device("auto") == "/CPU:0" and ".[gpu]" in caplog.text


def test_an_actor_that_numpy_cannot_run_is_loaded_where_it_acts(tmp_path, monkeypatch):
    def actor(shape, size):
        return keras.Sequential([keras.Input(shape), keras.layers.Dense(size, "hard_tanh")])

    folder, load, places = small(actor_model=actor).save_model(tmp_path), H5Model.load, []

    def noting(self):
        places.append(context.context().device_name)
        return load(self)

    monkeypatch.setattr(H5Model, "load", noting)
    load_policy(folder)
    assert len(places) == 1 and places[0].endswith("CPU:0")
