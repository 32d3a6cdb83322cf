"""What TensorBoard shows."""

import functools
import numbers
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf
from keras.callbacks import Callback
from tensorboard.plugins.hparams import summary_v2 as hparams

from agents.callbacks.recorder import VideoRecorder
from agents.callbacks.summaries import EventWriter, Scalars, animation, histograms
from agents.collect.episodes import MAX_TRACED_COLUMNS
from agents.config.stored import as_text, record
from agents.models.networks import forward
from agents.runs.progress import Logs, Progress
from agents.runs.run_folder import has_no_results

# TensorBoard itself draws at most 1000 points of a scalar, and about 50 histograms.
_SCALARS_A_RUN, _HISTOGRAMS_A_RUN = 1000, 50
_TAGS = {
    "episode_return": "env_metrics/episode_score_per_step",
    "episode_length": "env_metrics/episode_length_per_step",
    "episode_cost": "env_metrics/episode_cost_per_step",
    "eval_return": "evaluation/return",
    "eval_length": "evaluation/length",
    "eval_cost": "evaluation/cost",
}
_NOT_SHOWN = ("step", "iteration", "wall_seconds")


class TensorBoardLog(Callback):
    """Tags that end in `_per_episode` count episodes on their axis, and the others steps."""

    def __init__(self, folder: Path, progress: Progress, recorder: VideoRecorder | None) -> None:
        super().__init__()
        self._folder, self._notes, self._recorder = folder, progress.notes, recorder
        self._drop_events_after_mark()
        self._writer = EventWriter(folder)
        self._by_step, self._by_episode = Scalars(), Scalars()
        self._pending: dict[str, float] = {}
        self._infos: defaultdict[str, list[float]] = defaultdict(list)

    def on_train_begin(self, logs: Logs) -> None:
        if not self._notes.get("event_files"):
            with self._writer.file.as_default():
                self._describe_config()
                if self.model.config.tb_log_graph:
                    self._draw_networks()

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        progress, total = self.model.progress, self.model.config.total_steps
        # Thinning must not lose the figures that only some iterations have.
        self._pending.update((name, value) for name, value in logs.items() if value is not None)
        for info in self.model.rollouts.final_infos:
            for name, value in info.items():
                self._infos[name].append(value)
        is_last = progress.step >= total
        is_evaluated = logs.get("eval_return") is not None
        if is_last or is_evaluated or progress.passed(total / _SCALARS_A_RUN):
            self._write_scalars()
            if is_last or epoch == 0 or progress.passed(total / _HISTOGRAMS_A_RUN):
                self._write_histograms()
        if self._recorder and (is_last or progress.passed(self.model.config.video_interval)):
            cap = self.model.config.settings_at(progress.step).get("clip_eplength")
            gif = self._recorder.gif(self.model.policy(), cap)
            self._writer.write(animation("evaluation/video", gif), progress.step)
            self._writer.flush()

    @contextmanager
    def as_default(self, step: int) -> Iterator[None]:
        """A block in which `tf.summary` writes to this run."""
        before = tf.summary.experimental.get_step()
        # The writer would spend two operations on it, and `set_step` more on a Python number.
        tf.summary.experimental.set_step(tf.constant(step, tf.int64))
        try:
            with self._writer.unflushed.as_default():
                yield
        finally:
            tf.summary.experimental.set_step(before)

    def mark(self) -> None:
        """Note how long the event files are, so that a resume can cut them back to here."""
        self._writer.flush()
        self._notes["event_files"] = {path.name: path.stat().st_size for path in self._files()}

    def close(self) -> None:
        self._writer.close()

    def _files(self) -> list[Path]:
        return list(self._folder.glob("events.out.*"))

    def _drop_events_after_mark(self) -> None:
        sizes = self._notes.get("event_files", {})
        for path in self._files() if sizes or has_no_results(self._folder) else []:
            if path.name not in sizes:
                path.unlink()
            elif path.stat().st_size > sizes[path.name]:
                os.truncate(path, sizes[path.name])

    def _write_scalars(self) -> None:
        scalars = {
            tag: value
            for name, value in self._pending.items()
            if (tag := _tag(name)) and isinstance(value, float | numbers.Real)  # float is quick
        }
        scalars |= {f"env_info/{name}": sum(of) / len(of) for name, of in self._infos.items()}
        self._writer.write(self._by_step(scalars), self.model.step)
        episodes = self.model.rollouts.episodes
        if "episode_return" in self._pending:
            score = {"env_metrics/episode_score_per_episode": episodes.recent.returns[-1]}
            self._writer.write(self._by_episode(score), episodes.count)
        self._pending.clear()
        self._infos.clear()

    def _write_histograms(self) -> None:
        agent, episodes = self.model, self.model.rollouts.episodes
        if agent.progress.histograms:
            self._writer.write(histograms(agent.progress.histograms), agent.step)
        if self._notes.get("traced_episode") == episodes.count or not (trace := episodes.latest()):
            return
        self._notes["traced_episode"] = episodes.count
        actions = agent.actions.applied(trace.actions).T[:MAX_TRACED_COLUMNS]
        samples = {"env_metrics/rewards_per_episode": trace.rewards}
        for index, values in enumerate(trace.features.T):
            samples[f"env_metrics_obs/observation_{index}_per_episode"] = values
        spreads = {}
        for index, values in enumerate(actions):
            samples[f"env_metrics_acts/action_{index}_per_episode"] = values
            spreads[f"env_metrics_acts/std_action_{index}_per_episode"] = values.std()
        # Two messages in a row read as one that has the values of both.
        self._writer.write(histograms(samples) + Scalars()(spreads), episodes.count)

    def _describe_config(self) -> None:
        values = {"algorithm": self.model.algorithm, **record(self.model.config)}
        # An indented block, so that Markdown leaves the user's text as it is.
        lines = (f"{name} = {as_text(value)}" for name, value in values.items())
        text = "\n".join(f"    {part}" for line in lines for part in line.splitlines())
        tf.summary.text("hyperparameters", text, step=0)
        plain = {k: v if isinstance(v, int | float) else as_text(v) for k, v in values.items()}
        summary = hparams.hparams_pb(plain, trial_id=str(self._folder))
        self._writer.write(summary.SerializeToString(), 0)

    def _draw_networks(self) -> None:
        def networks() -> list[Any]:
            shapes = self.model.observations.shapes
            parts = [tf.zeros((1, *shape), name="observation") for shape in shapes]
            outputs = []
            for name, network in self.model.saved_networks().items():
                # Some also take an action, or a memory.
                view = getattr(network, "actor_view", None)
                own = list(view(parts)) if view else parts
                extra = getattr(network, "inputs", [])[len(own) :]
                with tf.name_scope(name):
                    actions = [tf.zeros((1, *x.shape[1:]), name="action") for x in extra]
                    outputs.append(forward(network, own + actions))
            return outputs

        tf.summary.graph(tf.function(networks, autograph=False).get_concrete_function().graph)


@functools.cache
def _tag(column: str) -> str | None:
    if column in _NOT_SHOWN or column.startswith("info/"):
        return None
    return _TAGS.get(column, column if "/" in column else f"train/{column}")
