"""Checks the arguments of a whole call. A mistake raises CodeletError, which names it."""

import numbers
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from profile_codelet.codelets import requests
from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.layouts import Array, Dims
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.codelets.winograd.design import applies

ALGORITHMS = ("auto", "direct", "winograd")
FLOAT32 = np.dtype(np.float32)


def checked_array(name: str, array: object) -> Array:
    """As a plain array, whatever its subclass."""
    if not isinstance(array, np.ndarray):
        raise CodeletError(
            f"{name} is a {type(array).__name__}; pass numpy.asarray({name}, numpy.float32)"
        )
    if array.dtype != FLOAT32:
        raise CodeletError(f"{name} has dtype {array.dtype}; pass {name}.astype(numpy.float32)")
    if array.ndim != 4:
        four_sizes(f"the shape of {name}", array.shape)
    return np.asarray(array)


def four_sizes(name: str, sizes: Sequence[int]) -> Dims:
    try:
        first, second, third, fourth = (whole(name, size) for size in sizes)
    except (TypeError, ValueError):
        raise CodeletError(
            f"{name} is {sizes!r}; it must be 4 whole numbers, NCHW for images, KCRS for filters"
        ) from None
    return first, second, third, fourth


def whole(name: str, value: object) -> int:
    if type(value) is int:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise CodeletError(f"{name} is {value!r}; it must be one whole number")
    return int(value)


class Options(NamedTuple):
    """What a call takes besides its operands. Only the types are checked so far."""

    stride: int
    pad: int
    impl: str
    isa: str
    threads: int
    algorithm: str


def options_of(stride: int, pad: int, impl: str, isa: str, threads: int, algorithm: str) -> Options:
    """They can be hashed, and equal ones mean the same."""
    if not isinstance(algorithm, str) or algorithm not in ALGORITHMS:
        raise CodeletError(f"unknown algorithm {algorithm!r}; use auto, direct or winograd")
    sizes = whole("stride", stride), whole("pad", pad)
    impl = requests.IMPLS[0] if impl is None else str(impl)
    return Options(*sizes, impl, str(isa), whole("threads", threads), algorithm)


def request_of(x_dims: tuple[int, ...], w_dims: tuple[int, ...], options: Options) -> Request:
    """With everything checked and nothing left open."""
    (batch, channels, height, width), (out_channels, taken, down, across) = x_dims, w_dims
    if channels != taken:
        raise CodeletError(
            f"x {x_dims} has {channels} channels but w {w_dims} takes {taken}; "
            "x must be NCHW and w KCRS, with the same C"
        )
    sizes = batch, channels, out_channels, height, width, down, across
    shape = ConvShape(*sizes, options.stride, options.pad)
    if options.algorithm == "winograd" and not applies(shape):
        raise CodeletError(
            f"the Winograd algorithm needs a 3×3 filter and stride 1, not {down}×{across} and "
            f"stride {shape.stride}; use algorithm='auto' or 'direct'"
        )
    return requests.completed(Request(options.impl, options.isa, shape, options.threads))[0]


def check_gradient(dy_dims: tuple[int, ...], shape: ConvShape) -> None:
    if dy_dims != shape.output_dims:
        raise CodeletError(
            f"dy has shape {dy_dims}, but this convolution ({shape}) gives {shape.output_dims}; "
            "check the shapes, the stride and the padding"
        )
