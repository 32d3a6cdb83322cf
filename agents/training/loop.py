"""The training loop of every algorithm. To callbacks, an iteration is an epoch of one batch."""

import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from agents.errors import diverged
from agents.training.progress import Logs

if TYPE_CHECKING:
    from agents.agent import Agent


def train(
    agent: "Agent", callbacks: Sequence[keras.callbacks.Callback], interrupted: Callable[[], bool]
) -> None:
    """Collect and update until `total_steps`, `stop_training` or `interrupted()`."""
    config, progress, supply = agent.config, agent.progress, agent.supply

    def notify(event: str, *arguments: Any) -> None:
        for callback in callbacks:
            getattr(callback, event)(*arguments)

    size = config.steps_per_env * config.num_envs
    epochs = progress.iteration + math.ceil((config.total_steps - progress.step) / size)
    notify("set_model", agent)
    notify("set_params", {"epochs": epochs, "steps": 1, "verbose": 0})
    agent.stop_training = False
    logs: Logs = {}
    notify("on_train_begin", logs)
    clock = time.perf_counter()
    while progress.step < config.total_steps and not (agent.stop_training or interrupted()):
        notify("on_epoch_begin", progress.iteration, {})
        settings = config.settings_at(progress.step)
        if progress.step == 0 and agent.normalizer.needs_priming:
            supply.prime(agent.exploration(settings), settings)
        transitions = supply.collect(progress.step, agent.exploration(settings), settings)
        logs = _first_columns(agent, size)

        # The weights are still those that earned these episodes.
        notify("on_train_batch_begin", 0, logs)
        figures = agent.update(transitions, settings)
        logs |= _scalars(figures, progress.step + size)
        agent.merge_moments(transitions)
        notify("on_train_batch_end", 0, logs)

        seconds = time.perf_counter() - clock
        clock += seconds
        progress.previous_step, progress.step = progress.step, progress.step + size
        progress.iteration += 1
        progress.wall_seconds += seconds
        progress.histograms = {tag: x for tag, x in figures.items() if np.ndim(x)}
        logs |= {"steps_per_second": size / seconds, "wall_seconds": progress.wall_seconds}
        notify("on_epoch_end", progress.iteration - 1, logs)
    agent.checked_weights()
    notify("on_train_end", logs)


def _first_columns(agent: "Agent", size: int) -> Logs:
    episodes = agent.supply.episodes
    means = zip(("return", "length", "cost"), episodes.finished.means(), strict=True)
    return {
        "step": agent.step + size,
        "iteration": agent.progress.iteration + 1,
        "episodes": episodes.count,
        **{f"episode_{name}": mean for name, mean in means},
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
