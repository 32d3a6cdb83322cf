"""Environments spread over worker processes, with one message to each an iteration."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol

import cloudpickle
import numpy as np

from agents.acting.description import PolicyDescription
from agents.collect.setup import EnvSetup
from agents.collect.transitions import Request, Rollout, combined
from agents.collect.worker import CALL_SECONDS, CLOSE_SECONDS
from agents.errors import AgentsError, RunError, UsageError, summary
from agents.system.processes import receive, send, start_shielded
from agents.system.storage import State

log = logging.getLogger("agents")

LEFT_OPEN = "A worker was killed before it had closed its environments. Some may still be open."
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class WorkerDied(Exception):
    """The message says how."""


class Channel(Protocol):
    """A way to reach one `Worker`."""

    def call(self, method: str, *arguments: Any) -> Any:
        """What `Worker.answer` gives. Raises `WorkerDied`."""

    def close(self) -> None: ...


class LocalProcess:
    """A fresh interpreter, not a fork: it has no TensorFlow, and never reruns the user's script."""

    def __init__(self) -> None:
        paths = [entry or os.curdir for entry in map(str, sys.path)]
        self._process: Any = start_shielded(
            [sys.executable, "-m", "agents.collect.worker", str(os.getpid()), *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**_ONE_THREAD, **os.environ, "PYTHONPATH": os.pathsep.join(paths)},
        )
        self._is_busy = False

    def call(self, method: str, *arguments: Any) -> Any:
        self._is_busy = True
        with contextlib.suppress(OSError):  # a broken pipe, which Windows calls EINVAL
            send(self._process.stdin, (method, arguments))
        answer, self._is_busy = receive(self._process.stdout), False
        if answer is None:
            status = self._process.wait()
            raise WorkerDied(signal.strsignal(-status) if status < 0 else f"exit status {status}")
        return cloudpickle.loads(answer)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(CALL_SECONDS)
            self._process.wait(0 if self._is_busy else CLOSE_SECONDS)
        except subprocess.TimeoutExpired:
            log.warning(LEFT_OPEN)
            self._process.kill()
            self._process.wait()
        self._process.stdout.close()


class Placement(Protocol):
    """Where workers run."""

    where: str  # to end a sentence with

    def connect(self, count: int) -> list[Channel]: ...


class _LocalProcesses:
    where = ""

    def connect(self, count: int) -> list[Channel]:
        return [LocalProcess() for _ in range(count)]


# Not a config key: it changes no result, and a run folder must not choose what we connect to.
_placement: ContextVar[Placement] = ContextVar("placement")
_ending: ContextVar[contextlib.ExitStack] = ContextVar("ending")
_LOCAL = _LocalProcesses()


@contextlib.contextmanager
def placed(placement: Placement) -> Iterator[None]:
    """The workers that start in this block run there."""
    with contextlib.ExitStack() as stack:
        stack.callback(_placement.reset, _placement.set(placement))
        stack.callback(_ending.reset, _ending.set(stack))
        yield


def present_placement() -> Placement:
    return _placement.get(_LOCAL)


def before_placement_ends(act: Callable[[], None]) -> None:
    """Workers on a cluster cannot outlive the block that connects to it."""
    if stack := _ending.get(None):
        stack.callback(act)


class WorkerCollector:
    """Gives what one `HostCollector` would, whatever the number of workers."""

    def __init__(self, setup: EnvSetup, policy: PolicyDescription, workers: int) -> None:
        try:
            cloudpickle.dumps(setup)
        except Exception as error:
            raise UsageError(
                f"The environment {setup.source.name} cannot be sent to a worker "
                f"({summary(error)}). Create such things inside its function, or set workers=0."
            ) from None
        self.description = self._how_many = f"in {workers} worker{'s' * (workers > 1)}"
        self._setup, self._policy = setup, policy
        games = np.arange(setup.num_envs).reshape(-1, setup.seating.players if setup.seating else 1)
        self._shares = [part.ravel().tolist() for part in np.array_split(games, workers)]
        self._channels: list[Channel] = []
        self._step = 0

    def open(self, state: State | None, attributes: dict[str, Any] | None = None) -> list[int]:
        self._threads = ThreadPoolExecutor(len(self._shares))
        placement = present_placement()
        self.description = self._how_many + placement.where
        self._channels = placement.connect(len(self._shares))
        self._each("create", [(self._setup, self._policy, share) for share in self._shares])
        return [index for lost in self._all("open", state, attributes) for index in lost]

    def restart(self) -> None:
        self._all("restart")

    def collect(self, request: Request) -> Rollout:
        self._step = request.step
        rollouts = self._all("collect", request)
        shares = [rollout.transitions for rollout in rollouts]
        infos = [info for rollout in rollouts for info in rollout.final_infos]
        return Rollout(combined(partial(np.concatenate, axis=1), shares), infos)

    def call(self, name: str, arguments: Any, keywords: Any) -> list[Any]:
        return [x for share in self._all("call", name, arguments, keywords) for x in share]

    def offered_mask(self) -> str | None:
        return self._all("offered_mask")[0]

    def state(self) -> State:
        return {index: env for share in self._all("state") for index, env in share.items()}

    def close(self) -> None:
        channels, self._channels = self._channels, []
        if channels:
            try:
                with ThreadPoolExecutor(len(channels)) as closers:
                    list(closers.map(lambda channel: channel.close(), channels))
            except RuntimeError:  # no thread can start while the interpreter exits
                for channel in channels:
                    channel.close()
            self._threads.shutdown()

    def _all(self, method: str, *arguments: Any) -> list[Any]:
        return self._each(method, [arguments] * len(self._shares))

    def _each(self, method: str, arguments: list[tuple[Any, ...]]) -> list[Any]:
        calls = [
            self._threads.submit(self._call, worker, method, own)
            for worker, own in enumerate(arguments)
        ]
        for call in as_completed(calls):
            call.result()  # so that one failure does not wait for the other rollouts
        return [call.result() for call in calls]

    def _call(self, worker: int, method: str, arguments: tuple[Any, ...]) -> Any:
        try:
            answer = self._channels[worker].call(method, *arguments)
        except WorkerDied as death:
            share = self._shares[worker]
            raise RunError(
                f"Worker {worker}, with environment{'s' * (len(share) > 1)} "
                f"{', '.join(map(str, share))}, died ({death}) after step {self._step}. "
                "It may have crashed or run out of memory; workers=0 shows more."
            ) from None
        if isinstance(answer, AgentsError):
            raise answer
        return answer
