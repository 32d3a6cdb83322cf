"""Serialised summaries, handed to `tf.summary` in batches."""

import copy
import time
from pathlib import Path

import tensorflow as tf

_LONGEST_WAIT = 2.0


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
