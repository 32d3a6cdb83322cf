"""The replay buffer, and the minibatches that are drawn from it."""
