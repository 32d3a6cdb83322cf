"""From a plant's log to a simulator, and what that says of a policy."""
