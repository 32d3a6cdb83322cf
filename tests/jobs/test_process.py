import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import gymnasium
import psutil
import pytest

from agents.jobs.job import Job
from agents.jobs.process import Processes
from agents.jobs.reuse import left_no_state
from agents.runs.progress_file import latest
from tests.small import long, rows_without_times, small_cfg

# The C library's generator stands for a simulator with globals.
SIMULATOR = """
import ctypes, os, signal, sys
from tests.probes import Drift

class Simulator(Drift):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + ctypes.CDLL(None).lrand48(), *rest

def ending(how):
    print("Error: not ours.\\nWarning: nor this.")
    if how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    {"exit": sys.exit, "_exit": os._exit}[how](0)
"""


@pytest.fixture
def run(in_tmp):
    (in_tmp / "simulator.py").write_text(SIMULATOR)
    (in_tmp / "mine.py").write_text(
        f"cfg = {small_cfg(environment='Pendulum-v1', jit_compile=False)}"
    )

    def run(name, stop=None, **keys):
        job = Job("ppo", str(in_tmp / "mine.py"), keys, in_tmp / name)
        return processes.run(job, stop or threading.Event())

    with closing(processes := Processes()):
        yield run


def test_a_process_serves_run_after_run_as_if_it_were_new(run, in_tmp):
    before, stop = set(psutil.Process().children()), threading.Event()
    assert run("first").status == 0
    (child,) = set(psutil.Process().children()) - before
    with ThreadPoolExecutor() as threads:
        endless = threads.submit(run, "stopped", stop, total_steps=10**9, seed=1)
        while not (latest(in_tmp / "stopped")[0] or endless.done()):
            stop.wait(0.05)
        stop.set()
    assert any("Stopped at step" in warning for warning in endless.result().warnings)
    assert (in_tmp / f"stopped/checkpoint/{latest(in_tmp / 'stopped')[0]}.npz").exists()
    assert run("again").status == 0
    assert rows_without_times(in_tmp / "again") == rows_without_times(in_tmp / "first")
    assert set(psutil.Process().children()) - before == {child}

    outcome = run("ended", environment="simulator:ending", env_kwargs={"how": "exit"})
    assert outcome.status and "exit" in outcome.error.lower()
    assert not outcome.warnings and not child.is_running()


@pytest.mark.long
def test_a_simulator_in_c_starts_afresh(run, in_tmp):
    keys = {"environment": "simulator:Simulator", "clip_eplength": 8}
    assert [run(name, **keys).status for name in ("first", "again")] == [0, 0]
    assert rows_without_times(in_tmp / "again") == rows_without_times(in_tmp / "first")


@pytest.mark.parametrize(("how", "status"), [long("_exit", 1), long("kill", -signal.SIGKILL)])
def test_a_process_that_ends_early_is_no_success(run, how, status):
    assert run("ended", environment="simulator:ending", env_kwargs={"how": how}).status == status


def test_a_process_that_was_never_needed_is_ended():
    before = set(psutil.Process().children())
    processes = Processes(early=1)
    (child,) = set(psutil.Process().children()) - before
    processes.close()
    assert not child.is_running()


@pytest.mark.parametrize(
    ("keys", "file", "is_safe"),
    [
        ({"env_wrappers": ["gymnasium.wrappers:ClipAction"], "device": "gpu:0"}, None, True),
        (
            {"environment": "agents/ReachingDot-v0"},
            "from agents.config import LinearSchedule",
            True,
        ),
        ({}, "import ctypes", False),
        ({}, "def make():\n    from simulator import Simulator", False),
        ({"environment": "simulator:Simulator"}, None, False),
        ({"environment": "Registered-v0"}, None, False),
        ({"eval_environment": "simulator:Simulator"}, None, False),
        ({"env_wrappers": [["simulator.Wrapper", {}]]}, None, False),
        ({"demonstrations": "simulator:controller"}, None, False),
    ],
)
def test_only_code_that_keeps_no_state_shares_a_process(tmp_path, monkeypatch, keys, file, is_safe):
    spec = gymnasium.envs.registration.EnvSpec("Registered-v0", "simulator:Simulator")
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    (tmp_path / "mine.py").write_text(file or "")
    source = {"name": str(tmp_path / "mine.py") if file else "pendulum", "keys": {}}
    document = {"format_version": 3, "source": source, "environment": "Pendulum-v1", **keys}
    (tmp_path / "config.json").write_text(json.dumps(document))
    assert left_no_state(Job("ppo", source["name"], {}, tmp_path)) == is_safe
    assert not left_no_state(Job("ppo", source["name"], {"reward_transform": abs}, tmp_path))
