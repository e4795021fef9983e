"""The Winograd kernels in Numba: the loops and the arrays of native/."""
