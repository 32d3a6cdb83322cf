"""The training loop, the run around it, and the first weights."""
