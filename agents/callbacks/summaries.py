"""Summaries in the form that `tf.summary` writes, built on the host and written in batches.

An eager `tf.summary.histogram` takes milliseconds. These take microseconds, and share one call.
"""

import copy
import struct
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorboard.plugins.histogram import metadata as histogram_plugin
from tensorboard.plugins.scalar import metadata as scalar_plugin

_BUCKETS = 30
_EDGES = np.arange(_BUCKETS)[:, None] + [0.0, 1.0, 0.0]  # a row is (left, right, count)
_BLANK = tf.make_tensor_proto(_EDGES)
_Summary = tf.compat.v1.Summary

_LONGEST_WAIT = 2.0


class Scalars:
    """Reuses one message for as long as the tags stay the same."""

    def __init__(self) -> None:
        self._tags: tuple[str, ...] = ()
        self._summary = _Summary()

    def __call__(self, values: Mapping[str, float]) -> bytes:
        if tuple(values) != self._tags:
            self._tags, self._summary = tuple(values), _Summary()
            for tag in values:
                entry = self._summary.value.add(tag=tag)
                entry.metadata.plugin_data.plugin_name = scalar_plugin.PLUGIN_NAME
                entry.tensor.dtype = tf.float32.as_datatype_enum
                entry.tensor.float_val.append(0)
        for entry, value in zip(self._summary.value, values.values(), strict=True):
            entry.tensor.float_val[0] = value
        return self._summary.SerializeToString()


def animation(tag: str, gif: bytes) -> bytes:
    """TensorBoard has no video, but plays a gif that is logged as an image."""
    width, height = struct.unpack_from("<HH", gif, 6)
    image = _Summary.Image(width=width, height=height, colorspace=3, encoded_image_string=gif)
    return _Summary(value=[_Summary.Value(tag=tag, image=image)]).SerializeToString()


def histograms(samples: Mapping[str, np.ndarray]) -> bytes:
    summary = _Summary()
    for tag, values in samples.items():
        values = np.asarray(values, np.float64)
        low, high = values.min(), values.max()
        margin = 0 if high - low > 1e-9 * abs(high) else max(0.5, 1e-9 * abs(high))
        low, width = low - margin, (high - low + 2 * margin) / _BUCKETS
        # `np.histogram` and `make_tensor_proto` take several times as long.
        buckets = np.minimum(((values.ravel() - low) / width).astype(int), _BUCKETS - 1)
        rows = low + width * _EDGES
        rows[:, 2] = np.bincount(buckets, minlength=_BUCKETS)
        entry = summary.value.add(tag=tag)
        entry.metadata.plugin_data.plugin_name = histogram_plugin.PLUGIN_NAME
        entry.tensor.CopyFrom(_BLANK)
        entry.tensor.tensor_content = rows.tobytes()
    return summary.SerializeToString()


class EventWriter:
    """An eager write costs 300 µs, a tenth of a small iteration. In a graph's loop it costs 20."""

    def __init__(self, folder: Path) -> None:
        signature = [tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int64)]
        with tf.device("/CPU:0"):
            self.file = tf.summary.create_file_writer(str(folder), max_queue=10_000)
            # Concrete, or TensorFlow takes the writers of several runs for needless retracing.
            loop = tf.function(self._loop, autograph=False)
            self._write_all = loop.get_concrete_function(*signature)
        # Leaving a block of `as_default` flushes, which takes a tenth of a small iteration.
        self.unflushed = copy.copy(self.file)
        self.unflushed.flush = lambda: None
        self._waiting: list[tuple[bytes, int]] = []
        self._due = 0.0

    def write(self, summary: bytes, step: int) -> None:
        self._waiting.append((summary, step))
        if time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        if waiting:
            summaries, steps = zip(*waiting, strict=True)
            with tf.device("/CPU:0"):
                self._write_all(tf.constant(summaries), tf.constant(steps, tf.int64))
        self.file.flush()
        self._due = time.monotonic() + _LONGEST_WAIT

    def close(self) -> None:
        self.flush()
        self.file.close()

    def _loop(self, summaries: tf.Tensor, steps: tf.Tensor) -> None:
        def write(index: tf.Tensor) -> list[tf.Tensor]:
            with self.file.as_default():
                tf.summary.experimental.write_raw_pb(summaries[index], step=steps[index])
            return [index + 1]

        tf.while_loop(lambda index: index < tf.size(steps), write, [0], parallel_iterations=1)
