"""The training loop of every learner. To callbacks, an iteration is an epoch of one batch."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from agents.collect.episodes import Episodes
from agents.collect.rollouts import Rollouts
from agents.config.limits import to_columns
from agents.envs.info import means
from agents.errors import diverged
from agents.learner import Learner
from agents.runs.progress import Logs, Progress
from agents.training.iterations import Iterations


def train(
    learner: Learner,
    rollouts: Rollouts,
    iterations: Iterations,
    callbacks: Sequence[Any],
    is_stopped: Callable[[], bool],
) -> None:
    """Collect and update until `total_steps` or `is_stopped()`."""

    # Keras' CallbackList would sort the columns, and turn counts such as `step` into floats.
    def notify(event: str, *arguments: Any) -> None:
        for callback in callbacks:
            getattr(callback, event)(*arguments)

    config, progress = learner.config, learner.progress
    size = config.steps_per_env * config.num_envs
    epochs = progress.iteration + math.ceil((config.total_steps - progress.step) / size)
    notify("set_params", {"epochs": epochs, "steps": 1, "verbose": 0})
    logs: Logs = {}
    notify("on_train_begin", logs)
    clock = time.perf_counter()
    while progress.step < config.total_steps and (iterations.is_ahead or not is_stopped()):
        notify("on_epoch_begin", progress.iteration, {})
        iterations.collect()
        size = rollouts.steps
        logs = _first_columns(progress, rollouts.episodes, size) | rollouts.figures

        # The weights are still those that earned these episodes.
        notify("on_train_batch_begin", 0, logs)
        figures = iterations.update()
        logs |= _scalars(figures, progress.step + size)
        logs |= means(rollouts.final_infos, "info/")
        iterations.merge()
        notify("on_train_batch_end", 0, logs)

        seconds = time.perf_counter() - clock
        clock += seconds
        progress.previous_step, progress.step = progress.step, progress.step + size
        progress.iteration += 1
        progress.wall_seconds += seconds
        progress.histograms = {tag: x for tag, x in figures.items() if np.ndim(x)}
        logs |= {"steps_per_second": size / seconds, "wall_seconds": progress.wall_seconds}
        notify("on_epoch_end", progress.iteration - 1, logs)
    if not all(np.isfinite(weight.numpy()).all() for weight in learner.weights):
        raise diverged("A weight", progress.step)
    notify("on_train_end", logs)


def _first_columns(progress: Progress, episodes: Episodes, size: int) -> Logs:
    mean_return, length, cost = episodes.finished.means(episodes.cost_names)
    return {
        "step": progress.step + size,
        "iteration": progress.iteration + 1,
        "episodes": episodes.count,
        "episode_return": mean_return,
        "episode_length": length,
        "episode_cost": None,
        **to_columns("episode_cost", cost),
        "steps_per_second": None,
        "wall_seconds": None,
    }


def _scalars(figures: dict[str, Any], step: int) -> Logs:
    scalars: Logs = {}
    for name, value in figures.items():
        if value is None:
            scalars[name] = None
        elif not getattr(value, "ndim", 0):
            scalars[name] = number = value if isinstance(value, int) else float(value)
            if not math.isfinite(number):
                raise diverged(f"The update's {name}", step)
    return scalars
