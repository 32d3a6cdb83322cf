"""What a run logs, evaluates and saves, as Keras callbacks."""
