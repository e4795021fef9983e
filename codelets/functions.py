"""The three passes as functions on float32 arrays: NCHW images and KCRS filters, as in PyTorch.

Each takes arrays with any strides, leaves them as they are, returns a new contiguous array, and
releases the GIL while it computes. A mistake in the arguments raises CodeletError, a ValueError.
"""

import numbers
from collections.abc import Sequence

import numpy as np

from profile_codelet.codelets.direct.blocked import BLOCKED
from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.layouts import Array, Dims
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.codelets.team import Team
from profile_codelet.codelets.winograd import single_call


def conv2d(
    x: Array,
    w: Array,
    stride: int = 1,
    pad: int = 0,
    impl: str = "c",
    *,
    isa: str = "auto",
    threads: int = 1,
) -> Array:
    """The output of the layer: `x` correlated with the filters `w`."""
    shape = _shape(_dims_of("x", x), _dims_of("w", w), stride, pad)
    return _compute(Pass.FORWARD, x, w, shape, impl, isa, threads)


def conv2d_backward_data(
    dy: Array,
    w: Array,
    x_shape: Sequence[int],
    stride: int = 1,
    pad: int = 0,
    impl: str = "c",
    *,
    isa: str = "auto",
    threads: int = 1,
) -> Array:
    """The gradient of the input, given the gradient `dy` of the output."""
    shape = _shape(_four_sizes("x_shape", x_shape), _dims_of("w", w), stride, pad)
    _check_gradient(dy, shape)
    return _compute(Pass.BACKWARD_DATA, dy, w, shape, impl, isa, threads)


def conv2d_backward_weights(
    x: Array,
    dy: Array,
    w_shape: Sequence[int],
    stride: int = 1,
    pad: int = 0,
    impl: str = "c",
    *,
    isa: str = "auto",
    threads: int = 1,
) -> Array:
    """The gradient of the filters, given the gradient `dy` of the output."""
    shape = _shape(_dims_of("x", x), _four_sizes("w_shape", w_shape), stride, pad)
    _check_gradient(dy, shape)
    return _compute(Pass.BACKWARD_WEIGHTS, x, dy, shape, impl, isa, threads)


def _compute(
    conv_pass: Pass,
    first: Array,
    second: Array,
    shape: ConvShape,
    impl: str,
    isa: str,
    threads: int,
) -> Array:
    codelet = BLOCKED[conv_pass]
    plan = codelet.plan(Request(impl, isa, shape, _whole("threads", threads)))
    first, second = np.asarray(first), np.asarray(second)
    if plan.request.impl == "c" and single_call.is_faster(conv_pass, shape, isa):
        result = single_call.convolve(conv_pass, first, second, shape, isa, plan.request.threads)
        if result is not None:
            return result
    convolution = codelet.bind(plan, first, second)
    with Team(threads) as team:
        team.run(convolution.run)
    return convolution.result()


def _shape(x_dims: Dims, w_dims: Dims, stride: int, pad: int) -> ConvShape:
    if x_dims[1] != w_dims[1]:
        raise CodeletError(
            f"x {x_dims} has {x_dims[1]} channels but w {w_dims} takes {w_dims[1]}; "
            "x must be NCHW and w KCRS, with the same C"
        )
    sizes = *x_dims[:2], w_dims[0], *x_dims[2:], *w_dims[2:]
    return ConvShape(*sizes, _whole("stride", stride), _whole("pad", pad))


def _check_gradient(dy: Array, shape: ConvShape) -> None:
    if _dims_of("dy", dy) != shape.output_dims:
        raise CodeletError(
            f"dy has shape {dy.shape}, but this convolution ({shape}) gives {shape.output_dims}; "
            "check the shapes, the stride and the padding"
        )


def _dims_of(name: str, array: object) -> Dims:
    if not isinstance(array, np.ndarray):
        raise CodeletError(
            f"{name} is a {type(array).__name__}; pass numpy.asarray({name}, numpy.float32)"
        )
    if array.dtype != np.float32:
        raise CodeletError(f"{name} has dtype {array.dtype}; pass {name}.astype(numpy.float32)")
    return _four_sizes(f"the shape of {name}", array.shape)


def _four_sizes(name: str, sizes: Sequence[int]) -> Dims:
    try:
        first, second, third, fourth = (_whole(name, size) for size in sizes)
    except (TypeError, ValueError):
        raise CodeletError(
            f"{name} is {sizes!r}; it must be 4 whole numbers, NCHW for images, KCRS for filters"
        ) from None
    return first, second, third, fourth


def _whole(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise CodeletError(f"{name} is {value!r}; it must be one whole number")
    return int(value)
