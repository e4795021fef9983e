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


def error_estimate(design: WinogradDesign, images: Array, filters: Array) -> float:
    """The largest absolute error to expect; not finite if an operand is not.

    Channels that are alike round alike, and their errors add up. On top of that comes the scatter
    of independent errors, at three standard deviations.
    """
    with np.errstate(all="ignore"):
        terms = _term_sizes(images, filters.swapaxes(0, 1) if design.backward else filters)
        sizes = terms.sum(axis=1) + 3 * np.linalg.norm(terms, axis=1)
    underflow = float(np.finfo(np.float32).smallest_normal)
    return ERROR_PER_TERM[design.tile] * float(sizes.max()) + underflow


def within_bound(estimate: float, result: Array) -> bool:
    largest = float(np.maximum(result.max(), -result.min()))
    return estimate <= TOLERANCE * largest < np.inf


def _term_sizes(images: Array, filters: Array) -> NDArray[np.float64]:
    """For each pair of channels, the filter's length times the image's largest pixel."""
    peaks = np.maximum(images.max(axis=0), -images.min(axis=0)).max(axis=(1, 2))
    sizes: NDArray[np.float64] = np.sqrt(np.einsum("tcrs,tcrs->tc", filters, filters, dtype=float))
    sizes *= peaks
    return sizes
