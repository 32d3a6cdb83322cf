"""Workers as Ray actors. One that dies is replaced, and repeats its episodes in progress."""

import logging
from typing import Any

import cloudpickle
import ray

from agents.collect.worker import CLOSE_SECONDS, Worker
from agents.collect.workers import LEFT_OPEN, Channel, WorkerDied
from agents.errors import AgentsError, summary
from agents.jobs.user_code import UserCode

log = logging.getLogger("agents")

_ATTEMPTS = 3


class RayWorkers:
    """A `Placement`."""

    where = " on Ray"

    def __init__(self, code: UserCode) -> None:
        self._code = code

    def connect(self, count: int) -> list[Channel]:
        """Each reserves a core while there are free ones, since Ray would wait for ever."""
        free = int(ray.available_resources().get("CPU", 0))
        if count > (cores := int(ray.cluster_resources().get("CPU", 0))):
            log.warning(f"{count} workers share Ray's {cores} cores.")
        return [RayChannel(self._code, cores=int(index < free)) for index in range(count)]


class _Actor:
    def __init__(self, code: UserCode) -> None:
        code.enter()
        self._worker = Worker()

    def answer(self, call: bytes) -> bytes:
        """The answer, and the state from which another actor could go on."""
        answer = self._worker.answer(call)
        collector = None if isinstance(answer, AgentsError) else self._worker.collector
        return cloudpickle.dumps((answer, collector and collector.state()))

    def close(self) -> None:
        if self._worker.collector:
            self._worker.collector.close()


class RayChannel:
    def __init__(self, code: UserCode, cores: int) -> None:
        self._code, self._closed = code, False
        self._setup: tuple[Any, ...] | None = None
        self._state: Any = None
        self._start(cores)

    def call(self, method: str, *arguments: Any) -> Any:
        for attempt in range(_ATTEMPTS):
            try:
                if attempt:
                    self._replace()
                answer, self._state = self._ask(method, arguments)
            except ray.exceptions.RayError as error:
                cause = summary(error).strip().splitlines()[-1]
                if self._closed:
                    break
            else:
                self._setup = arguments if method == "create" else self._setup
                return answer
        raise WorkerDied(f"{_ATTEMPTS} times in a row on Ray: {cause}")

    def close(self) -> None:
        self._closed = True
        try:
            ray.get(self._actor.close.remote(), timeout=CLOSE_SECONDS)
        except ray.exceptions.GetTimeoutError:
            log.warning(LEFT_OPEN)
        except ray.exceptions.RayError:
            pass  # it has died, which its last call has reported
        ray.kill(self._actor)

    def _start(self, cores: int) -> None:
        kind: Any = ray.remote(_Actor)
        options = {"num_cpus": cores, "scheduling_strategy": "SPREAD"}
        self._actor = kind.options(**options).remote(self._code)

    def _ask(self, method: str, arguments: tuple[Any, ...]) -> tuple[Any, Any]:
        call = cloudpickle.dumps((method, arguments))
        return cloudpickle.loads(ray.get(self._actor.answer.remote(call)))

    def _replace(self) -> None:
        log.warning("A worker on Ray died. Another takes its place, and repeats its rollout.")
        ray.kill(self._actor)
        self._start(cores=0)  # its core may have gone with its node
        if self._setup:
            self._ask("create", self._setup)
        # `open` gives the environments whose episode went differently, or an error.
        if self._state and (trouble := self._ask("open", (self._state,))[0]):
            raise WorkerDied(
                f"its replacement failed: {trouble}"
                if isinstance(trouble, AgentsError)
                else "its replacement could not repeat the episodes in progress"
            )
