"""Collecting transitions: in this process, in workers or inside XLA."""
