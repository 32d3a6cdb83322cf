"""Several players: the seats of a game as a batch, and those who play against the policy."""
