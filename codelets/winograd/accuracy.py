"""Tells when rounding may have carried a result past the error bound.

The transforms mix the pixels of a patch, so the error follows the size of the operands and not
that of the result. That matters where the terms cancel, as when an edge filter meets an image with
a large offset. A NaN or an infinity would also spread over its whole tile.
"""

import numpy as np
from numpy.typing import NDArray

from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.reference import TOLERANCE
from profile_codelet.codelets.winograd.design import WinogradDesign

# Measured, with a margin, on hard inputs: the error that one channel adds, over its term's size.
# Larger tiles round five times worse, too near the bound for an estimate to vouch for them.
ERROR_PER_TERM = {2: 3e-7, 3: 1.2e-6, 4: 1.8e-6}
CAREFUL_TILES = tuple(ERROR_PER_TERM)
# The same for a tile of the weights pass, where the long sums add more than the transforms do.
ERROR_PER_TILE = 4e-6
_LEAST_SAFE_SQUARES = 1e-25


def error_estimate(design: WinogradDesign, images: Array, second: Array) -> float:
    """The largest absolute error to expect; not finite if an operand is not.

    Terms that are alike round alike, and their errors add up. On top of that comes the scatter
    of independent errors, at three standard deviations.
    """
    with np.errstate(all="ignore"):
        if design.for_weights:
            error = ERROR_PER_TILE * _largest(images) * _gradient_sizes(second, design.tile).max()
        else:
            terms = _term_sizes(images, second.swapaxes(0, 1) if design.backward else second)
            sizes = terms.sum(axis=1) + 3 * np.linalg.norm(terms, axis=1)
            error = ERROR_PER_TERM[design.tile] * sizes.max()
    return float(error) + float(np.finfo(np.float32).smallest_normal)


def within_bound(estimate: float, result: Array) -> bool:
    return estimate <= TOLERANCE * _largest(result) < np.inf


def _largest(values: Array) -> float:
    return float(np.maximum(values.max(), -values.min()))


def _gradient_sizes(gradient: Array, tile: int) -> NDArray[np.float64]:
    """For each channel. What an image's tiles have in common shows in the length of their sum."""
    sums = _folded(_folded(gradient, tile).swapaxes(2, 3), tile)
    alike = np.linalg.norm(sums.astype(float), axis=(2, 3)).sum(axis=0)
    squares = np.einsum("nkhw,nkhw->k", gradient, gradient)
    if not _LEAST_SAFE_SQUARES < squares.max() < np.inf:  # Doubles are far slower.
        squares = np.einsum("nkhw,nkhw->k", gradient, gradient, dtype=float)
    sizes: NDArray[np.float64] = alike + 3 * np.sqrt(squares)
    return sizes


def _folded(images: Array, period: int) -> Array:
    """The sums of the rows that lie `period` apart."""
    batch, channels, height, width = images.shape
    periods, left = divmod(height, period)
    whole = images[:, :, : height - left].reshape(batch, channels, periods, period, width)
    sums: Array = whole.sum(axis=2)
    sums[:, :, :left] += images[:, :, height - left :]
    return sums


def _term_sizes(images: Array, filters: Array) -> NDArray[np.float64]:
    """For each pair of channels, the filter's length times the image's largest pixel."""
    peaks = np.maximum(images.max(axis=0), -images.min(axis=0)).max(axis=(1, 2))
    sizes: NDArray[np.float64] = np.sqrt(np.einsum("tcrs,tcrs->tc", filters, filters, dtype=float))
    sizes *= peaks
    return sizes
