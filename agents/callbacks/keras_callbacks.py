"""Making Keras' own callbacks fit a run, whose logs have gaps and whose agent has no optimiser."""

import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from keras import callbacks

from agents.config import AgentConfig
from agents.errors import UsageError
from agents.runs.progress import Logs, Progress

_RATES = "Give adam_actor_alpha and adam_critic_alpha a schedule instead."
_RESUME = "Every run can be resumed already; checkpoint_interval says how often it is saved."
_NEED_OPTIMIZER = {
    "LearningRateScheduler": _RATES,
    "ReduceLROnPlateau": _RATES,
    "SwapEMAWeights": "No weights are averaged. With eval_interval, models/best keeps the best.",
}
_SAVE_TOO_LITTLE = {"BackupAndRestore": _RESUME, "OrbaxCheckpoint": _RESUME}
_MONITORS = (callbacks.ModelCheckpoint, callbacks.EarlyStopping)
_TABLES = (callbacks.CSVLogger, callbacks.History)


class History(callbacks.History):
    """Each list has one entry an iteration, which is None where there was no such figure."""

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        for name in logs:
            self.history.setdefault(name, [None] * len(self.epoch))
        super().on_epoch_end(epoch, dict.fromkeys(self.history) | logs)


class PlainNumbers(callbacks.Callback):
    """Turns the tensors that earlier callbacks have put into the logs into Python's numbers."""

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        for name, value in logs.items():
            if hasattr(value, "__array__") and np.size(value := np.asarray(value)) == 1:
                logs[name] = value.item()


class WithSummaries:
    """Runs a callback's hooks with the run's TensorBoard writer, at the step of its logs."""

    def __init__(self, callback: Any, as_default: Any, progress: Progress) -> None:
        self._callback, self._as_default, self._progress = callback, as_default, progress

    def __getattr__(self, name: str) -> Any:
        hook, inner = getattr(self._callback, name), getattr(self._callback, "_callback", None)
        # Keras' own keeps its writers open from one hook to the next.
        if not name.startswith("on_") or isinstance(inner, callbacks.TensorBoard):
            return hook

        # Choosing a writer takes time, and Keras' `on_train_batch_*` call `on_batch_*`.
        if not any(map(self._is_own, {name, name.replace("train_batch", "batch")})):
            return hook

        def writing(*arguments: Any) -> None:
            with self._as_default(arguments[-1].get("step") or self._progress.step):
                hook(*arguments)

        return writing

    def _is_own(self, name: str) -> bool:
        function = getattr(getattr(self._callback, name, None), "__func__", None)
        return function is not getattr(callbacks.Callback, name)


def learn_arguments(given: Any, total_steps: Any, unknown: dict[str, Any]) -> tuple[list[Any], Any]:
    """The callbacks and the steps of a call of `learn`, which may be `learn(2048)`."""
    usage = "Write learn(callbacks=[...], total_steps=N)."
    if unknown:
        raise UsageError(f"learn takes no {' or '.join(unknown)}. {usage}")
    if isinstance(given, numbers.Number):
        if isinstance(total_steps, numbers.Number):
            raise UsageError(f"learn was given two numbers of steps. {usage}")
        given, total_steps = total_steps, given
    own = list(given) if isinstance(given, Iterable) else [] if given is None else [given]
    for each in own:
        if isinstance(each, type) or not hasattr(each, "on_epoch_end"):
            raise UsageError(
                f"{each!r} is not an instance of keras.callbacks.Callback. For a function, use "
                "keras.callbacks.LambdaCallback(on_epoch_end=function)."
            )
    return own, total_steps


def adapted(callback: Any, config: AgentConfig, late_columns: Sequence[str], optimizer: Any) -> Any:
    """What the loop calls in the callback's place. One that cannot work is refused."""
    refused = _SAVE_TOO_LITTLE | (_NEED_OPTIMIZER if optimizer is None else {})
    for name, instead in refused.items():
        if isinstance(callback, getattr(callbacks, name, ())):
            raise UsageError(f"Keras' {name} does not work with an agent. {instead}")
    if getattr(callback, "write_steps_per_second", False) and optimizer is None:
        raise UsageError("Leave out write_steps_per_second. The logs have steps_per_second.")
    if isinstance(callback, _MONITORS):
        return _Monitor(callback, config, late_columns)
    if isinstance(callback, (*_TABLES, callbacks.TensorBoard, callbacks.ProgbarLogger)):
        return _Adapter(callback, late_columns)
    return callback


class _Adapter:
    """Gives a table every column from the start, and anything else only the figures that exist."""

    def __init__(self, callback: Any, late_columns: Sequence[str]) -> None:
        self._callback, self._blanks = callback, dict.fromkeys(late_columns)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._callback, name)

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self._pass_on(self._callback.on_train_batch_end, batch, logs)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self._pass_on(self._callback.on_epoch_end, epoch, logs)

    def _pass_on(self, event: Any, number: int, logs: Logs) -> None:
        if isinstance(self._callback, _TABLES):
            for name in filter(lambda name: "info/" in name, logs):  # these come and go
                self._blanks[name] = None
                if isinstance(table := self._callback, callbacks.History):
                    table.history.setdefault(name, [None] * len(table.epoch))
            _call(event, number, self._blanks | logs, logs)
        else:
            _call(event, number, {name: x for name, x in logs.items() if x is not None}, logs)


def _call(event: Any, number: int, shown: Logs, logs: Logs) -> None:
    """What a subclass adds to the copy that it is shown belongs in the logs too."""
    before = dict(shown)
    event(number, shown)
    logs.update({name: x for name, x in shown.items() if x is not before.get(name)})


class _Monitor(_Adapter):
    """Skips iterations that lack the monitored figure, and shows the weights that earned it."""

    def __init__(self, callback: Any, config: AgentConfig, late_columns: Sequence[str]) -> None:
        super().__init__(callback, late_columns)
        self._judges, monitor = getattr(callback, "save_best_only", True), callback.monitor
        self._earners: Any = None
        if self._judges and (
            monitor == "val_loss" or (monitor == "eval_return" and not config.eval_interval)
        ):
            raise UsageError(
                f"{type(callback).__name__} monitors {monitor}, which this run never has. Set "
                "monitor='episode_return', or monitor='eval_return' and the key eval_interval."
            )
        is_cost = monitor.endswith("_cost") or "_cost/" in monitor
        if callback.mode == "auto" and (is_cost or monitor.endswith(("_return", "success"))):
            callback.mode = "min" if is_cost else "max"
        if "info/" in monitor:
            self._blanks[monitor] = None  # iterations in which no episode ended lack it
            if self._judges and callback.mode == "auto":
                raise UsageError(f"Say which way {monitor} is better: mode='max' or mode='min'.")

    def on_train_batch_begin(self, batch: int, logs: Logs) -> None:
        # Training episodes were played before the update, and evaluations after it.
        is_earned = "episode_" in self.monitor or self.monitor.startswith("info/")
        is_due = self._judges and is_earned and logs["episode_return"] is not None
        self._earners = self.model.get_weights() if is_due else None
        self._callback.on_train_batch_begin(batch, logs)

    def _pass_on(self, event: Any, number: int, logs: Logs) -> None:
        padded = self._blanks | logs
        if self._judges and padded.get(self.monitor, 0) is None:
            return
        shown = {name: math.nan if value is None else value for name, value in padded.items()}
        if self._earners is None:
            return _call(event, number, shown, logs)
        present = self.model.get_weights()
        self.model.set_weights(self._earners)
        try:
            _call(event, number, shown, logs)
        finally:
            self.model.set_weights(present)
