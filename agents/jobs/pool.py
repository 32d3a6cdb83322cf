"""Many jobs, a few at a time. A job that is killed goes on from its checkpoint."""

import json
import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from agents.callbacks.tracker_clients import cluster_variables
from agents.config import AgentConfig
from agents.errors import CommonError
from agents.jobs.cluster import on_ray
from agents.jobs.job import Job, Outcome
from agents.jobs.process import Processes
from agents.runs.run_folder import CONFIG_FILE, has_no_results, read_config, saved_checkpoints
from agents.system.stopping import StopRequest

log = logging.getLogger("agents")

_ATTEMPTS = 3
_MOST_EARLY = 8  # the config may turn out to have room for fewer


class Pool:
    """`run(job, stop)` trains one job. A job's future gives its outcome if it failed, or None.

    Ctrl-C and SIGTERM come out of `submit` and `wait`, and so interrupt nothing else.
    """

    def __init__(self, run: Callable[[Job, threading.Event], Outcome], slots: int) -> None:
        self.slots, self._run, self.stop_request = slots, run, StopRequest()
        self._threads = futures.ThreadPoolExecutor(slots)
        self._stops: dict[futures.Future[Outcome | None], threading.Event] = {}

    @property
    def has_room(self) -> bool:
        return sum(not future.done() for future in self._stops) < self.slots

    def submit(self, job: Job, total_steps: int) -> futures.Future[Outcome | None]:
        """Bring the job's folder to `total_steps`, from wherever it is now."""
        self.stop_request.raise_if_made()
        stop = threading.Event()
        future = self._threads.submit(self._complete, job, total_steps, stop)
        self._stops[future] = stop
        return future

    def stop(self, future: futures.Future[Outcome | None]) -> None:
        if not future.cancel() and future in self._stops:
            self._stops[future].set()

    def wait(self) -> None:
        """Until a job ends, or for half a second."""
        done, _ = futures.wait(self._stops, 0.5, futures.FIRST_COMPLETED)
        for future in done:
            del self._stops[future]
        self.stop_request.raise_if_made()

    def close(self) -> None:
        # Backwards, so that no waiting job takes the place of a stopped one.
        for future in reversed(self._stops):
            self.stop(future)
        self._threads.shutdown()

    def _complete(self, job: Job, total_steps: int, stop: threading.Event) -> Outcome | None:
        folder = job.folder
        assert folder is not None
        if _is_finished(job, total_steps):
            return None
        for attempt in range(1, _ATTEMPTS + 1):
            outcome = self._run(replace(job, resume=_has_begun(folder)), stop)
            if stop.is_set():
                return Outcome(1, "It was stopped.")
            for warning in outcome.warnings:
                log.warning(warning)
            if outcome.is_common:
                raise CommonError(outcome.error)
            if outcome.status >= 0:
                return outcome if outcome.status else None
            if attempt < _ATTEMPTS:
                step = max(_saved_step(folder), 0)
                log.warning(f"The run in {folder} was killed, and goes on from step {step:,}.")
        return Outcome(
            1,
            f"It was killed {_ATTEMPTS} times ({signal.strsignal(-outcome.status)}). "
            "It may crash, or run out of memory; --jobs 1 needs less.",
        )


def start_early(runs: int, jobs: int | None, ray: str | None) -> Processes:
    """Call it before the config is checked, which imports TensorFlow."""
    is_of_use = ray is None and "tensorflow" not in sys.modules
    return Processes(min(runs, jobs or _cores(), _cores(), _MOST_EARLY) if is_of_use else 0)


@contextmanager
def open_pool(
    config: AgentConfig, jobs: int | None, ray: str | None, local: Processes
) -> Iterator[Pool]:
    """A pool with room for `jobs` runs of this config, or for as many as the cores allow."""
    cores_each = max(config.workers, 1)  # the learner and its workers take turns
    with ExitStack() as stack:
        if ray is None:
            stack.callback(local.close)
            pool = Pool(local.run, jobs or max(_cores() // cores_each, 1))
        else:
            trackers = () if ray == "local" else config.trackers or ()
            variables = cluster_variables(trackers)
            code = stack.enter_context(on_ray(ray))
            from agents.jobs.ray_jobs import RayJobs

            runner = RayJobs(code, cores_each, config.device, variables)
            pool = Pool(runner.run, jobs or runner.slots)
        stack.enter_context(pool.stop_request.listening())
        stack.callback(pool.close)
        yield pool
    pool.stop_request.raise_if_made()


def _cores() -> int:
    process = psutil.Process()
    has_affinity = hasattr(process, "cpu_affinity")  # macOS has none
    return len(process.cpu_affinity()) if has_affinity else psutil.cpu_count() or 1


def _saved_step(folder: Path) -> int:
    return max((int(path.stem) for path in saved_checkpoints(folder)), default=-1)


def _has_begun(folder: Path) -> bool:
    return (folder / CONFIG_FILE).exists() or not has_no_results(folder)


def _is_finished(job: Job, total_steps: int) -> bool:
    """Whether a resume would have nothing to train, to save or to send."""
    folder = job.folder
    assert folder is not None
    if (step := _saved_step(folder)) >= total_steps:
        with suppress(OSError, ValueError):
            keys = read_config(folder) | job.overrides
            last = folder / "models" / "last" / "model.json"
            is_saved = not keys.get("save_models") or json.loads(last.read_bytes())["step"] == step
            return is_saved and not keys.get("trackers")
    return False
