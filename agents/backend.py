"""Import this before Keras or TensorFlow. It starts them quietly, and checks Keras' backend."""

from agents.system.startup import import_tensorflow

import_tensorflow()
