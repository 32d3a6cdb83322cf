"""Functions of tensors as XLA programs, and the loops inside them."""
