"""conv2d and its gradients, as users call them."""

import pickle
import random
import sys
import threading
import time

import numpy as np
import pytest

from profile_codelet.codelets import (
    PreparedConv2d,
    conv2d,
    conv2d_backward_data,
    conv2d_backward_weights,
    reference,
)
from profile_codelet.codelets.calls.tasks import WinogradImagesTask
from profile_codelet.codelets.direct.blocked import BLOCKED
from profile_codelet.codelets.layers import DEFAULT_SHAPE
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.drivers.bench.whole_calls import WholeCall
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


@pytest.mark.parametrize(
    ("impl", "algorithm"), [("c", "direct"), ("c", "winograd"), ("numba", "auto")]
)
def test_implementations_and_algorithms(impl, algorithm):
    assert_all_passes_right(SMALL, *operands(SMALL), impl=impl, algorithm=algorithm)


def test_winograd_in_numba_rounds_as_winograd():
    x, w, _ = operands(SMALL)
    x[0, 0, 4, 4] = np.inf
    y = conv2d(x, w, pad=1, impl="numba", algorithm="winograd")
    assert np.isnan(y[0]).any()
    np.testing.assert_allclose(y[1], reference.forward(x, w, SMALL)[1], atol=1e-2)


@pytest.mark.parametrize(
    "shape",
    [
        ConvShape(1, 1, 2, 3, 2, 2, 2, stride=65536, pad=65536),
        ConvShape(1, 1, 1, 1, 70_000, 1, 300),
        ConvShape(1, 2, 1, 130, 130, 129, 129),
        ConvShape(5000, 2, 2, 1, 2, 1, 1),
    ],
    ids=str,
)
def test_extreme_shapes(shape):
    assert_all_passes_right(shape, *operands(shape), threads=2)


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


def each_pass(shape, x, w, dy, **options):
    options |= {"stride": shape.stride, "pad": shape.pad}
    return (
        conv2d(x, w, **options),
        conv2d_backward_data(dy, w, x.shape, **options),
        conv2d_backward_weights(x, dy, w.shape, **options),
    )


def test_auto_is_winograd_unless_terms_cancel_and_the_others_do_as_told():
    shape = ConvShape(8, 128, 128, 30, 30, 3, 3)
    x, w, dy = operands(shape)
    cancelling = 1000 + x, w - w.mean((2, 3), keepdims=True), dy - dy.mean((0, 2, 3), keepdims=True)
    for arrays, chosen in ((x, w, dy), "winograd"), (cancelling, "direct"):
        results = {
            algorithm: each_pass(shape, *arrays, algorithm=algorithm)
            for algorithm in ("auto", "direct", "winograd")
        }
        for conv_pass in (0, 1, 2) if chosen == "winograd" else (0, 2):
            assert np.array_equal(results["auto"][conv_pass], results[chosen][conv_pass])
            assert not np.array_equal(results["direct"][conv_pass], results["winograd"][conv_pass])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("algorithm", ["auto", "direct"])
@pytest.mark.parametrize(
    ("operand", "value"), list(zip([0, 1, 2] * 2, [np.nan] * 3 + [np.inf] * 3, strict=True))
)
@pytest.mark.parametrize(
    "shape",
    [
        ConvShape(4, 48, 48, 20, 20, 3, 3, pad=1),
        ConvShape(2, 3, 2, 21, 40, 5, 4, stride=2, pad=2),
        ConvShape(1, 5, 9, 3, 3, 3, 3, pad=1),
    ],
    ids=str,
)
def test_a_value_that_is_not_finite_spoils_only_the_results_that_read_it(
    shape, operand, value, algorithm
):
    x, w, dy = arrays = operands(shape)
    arrays[operand][-1, 1, 0, -1] = value  # Beside the padding, whose zeros must not spread it.
    with np.errstate(invalid="ignore"):
        expected = [
            p.expected(*pair, shape)
            for p, pair in zip(Pass, [(x, w), (dy, w), (x, dy)], strict=True)
        ]
    results = each_pass(shape, x, w, dy, algorithm=algorithm, threads=2)
    for got, right in zip(results, expected, strict=True):
        np.testing.assert_allclose(got, right, rtol=0, atol=1e-2)


def test_winograd_spreads_a_nan_over_whole_tiles_and_no_further():
    x, w, _ = operands(DEFAULT_SHAPE)
    x[3, 5, 10, 10] = np.nan
    spoiled = np.isnan(conv2d(x, w, pad=1, algorithm="winograd"))
    assert spoiled[3, :, 9:12, 9:12].all()
    assert 9 * len(w) < spoiled.sum() == spoiled[3, :, 6:15, 6:15].sum()


@pytest.mark.parametrize("algorithm", ["direct", "winograd"])
def test_filters_changed_in_place_reach_conv2d_but_not_a_prepared_one(algorithm):
    x, w, _ = operands(SMALL)
    prepared = PreparedConv2d(w, pad=1, algorithm=algorithm)
    before = conv2d(x, w, pad=1, algorithm=algorithm)
    w *= 2
    assert np.array_equal(conv2d(x, w, pad=1, algorithm=algorithm), 2 * before)
    np.testing.assert_allclose(prepared(x), before, atol=1e-3)


@pytest.mark.parametrize(("stride", "algorithm"), [(1, "auto"), (1, "winograd"), (2, "auto")])
def test_a_prepared_convolution_takes_any_images_and_can_be_pickled(stride, algorithm):
    w = np.asfortranarray(operands(SMALL)[1])
    prepared = PreparedConv2d(w, stride, 1, threads=2, algorithm=algorithm)
    for batch, height, width in (1, 2, 2), (3, 30, 17), (1, 40, 40), (1, 2, 2):
        shape = ConvShape(batch, 32, 64, height, width, 3, 3, stride, 1)
        x, _, dy = operands(shape)
        reference.check_output("fp", prepared(x), reference.forward(x, w, shape), 1e-5)
        dx = prepared.backward_data(dy, x.shape)
        reference.check_output("bp", dx, reference.backward_data(dy, w, shape), 1e-5)
    pickled = pickle.dumps(prepared)
    assert len(pickled) < 1.1 * w.nbytes
    assert np.array_equal(pickle.loads(pickled)(x), prepared(x))


def test_a_prepared_convolution_transforms_its_filters_once(monkeypatch):
    transform, calls = WinogradImagesTask._transform, []
    monkeypatch.setattr(WinogradImagesTask, "_transform", lambda *a: calls.append(transform(*a)))
    x, w, _ = operands(DEFAULT_SHAPE)
    prepared = PreparedConv2d(w, pad=1)
    assert np.array_equal(prepared(x), prepared(x))
    assert len(calls) == 1
    x[0, 0, 0, 0] = np.nan
    assert np.isnan(prepared(x)).sum() == 4 * len(w)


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
        (lambda: conv2d(X, W, impl=["c"]), "use c or numba"),
        (lambda: conv2d(X, W, algorithm="fft"), "use auto, direct or winograd"),
        (lambda: conv2d(X, W, 2, algorithm="winograd"), "not 3×3 and stride 2"),
        (lambda: conv2d(X, W, threads=0), "threads is 0"),
        (lambda: (conv2d(X, W, 1), conv2d(X, W, True)), "stride is True"),
        (lambda: (conv2d(X, W, 1), conv2d(X, W, 1.0)), "stride is 1.0"),
        (lambda: PreparedConv2d(W[0]), "must be 4 whole numbers"),
        (lambda: PreparedConv2d(W, isa="sse9"), "unknown ISA"),
        (lambda: PreparedConv2d(W[..., :2], algorithm="winograd"), "not 3×2"),
        (lambda: PreparedConv2d(W)(X[:, 1:]), "has 31 channels"),
        (lambda: PreparedConv2d(W).backward_data(DY, X.shape), "dy has shape"),
        (lambda: conv2d_backward_data(DY, W, X.shape), r"gives \(2, 64, 7, 6\)"),
        (lambda: conv2d_backward_data(DY, W, 7, pad=1), "x_shape is 7"),
        (lambda: conv2d_backward_weights(X, DY[:1], W.shape, pad=1), "dy has shape"),
        (lambda: conv2d_backward_weights(X, DY, (64, 32, 3), pad=1), "w_shape is"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("impl", ["c", "numba", "whole call"])
def test_kernels_release_the_gil(impl):
    codelet = BLOCKED[Pass.FORWARD]
    if impl == "whole call":
        codelet, impl = WholeCall(Pass.FORWARD, "direct"), "c"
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
