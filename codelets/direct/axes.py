"""Along one axis of the image: which terms each result sums, padding left out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from profile_codelet.codelets.layouts import ceil_div
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.shapes import ConvShape

Integers = NDArray[np.int64]
# Unsigned, which spares Numba its test for a negative index.
Indices = NDArray[np.uint64]


@dataclass(frozen=True)
class ConvAxis:
    """Result i sums `count[kind[i]]` terms, from `first_scalar[i]` and `first_vector[kind[i]]` on.

    Results of one kind differ only in where their scalars start, so they can share a tile.
    """

    first_scalar: Integers
    kind: Integers
    first_vector: Integers
    count: Integers


def axes_of(conv_pass: Pass, shape: ConvShape) -> tuple[ConvAxis, ConvAxis]:
    """The vertical and the horizontal axis."""
    make = {"fp": _forward, "bp": _backward_data, "wu": _backward_weights}[conv_pass.value]
    return (
        make(shape.height, shape.filter_height, shape.out_height, shape.stride, shape.pad),
        make(shape.width, shape.filter_width, shape.out_width, shape.stride, shape.pad),
    )


def backward_tap_order(taps: int, stride: int) -> Integers:
    """The order of taps in which those that meet in one input pixel are neighbours."""
    return np.array(sorted(range(taps), key=lambda tap: (tap % stride, -tap)), np.int64)


def _forward(size: int, taps: int, outputs: int, stride: int, pad: int) -> ConvAxis:
    origin = np.arange(outputs) * stride - pad
    first_tap, end_tap = np.maximum(0, -origin), np.minimum(taps, size - origin)
    return _axis(origin + first_tap, first_tap, end_tap - first_tap)


def _backward_data(size: int, taps: int, outputs: int, stride: int, pad: int) -> ConvAxis:
    padded = np.arange(size) + pad
    first_output = np.maximum(0, ceil_div(padded - taps + 1, stride))
    end_output = np.minimum(outputs, padded // stride + 1)
    first_tap = np.clip(padded - first_output * stride, 0, taps - 1)
    place_of_tap = np.argsort(backward_tap_order(taps, stride))
    return _axis(first_output, place_of_tap[first_tap], end_output - first_output)


def _backward_weights(size: int, taps: int, outputs: int, stride: int, pad: int) -> ConvAxis:
    shift = np.arange(taps) - pad
    first_output = np.maximum(0, ceil_div(-shift, stride))
    end_output = np.minimum(outputs, ceil_div(size - shift, stride))
    return _axis(first_output * stride + shift, first_output, end_output - first_output)


def _axis(first_scalar: Integers, first_vector: Integers, count: Integers) -> ConvAxis:
    used = count > 0
    extents = np.stack([first_vector * used, count * used])
    kinds, kind = np.unique(extents, axis=1, return_inverse=True)
    return ConvAxis(first_scalar * used, kind.ravel(), kinds[0], kinds[1])
