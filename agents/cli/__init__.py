"""The command line. Nothing here imports TensorFlow before it is needed."""
