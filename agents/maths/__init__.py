"""Pure tensor functions, and the compiler that turns them into XLA programs."""
