"""One of our agents as users run it, with a clock on the parts of an iteration."""

import gc
import json
import sys
import tempfile
import time
from collections import defaultdict
from typing import Any

import agents
from agents.config.stored import restore_value
from agents.system.startup import without_collection
from benchmarks.contenders.stopwatch import Stopwatch


def main(work: dict[str, Any]) -> None:
    with without_collection():  # as the command line does
        kind = agents.agent_class(work["algorithm"])
        gc.freeze()
    from agents.callbacks.keras_callbacks import History
    from agents.callbacks.saving import Saver
    from agents.training.graph_iterations import GraphIterations
    from agents.training.iterations import Iterations

    stopwatch, spent = Stopwatch(work["began"]), defaultdict[str, float](float)

    by_last_lap: dict[str, float] = {}

    def clock(owner: Any, method: str, part: str) -> None:
        inner = getattr(owner, method)

        def clocked(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = inner(*arguments)
            spent[part] += (time.perf_counter() - start) * stopwatch.is_warm
            return result

        setattr(owner, method, clocked)

    remember = History.on_epoch_end

    def lap(history: History, epoch: int, logs: dict[str, Any]) -> None:
        """Inside a callback that every run has, since a further one would take time itself."""
        remember(history, epoch, logs)
        if "critic_losses/total_loss" in logs:  # not during the warm-up
            stopwatch.lap(logs["step"])
            by_last_lap.update(spent)

    with tempfile.TemporaryDirectory() as logs:
        cfg = {name: restore_value(value) for name, value in work["keys"].items()}
        agent = kind(cfg | {"log_dir": logs})
        # Whole iterations on the device count as collecting, since that is where the host waits.
        for iterations in (Iterations, GraphIterations):
            clock(iterations, "collect", "collecting")
            clock(iterations, "update", "update")
            clock(iterations, "merge", "update")
        clock(Saver, "on_train_batch_begin", "saving")
        clock(Saver, "on_epoch_end", "saving")
        History.on_epoch_end = lap  # type: ignore[method-assign,assignment]
        agent.learn()
    figures = stopwatch.figures()
    shares = {part: seconds / figures["steady_seconds"] for part, seconds in by_last_lap.items()}
    print(json.dumps(figures | shares | {"logging": 1 - sum(shares.values())}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
