"""The one training loop, and the callbacks that log, evaluate and save."""
