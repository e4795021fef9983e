"""The transforms of native/transforms.h as matrices, with the points in the same order."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from profile_codelet.codelets.reference import Doubles
from profile_codelet.codelets.winograd.design import TAPS

_PAIRS = {1: (1.0,), 2: (0.625, 1.5), 3: (0.5, 1.0, 2.0), 4: (0.25, 0.6875, 1.125, 2.0)}


class Matrices(NamedTuple):
    """Each has a row for each point: first ±a for each a of `pairs`, then infinity and zero."""

    pairs: tuple[float, ...]
    patch: Doubles
    taps: Doubles
    tile: Doubles


def matrices_of(tile: int) -> Matrices:
    pairs = _PAIRS[(tile + 1) // 2]
    finite = np.array([*(x for a in pairs for x in (a, -a)), 0.0][: tile + 1])
    others = [np.delete(finite, index) for index in range(tile + 1)]
    divisors = np.prod(finite[:, None] - others, axis=1, keepdims=True)

    def with_infinity(rows: Doubles, its_row: Doubles) -> Doubles:
        return np.insert(rows, 2 * len(pairs), its_row, axis=0)

    patch = np.array([[*polyfromroots(roots), 0] for roots in others])
    return Matrices(
        pairs,
        with_infinity(patch, polyfromroots(finite)),
        with_infinity(finite[:, None] ** np.arange(TAPS) / divisors, np.eye(TAPS)[-1]),
        with_infinity(finite[:, None] ** np.arange(tile), np.eye(tile)[-1]),
    )
