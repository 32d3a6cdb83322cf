"""A policy as one .c and one .h: C99, without a heap, a global or a library beyond math.h."""
