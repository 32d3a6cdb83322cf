"""Jobs as Ray tasks. Each trains in a temporary folder on its node, and streams that back."""

import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle
import psutil
import ray

from agents.callbacks.tracker_clients import HOME_VARIABLE
from agents.errors import UsageError, summary
from agents.jobs.folder_sync import Changes, FolderSync
from agents.jobs.job import Job, Outcome
from agents.jobs.process import JobProcess
from agents.jobs.user_code import UserCode

_SHORTEST_PAUSE, _TIME_SHARE = 1.0, 0.02
_STILL = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE)


class RayJobs:
    def __init__(
        self, code: UserCode, cores_each: int, device: str, variables: dict[str, str]
    ) -> None:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if device.startswith("gpu") and device not in ("gpu", "gpu:0"):
            raise UsageError(
                f"Ray chooses each run's GPU, and shows it no other, so {device} cannot be had. "
                "Use --device gpu."
            )
        has_gpu = any(node.get("CPU") and node.get("GPU") for node in nodes)
        needs_gpu = device.startswith("gpu") or (device == "auto" and has_gpu)
        nodes = [node for node in nodes if node.get("CPU") and node.get("GPU", 0) >= needs_gpu]
        if not nodes:
            raise UsageError(
                f"No node of this Ray cluster has a CPU{' and a GPU' * needs_gpu} to train on. "
                f"Add one with `ray start`{', or leave out --device' * needs_gpu}."
            )
        # A task that asks for more than any node has would wait for ever.
        cores = min(cores_each, max(node["CPU"] for node in nodes))
        self.slots = sum(
            int(min(node["CPU"] // cores, node["GPU"] if needs_gpu else node["CPU"]))
            for node in nodes
        )
        # The pool retries, and from the checkpoint; Ray would start again from the beginning.
        options = {"num_cpus": cores, "num_gpus": int(needs_gpu), "max_retries": 0}
        self._task, self._code = ray.remote(_train).options(**options), code
        self._variables = variables

    def run(self, job: Job, stop: threading.Event) -> Outcome:
        """Until the job has ended or has been stopped."""
        folder = job.folder
        assert folder is not None
        job = replace(job, source_copy=job.source and self._code.place(job.source))
        so_far = FolderSync(folder, skipped=["models"]).changes()
        variables = self._variables | {HOME_VARIABLE: str(folder.resolve())}
        stream: Any = self._task.remote(cloudpickle.dumps(job), so_far, self._code, variables)
        try:
            while not stop.is_set():
                if ray.wait([stream], timeout=0.2)[0]:
                    changes, outcome = ray.get(next(stream))
                    changes.apply(folder)
                    if outcome:
                        return outcome
        except (ray.exceptions.RayTaskError, ray.exceptions.RuntimeEnvSetupError) as error:
            return Outcome(
                1,
                f"Ray could not run it ({summary(error).splitlines()[-1]}). "
                "Each node needs the same keras-agents, and the packages that you use.",
            )
        except ray.exceptions.RayError:  # its process or its node is gone
            return Outcome(-signal.SIGTERM)
        ray.cancel(stream)
        return Outcome(-signal.SIGTERM)


def _train(
    job: bytes, so_far: Changes, code: UserCode, variables: dict[str, str]
) -> Iterator[tuple[Changes, Outcome | None]]:
    """Yields the folder's changes, and with the last of them the outcome."""
    code.enter()
    with tempfile.TemporaryDirectory(prefix="agents-run-") as name:
        folder = Path(name)
        so_far.apply(folder)
        sync = FolderSync(folder)
        sync.changes()
        with closing(JobProcess(variables)) as child:
            child.start(job, folder)
            trainer, pause, outcome = psutil.Process(child.process.pid), _SHORTEST_PAUSE, None
            while not outcome:
                outcome = child.outcome(pause)
                start = time.perf_counter()
                changes = _still_changes(sync, trainer)
                pause = max((time.perf_counter() - start) / _TIME_SHARE, _SHORTEST_PAUSE)
                yield changes, outcome


def _still_changes(sync: FolderSync, trainer: psutil.Process) -> Changes:
    """A paused run's folder is as a crash would leave it, which is a state that resumes exactly."""
    try:
        with suppress(psutil.NoSuchProcess):
            trainer.suspend()
            for _ in range(1000):  # a signal takes a moment to arrive
                if trainer.status() in _STILL:
                    break
                time.sleep(0.001)
        return sync.changes()
    finally:
        with suppress(psutil.NoSuchProcess):
            trainer.resume()
