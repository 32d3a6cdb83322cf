"""A worker process: it answers calls on a `HostCollector`, over its standard input and output."""

import os
import sys
import threading
import time
from typing import Any

import cloudpickle

from agents.collect.host import HostCollector
from agents.collect.seated import host_collector
from agents.errors import AgentsError, RunError, summary, users_code
from agents.system.processes import private_stdin, receive, send, when_left

# How long a worker that is told to stop may go on with a call, and take to close its environments.
CALL_SECONDS, CLOSE_SECONDS = 3, 60


class Worker:
    """Holds some of a run's environments. `create` is the first call."""

    collector: HostCollector | None = None

    def answer(self, call: bytes) -> Any:
        """The result of an encoded (method, arguments), or the `AgentsError` that it raised."""
        try:
            method, arguments = cloudpickle.loads(call)
            if method == "create":
                self.collector = host_collector(*arguments)
                return None
            return getattr(self.collector, method)(*arguments)
        except AgentsError as error:
            if origin := users_code(error):  # a traceback does not cross the pipe
                error.add_note(origin)
            return error
        except Exception as error:
            return RunError(f"A worker failed ({summary(error)}). Try again with workers=0.")


def main() -> None:
    # Keep the pipes to ourselves: environments print, and start processes.
    calls, answers = private_stdin(), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.path[:] = sys.argv[2:]
    worker, closing = Worker(), threading.Event()

    def give_up() -> None:  # the learner was killed, and a long rollout must not outlive it
        if closing.wait(CALL_SECONDS):
            time.sleep(CLOSE_SECONDS)
        os._exit(0)

    when_left(int(sys.argv[1]), give_up)
    try:
        while call := receive(calls):
            send(answers, worker.answer(call))
    except BrokenPipeError:
        pass
    finally:
        closing.set()
        if worker.collector:
            worker.collector.close()
        leaving = threading.Timer(CALL_SECONDS, os._exit, [0])  # despite threads that are left
        leaving.daemon = True
        leaving.start()


if __name__ == "__main__":
    main()
