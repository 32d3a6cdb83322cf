"""`fitted:DIR`: a simulator that was fitted to a log, as an environment."""
