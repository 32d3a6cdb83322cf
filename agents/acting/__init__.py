"""From an observation to an action. TensorFlow is imported only by the forms that run in it."""
