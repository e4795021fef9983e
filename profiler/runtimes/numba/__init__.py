"""Finds the code that Numba compiled in a sampled process, and gives it names and lines."""
