import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import psutil

from agents.jobs import fresh_start
from agents.jobs.job import Job
from agents.jobs.process import Processes
from agents.jobs.progress_bar import latest
from tests.small import rows_without_times, small_cfg

# What it pays depends on all that an earlier run could leave behind.
ENVIRONMENT = """
import os, signal, sys
from tests.probes import Drift

class Leaky(Drift):
    steps = 0

    def __init__(self, crash=False):
        super().__init__()
        print("process", os.getpid(), "tensorflow_probability" in sys.modules)
        os.environ["MADE"] = os.environ.get("MADE", "") + "x"
        if crash:
            os.kill(os.getpid(), signal.SIGKILL)

    def step(self, action):
        Leaky.steps += 1
        observation, reward, *rest = super().step(action)
        return observation, reward + Leaky.steps + len(os.environ["MADE"]), *rest
"""
CONFIG = f"""
import gymnasium
from own import leaky

if "Leaky-v0" not in gymnasium.registry:
    gymnasium.register("Leaky-v0", leaky.Leaky)
cfg = {small_cfg(environment="Leaky-v0", jit_compile=False)}
"""


def test_a_process_serves_run_after_run_as_if_it_were_new(in_tmp):
    (in_tmp / "own").mkdir()
    (in_tmp / "own" / "leaky.py").write_text(ENVIRONMENT)
    (in_tmp / "mine.py").write_text(CONFIG)
    here, stop = Processes(early=1), threading.Event()

    def run(name, **keys):
        return here.run(Job("ppo", str(in_tmp / "mine.py"), keys, in_tmp / name), stop)

    assert run("first") == 0
    with ThreadPoolExecutor() as threads:
        endless = threads.submit(run, "stopped", total_steps=10**9, seed=1)
        while not (latest(in_tmp / "stopped")[0] or endless.done()):
            stop.wait(0.05)
        stop.set()
    stop.clear()
    assert latest(in_tmp / "stopped")[0] and run("again") == 0
    assert rows_without_times(in_tmp / "again") == rows_without_times(in_tmp / "first")
    assert run("crashed", env_kwargs={"crash": True}) == -signal.SIGKILL
    ((process, has_slow_import),) = {
        tuple(x.read_text().split()[1:3]) for x in in_tmp.glob("*/output.log")
    }
    assert has_slow_import == "False"
    assert int(process) != os.getpid() and not psutil.pid_exists(int(process))
    assert not [*in_tmp.glob("*/.stop"), *in_tmp.glob("*/.ready")]


def test_a_process_that_was_never_needed_is_ended():
    before = set(psutil.Process().children())
    here = Processes(early=1)
    (child,) = set(psutil.Process().children()) - before
    here.close()
    assert not child.is_running()


def test_an_installed_packages_environment_needs_a_new_process():
    installed = type("Simulator", (gymnasium.Env,), {"__module__": "psutil"})
    assert installed in fresh_start._environment_classes()
    assert fresh_start._may_keep_state(installed)
    assert not fresh_start._may_keep_state(type(gymnasium.make("CartPole-v1").unwrapped))
