"""Import this before Keras or TensorFlow. It starts them quietly, and checks Keras' backend."""

from agents.startup import import_tensorflow

import_tensorflow()
