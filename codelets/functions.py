"""The three passes as functions on float32 arrays: NCHW images and KCRS filters, as in PyTorch.

Each takes arrays with any strides, leaves them as they are, returns a new contiguous array, and
releases the GIL while it computes. A mistake in the arguments raises CodeletError, a ValueError.

`algorithm` is "direct", "winograd" (3×3 filters at stride 1), or "auto": the faster of the two,
unless Winograd's error might pass 1e-4 of the largest result or an operand is not finite.
"""

import functools
from collections.abc import Sequence

from profile_codelet.codelets.calls.arguments import (
    Options,
    check_gradient,
    checked_array,
    four_sizes,
    options_of,
    request_of,
)
from profile_codelet.codelets.calls.call import CodeletCall, NchwCall, Transformed
from profile_codelet.codelets.calls.workspaces import release_workspaces
from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.passes import Pass

MOST_PLANS = 1024


def conv2d(
    x: Array,
    w: Array,
    stride: int = 1,
    pad: int = 0,
    impl: str = "c",
    *,
    isa: str = "auto",
    threads: int = 1,
    algorithm: str = "auto",
) -> Array:
    """The output of the layer: `x` correlated with the filters `w`."""
    x, w = checked_array("x", x), checked_array("w", w)
    options = options_of(stride, pad, impl, isa, threads, algorithm)
    return planned_call(Pass.FORWARD, x.shape, w.shape, None, options)(x, w)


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
    algorithm: str = "auto",
) -> Array:
    """The gradient of the input, given the gradient `dy` of the output."""
    x_dims, w, dy = four_sizes("x_shape", x_shape), checked_array("w", w), checked_array("dy", dy)
    options = options_of(stride, pad, impl, isa, threads, algorithm)
    return planned_call(Pass.BACKWARD_DATA, x_dims, w.shape, dy.shape, options)(dy, w)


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
    algorithm: str = "auto",
) -> Array:
    """The gradient of the filters, given the gradient `dy` of the output."""
    x, w_dims, dy = checked_array("x", x), four_sizes("w_shape", w_shape), checked_array("dy", dy)
    options = options_of(stride, pad, impl, isa, threads, algorithm)
    return planned_call(Pass.BACKWARD_WEIGHTS, x.shape, w_dims, dy.shape, options)(x, dy)


class PreparedConv2d:
    """A layer with fixed filters, for many calls on images of any size, from any threads.

    It copies `w`, so later changes to that array do not reach it. Where Winograd is used, the first
    call transforms the filters and the others reuse them.
    """

    def __init__(
        self,
        w: Array,
        stride: int = 1,
        pad: int = 0,
        *,
        isa: str = "auto",
        threads: int = 1,
        algorithm: str = "auto",
    ) -> None:
        self._filters = checked_array("w", w).copy(order="C")
        self._options = options_of(stride, pad, "c", isa, threads, algorithm)
        self._transformed: Transformed = {}
        # The smallest image will do to find a mistake now, and not at the first call.
        request_of((1, *w.shape[1:]), w.shape, self._options)

    def __call__(self, x: Array) -> Array:
        """As `conv2d`."""
        x = checked_array("x", x)
        return self._compute(Pass.FORWARD, x, x.shape, None)

    def backward_data(self, dy: Array, x_shape: Sequence[int]) -> Array:
        """As `conv2d_backward_data`."""
        x_dims, dy = four_sizes("x_shape", x_shape), checked_array("dy", dy)
        return self._compute(Pass.BACKWARD_DATA, dy, x_dims, dy.shape)

    def _compute(
        self,
        conv_pass: Pass,
        images: Array,
        x_dims: tuple[int, ...],
        dy_dims: tuple[int, ...] | None,
    ) -> Array:
        call = planned_call(conv_pass, x_dims, self._filters.shape, dy_dims, self._options, True)
        assert isinstance(call, NchwCall)
        return call(images, self._filters, self._transformed)

    def __getstate__(self) -> dict[str, object]:
        """The transformed filters suit one CPU, so a pickle leaves them out."""
        return vars(self) | {"_transformed": {}}


def clear_conv2d_cache() -> None:
    """Frees the plans, threads and scratch memory that calls have left for the next ones."""
    planned_call.cache_clear()
    release_workspaces()


@functools.lru_cache(maxsize=MOST_PLANS)
def planned_call(
    conv_pass: Pass,
    x_dims: tuple[int, ...],
    w_dims: tuple[int, ...],
    dy_dims: tuple[int, ...] | None,
    options: Options,
    prepared: bool = False,
) -> NchwCall | CodeletCall:
    request = request_of(x_dims, w_dims, options)
    assert request.shape
    if dy_dims is not None:
        check_gradient(dy_dims, request.shape)
    if request.impl == "numba":
        return CodeletCall(conv_pass, request, options.algorithm)
    return NchwCall(conv_pass, request, options.algorithm, prepared)
