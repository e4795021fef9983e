"""The direct convolutions in Numba. Importing a module of this package imports Numba."""
