"""The three passes in float64, on NCHW images and KCRS filters: what every kernel must match."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.shapes import ConvShape

Floats = NDArray[np.floating[Any]]
Doubles = NDArray[np.float64]
Window = tuple[slice, slice, slice]

TOLERANCE = 1e-4


def forward(x: Floats, w: Floats, shape: ConvShape) -> Doubles:
    y = np.zeros(shape.output_dims)
    for tap, inputs, outputs in _taps(shape):
        weights = w[:, :, *tap].astype(np.float64)
        for n in range(shape.batch):
            y[n][outputs] += np.tensordot(weights, x[n][inputs].astype(np.float64), 1)
    return y


def backward_data(dy: Floats, w: Floats, shape: ConvShape) -> Doubles:
    dx = np.zeros(shape.input_dims)
    for tap, inputs, outputs in _taps(shape):
        weights = w[:, :, *tap].astype(np.float64).T
        for n in range(shape.batch):
            dx[n][inputs] += np.tensordot(weights, dy[n][outputs].astype(np.float64), 1)
    return dx


def backward_weights(x: Floats, dy: Floats, shape: ConvShape) -> Doubles:
    dw = np.zeros(shape.filter_dims)
    for tap, inputs, outputs in _taps(shape):
        total = np.zeros(shape.filter_dims[:2])
        for n in range(shape.batch):
            gradient, image = dy[n][outputs].astype(np.float64), x[n][inputs].astype(np.float64)
            total += np.tensordot(gradient, image, ([1, 2], [1, 2]))
        dw[:, :, *tap] = total
    return dw


def check_output(name: str, got: Floats, expected: Doubles, tolerance: float = TOLERANCE) -> float:
    """The largest error over the largest value; CodeletError if that is NaN or past tolerance."""
    errors = got - expected
    np.abs(errors, out=errors)
    worst = np.unravel_index(np.argmax(errors), errors.shape)
    error = float(errors[worst] / (max(expected.max(), -expected.min()) or 1.0))
    if not error <= tolerance:
        raise CodeletError(
            f"{name} gave {got[worst]:.7g} at {tuple(map(int, worst))} where the float64 reference "
            f"has {expected[worst]:.7g}; please report this with the shape and the parameters"
        )
    return error


def _taps(shape: ConvShape) -> Iterator[tuple[tuple[int, int], Window, Window]]:
    """Each filter tap, with the input pixels that it reads and the output pixels that they feed."""
    channels = slice(None)
    for r in range(shape.filter_height):
        in_rows, out_rows = _overlap(r - shape.pad, shape.stride, shape.height, shape.out_height)
        for s in range(shape.filter_width):
            in_cols, out_cols = _overlap(s - shape.pad, shape.stride, shape.width, shape.out_width)
            yield (r, s), (channels, in_rows, in_cols), (channels, out_rows, out_cols)


def _overlap(shift: int, stride: int, size: int, out_size: int) -> tuple[slice, slice]:
    """The inputs `output * stride + shift` that lie inside the image, and their outputs."""
    first = max(0, -(shift // stride))
    last = min(out_size - 1, (size - 1 - shift) // stride)
    if last < first:
        return slice(0), slice(0)
    return slice(first * stride + shift, last * stride + shift + 1, stride), slice(first, last + 1)
