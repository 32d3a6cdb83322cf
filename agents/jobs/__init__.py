"""Many runs: their queue, their processes, and Ray. TensorFlow is imported only to train."""
