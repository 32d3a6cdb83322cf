"""Event files, read as TensorBoard reads them."""

import tensorflow as tf
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator


def events(run):
    reader = EventAccumulator(str(run), tensor_size_guidance={"scalars": 0, "histograms": 0})
    return reader.Reload()


def scalars(run):
    """Each tag's (step, value) pairs, apart from speed. Unlike TensorBoard, it hides no repeats."""
    found = {}
    for file in sorted(run.glob("events.out.*"), key=lambda file: file.stat().st_mtime_ns):
        for record in RawEventFileLoader(str(file)).Load():
            event = tf.compat.v1.Event.FromString(record)
            for value in event.summary.value:
                if value.tensor.float_val and "steps_per_second" not in value.tag:
                    found.setdefault(value.tag, []).append((event.step, value.tensor.float_val[0]))
    return found
