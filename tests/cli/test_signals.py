"""Real processes, really stopped."""

import shlex
import signal
import subprocess
import sys
import time

import psutil
import pytest

from agents.cli.train import main
from tests.runs.test_resuming import assert_same_run
from tests.small import small, small_cfg

KEYS = {"environment": "tests.probes:Unhurried", "workers": 2, "total_steps": 6400}
KEYS |= {"rollout": 64, "checkpoint_interval": 640, "model_save_interval": None}
# Half of the next checkpoint reaches the disk, and then the process is killed.
KILLED_WHILE_SAVING = """
import os, signal, sys
from agents.cli.train import main
from agents.runs import checkpoints
write_state = checkpoints.write_state
def write_half(file, state):
    write_state(file, state)
    file.truncate(file.tell() // 2)
    os.kill(os.getpid(), signal.SIGKILL)
checkpoints.write_state = write_half
main("ppo", sys.argv[1:])
"""
HUNG = """
import ctypes, time
from agents.system.stopping import StopRequest
from agents.system import stopping
stopping._SAVING_SECONDS = stopping._CLOSING_SECONDS = 0.2
mutex = ctypes.create_string_buffer(64)
with StopRequest().listening():
    try:
        print("ready", flush=True)
        while True:
            {}
    finally:
        print("closed")
"""


@pytest.mark.parametrize(
    ("hang", "said"),
    [("time.sleep(60)", "closed\n"), ("ctypes.CDLL(None).pthread_mutex_lock(mutex)", "")],
)
def test_a_second_sigterm_ends_a_hang(hang, said):
    command = [sys.executable, "-c", HUNG.format(hang)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            process.stdout.readline()
            process.terminate()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)
            process.terminate()
            assert (process.wait(10), process.stdout.read()) == (143, said)
        finally:
            process.kill()


def rows(run):
    file = run / "progress.csv"
    return file.read_text().count("\n") if file.exists() else 0


def stop(arguments, run, number, meanwhile=lambda: None):
    """Start Python, signal it after 13 more rows, and give its status and what it said."""
    enough = rows(run) + 13
    process = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True)
    try:
        while rows(run) < enough:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        process.send_signal(signal.SIGSTOP)
        workers = psutil.Process(process.pid).children(recursive=True)
        meanwhile()
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        said = process.communicate(timeout=60)[1]  # the workers hold this pipe until they end
    finally:
        process.kill()
    assert len(workers) == 2
    _, left = psutil.wait_procs(workers, timeout=1)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in left)
    return process.returncode, said


@pytest.mark.long
def test_a_run_that_is_stopped_in_every_way_ends_as_one_that_never_was(in_tmp, capsys):
    (in_tmp / "own.py").write_text(f"cfg = {small_cfg(**KEYS)}")
    run = in_tmp / "my run"

    def try_a_second_process():
        assert main("ppo", ["--resume", str(run)]) == 2
        assert "still going" in capsys.readouterr().err

    start = ["-m", "agents.ppo", "--cfg", "own.py", "--run-dir", run]
    status, said = stop(start, run, signal.SIGINT, try_a_second_process)
    assert status == 130 and "Traceback" not in said
    _, *resume = shlex.split(said.splitlines()[-1])
    assert (run / f"checkpoint/{64 * (rows(run) - 1)}.npz").exists()

    status, said = stop(resume, run, signal.SIGTERM)
    assert status == 143 and shlex.split(said.splitlines()[-1])[1:] == resume
    assert (run / f"checkpoint/{64 * (rows(run) - 1)}.npz").exists()

    assert stop(resume, run, signal.SIGKILL)[0] == -signal.SIGKILL
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, "--resume", run]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL
    assert list(run.glob("checkpoint/.*.partial"))

    (in_tmp / "hurry").touch()
    assert main("ppo", ["--resume", str(run), "--quiet"]) == 0
    small(run_dir=in_tmp / "straight", **KEYS).learn()
    assert_same_run(run, in_tmp / "straight")
    assert len(list((run / "checkpoint").iterdir())) == 2
