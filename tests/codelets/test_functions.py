"""conv2d and its gradients, as users call them."""

import random
import sys
import threading
import time

import numpy as np
import pytest

from profile_codelet.codelets import (
    conv2d,
    conv2d_backward_data,
    conv2d_backward_weights,
    reference,
)
from profile_codelet.codelets.direct.blocked import BLOCKED
from profile_codelet.codelets.layers import DEFAULT_SHAPE
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.codelets.winograd import single_call
from tests.codelets.sweep import AWKWARD_SHAPES, random_shape

SMALL = ConvShape(2, 32, 64, 9, 8, 3, 3, pad=1)


def operands(shape):
    rng = np.random.default_rng(2)
    return [rng.standard_normal(dims, np.float32) for dims in Pass.FORWARD.dims(shape)]


def assert_all_passes_right(shape, x, w, dy, **options):
    options |= {"stride": shape.stride, "pad": shape.pad}
    for got, expected in (
        (conv2d(x, w, **options), reference.forward(x, w, shape)),
        (conv2d_backward_data(dy, w, x.shape, **options), reference.backward_data(dy, w, shape)),
        (
            conv2d_backward_weights(x, dy, w.shape, **options),
            reference.backward_weights(x, dy, shape),
        ),
    ):
        assert (got.dtype, got.shape, got.flags.c_contiguous) == (np.float32, expected.shape, True)
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def test_a_case_worked_by_hand():
    x = np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3)
    w = np.array([[[[1, 0], [0, 10]]]], np.float32)
    assert conv2d(x, w).tolist() == [[[[40, 51], [73, 84]]]]


@pytest.mark.parametrize(
    "shape",
    [DEFAULT_SHAPE, *AWKWARD_SHAPES, *(random_shape(random.Random(n)) for n in range(20))],
    ids=str,
)
def test_any_shape(shape):
    assert_all_passes_right(shape, *operands(shape), threads=1 + shape.height % 3)


def test_numba():
    assert_all_passes_right(SMALL, *operands(SMALL), impl="numba")


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), np.float32, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "view",
    [
        np.asfortranarray,
        unaligned,
        lambda array: array[::-1, :, ::-1],
        lambda array: array.repeat(2, axis=3)[..., ::2],
        lambda array: np.broadcast_to(array[:1], array.shape),
    ],
)
@pytest.mark.parametrize("shape", [SMALL, AWKWARD_SHAPES[1]], ids=str)
def test_arrays_with_any_strides_are_only_read(shape, view):
    views = [view(array) for array in operands(shape)]
    copies = [array.copy() for array in views]
    assert_all_passes_right(shape, *views)
    assert all(map(np.array_equal, views, copies))


def test_winograd_is_used_where_it_is_faster():
    x, w, dy = operands(DEFAULT_SHAPE)
    by_winograd = single_call.convolve(Pass.FORWARD, x, w, DEFAULT_SHAPE, "auto", 1)
    assert np.array_equal(conv2d(x, w, pad=1), by_winograd)
    by_winograd = single_call.convolve(Pass.BACKWARD_WEIGHTS, x, dy, DEFAULT_SHAPE, "auto", 1)
    assert np.array_equal(conv2d_backward_weights(x, dy, w.shape, pad=1), by_winograd)


def test_a_nan_spoils_only_the_outputs_that_read_it():
    x, w, _ = operands(DEFAULT_SHAPE)
    x[3, 5, 10, 0] = np.nan
    expected = np.zeros(DEFAULT_SHAPE.output_dims, bool)
    expected[3, :, 9:12, :2] = True
    assert np.array_equal(np.isnan(conv2d(x, w, pad=1)), expected)


X, W, DY = operands(SMALL)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: conv2d(X.astype(float), W), "x has dtype float64"),
        (lambda: conv2d(X, W.astype(">f4")), "w has dtype >f4"),
        (lambda: conv2d(X.tolist(), W), "x is a list"),
        (lambda: conv2d(X[0], W), "must be 4 whole numbers"),
        (lambda: conv2d(X[:0], W), "batch is 0"),
        (lambda: conv2d(X[:, 1:], W), "has 31 channels but w .* takes 32"),
        (lambda: conv2d(X[:, :, :2], W), "does not fit"),
        (lambda: conv2d(X, W, stride=0), "stride is 0"),
        (lambda: conv2d(X, W, stride=(1, 2)), "one whole number"),
        (lambda: conv2d(X, W, pad=1.5), "pad is 1.5"),
        (lambda: conv2d(X, W, impl="cuda"), "use c or numba"),
        (lambda: conv2d_backward_data(DY, W, X.shape), r"gives \(2, 64, 7, 6\)"),
        (lambda: conv2d_backward_data(DY, W, 7, pad=1), "x_shape is 7"),
        (lambda: conv2d_backward_weights(X, DY[:1], W.shape, pad=1), "dy has shape"),
        (lambda: conv2d_backward_weights(X, DY, (64, 32, 3), pad=1), "w_shape is"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("impl", ["c", "numba"])
def test_kernels_release_the_gil(impl):
    codelet = BLOCKED[Pass.FORWARD]
    workload = codelet.prepare(codelet.plan(Request(impl)))
    ticks, stop = [], threading.Event()

    def tick():
        while not stop.wait(0.001):
            ticks.append(None)

    ticker, interval_s = threading.Thread(target=tick), sys.getswitchinterval()
    sys.setswitchinterval(1000)  # now the GIL changes hands only when it is released
    try:
        ticker.start()
        before, deadline = len(ticks), time.monotonic() + 10
        while len(ticks) == before and time.monotonic() < deadline:
            workload.run(0)
        assert len(ticks) > before
    finally:
        sys.setswitchinterval(interval_s)
        stop.set()
        ticker.join()
