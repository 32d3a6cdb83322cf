"""A run's folder: its config, its checkpoints, and whose code it may name."""
