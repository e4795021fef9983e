"""The direct convolutions: how they are planned. ../native/ and jit/ hold the kernels."""
