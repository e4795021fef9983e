"""Tells when Winograd's rounding may have carried a result past the error bound.

The transforms mix the pixels of a patch, so the error follows the size of the operands and not
that of the result. That matters where the terms cancel, as when an edge filter meets an image with
a large offset. A NaN or an infinity would also spread over its whole tile.

The kernels measure the operands as they read them. Terms that are alike round alike, and their
errors add up. On top of that comes the scatter of independent errors, at three standard deviations.
"""

import math

import numpy as np
from numpy.typing import NDArray

from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.reference import TOLERANCE

# Measured, with a margin, on hard inputs: the error that one channel adds, over its term's size.
# Larger tiles round five times worse, too near the bound for an estimate to vouch for them.
ERROR_PER_TERM = {2: 3e-7, 3: 1.2e-6, 4: 1.8e-6}
CAREFUL_TILES = tuple(ERROR_PER_TERM)
# The same for a tile of the weights pass, where the long sums add more than the transforms do.
ERROR_PER_TILE = 4e-6
# Below these no step on the way to the result can overflow.
LARGEST_PIXEL, LARGEST_ERROR = 1e30, 1e20
LEAST_ERROR = float(np.finfo(np.float32).smallest_normal)
FIRST_LOOK_FLOATS = 1 << 12


def images_error(tile: int, peak: float, terms: NDArray[np.float64]) -> float:
    """`terms` holds, for each channel of the result, the sum of its terms and of their squares."""
    return _estimate(ERROR_PER_TERM[tile], peak, terms[:, 0], terms[:, 1])


def gradient_error(peak: float, figures: Array) -> float:
    """`figures` is as winograd/native/nchw/gradient.c leaves them."""
    squares, alike = figures.sum(axis=0, dtype=np.float64)
    return _estimate(ERROR_PER_TILE * peak, peak, alike, squares)


def within_bound(error: float, result: Array) -> bool:
    """Looks only as far as the first value that is large enough."""
    values, start, end = result.ravel(), 0, FIRST_LOOK_FLOATS
    while math.isfinite(error) and start < values.size:
        if error <= TOLERANCE * max(
            float(values[start:end].max()), -float(values[start:end].min())
        ):
            return True
        start, end = end, 4 * end
    return False


def _estimate(
    factor: float, peak: float, alike: NDArray[np.float64], squares: NDArray[np.float64]
) -> float:
    """The largest absolute error to expect, or infinity."""
    error = factor * float((alike + 3 * np.sqrt(squares)).max()) + LEAST_ERROR
    return error if error < LARGEST_ERROR and peak < LARGEST_PIXEL else math.inf
