"""The estimate of Winograd's error, and the choice that `algorithm="auto"` makes with it."""

import numpy as np
import pytest

from profile_codelet.codelets import reference
from profile_codelet.codelets.calls import accuracy
from profile_codelet.codelets.calls.tasks import task_of
from profile_codelet.codelets.calls.winograd_plans import winograd_plans
from profile_codelet.codelets.host import choose_isa
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.shapes import ConvShape

SHAPE = ConvShape(2, 24, 40, 12, 13, 3, 3, 1, 1)
LAPLACIAN = np.array([[0, 0.3, 0], [0.3, -1.2, 0.3], [0, 0.3, 0]])


def normal(*dims):
    return np.random.default_rng(dims).standard_normal(dims, np.float32)


def by_winograd(conv_pass, first, second, shape, tile=4, isa="auto", threads=1):
    """The result and its estimated error, with the longest sums and the most parts on offer."""
    isa = choose_isa(isa)
    plans = [plan for plan in winograd_plans(conv_pass, shape, isa, threads) if plan.tile == tile]
    plan = max(plans, key=lambda plan: (plan.grid.step.pixels, plan.items, plan.in_block))
    result = np.empty(conv_pass.dims(shape)[2], np.float32)
    operands = (np.ascontiguousarray(operand, np.float32) for operand in (first, second))
    return result, task_of(isa, plan, threads).compute(*operands, result)


def is_trusted(conv_pass, first, second, shape):
    result, error = by_winograd(conv_pass, first, second, shape)
    return accuracy.within_bound(error, result)


def hard_inputs(shape):
    x, w = normal(*shape.input_dims), normal(*shape.filter_dims)
    yield x, w
    yield np.sign(x), w
    yield np.maximum(x, 0), w
    yield x / x[..., ::-1, :], w
    yield 1000 + x, w - w.mean((2, 3), keepdims=True)
    yield np.broadcast_to(300 + x[0, 0], x.shape), np.broadcast_to(LAPLACIAN, w.shape)
    yield x * 1e-22, w * 1e-22


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("conv_pass", [Pass.FORWARD, Pass.BACKWARD_DATA])
def test_the_kernels_measure_the_terms_as_numpy_does(conv_pass, threads):
    images, w = (normal(*dims) for dims in conv_pass.dims(SHAPE)[:2])
    images *= np.logspace(-2, 2, images.shape[1], dtype=np.float32)[:, None, None]
    lengths = np.linalg.norm(w if conv_pass is Pass.FORWARD else w.swapaxes(0, 1), axis=(2, 3))
    terms = lengths * np.abs(images).max(axis=(0, 2, 3))
    size = (terms.sum(axis=1) + 3 * np.linalg.norm(terms, axis=1)).max()
    _, error = by_winograd(conv_pass, images, w, SHAPE, threads=threads)
    assert error == pytest.approx(accuracy.ERROR_PER_TERM[4] * size, rel=1e-4)


@pytest.mark.parametrize(("batch", "image", "threads"), [(3, 12, 1), (2, 60, 1), (40, 12, 2)])
def test_the_kernels_measure_the_gradient_as_numpy_does(batch, image, threads):
    shape = ConvShape(batch, 20, 40, image, image, 3, 3, 1, 1)
    x, dy = normal(*shape.input_dims), 0.1 + normal(*shape.output_dims)
    tile_sums = dy.reshape(batch, 40, image // 4, 4, image // 4, 4).sum(axis=(2, 4))
    alike = np.linalg.norm(tile_sums, axis=(2, 3)).sum(axis=0)
    size = np.abs(x).max() * (alike + 3 * np.sqrt((dy**2).sum(axis=(0, 2, 3)))).max()
    _, error = by_winograd(Pass.BACKWARD_WEIGHTS, x, dy, shape, threads=threads)
    assert error == pytest.approx(accuracy.ERROR_PER_TILE * size, rel=1e-4)


@pytest.mark.parametrize("tile", accuracy.CAREFUL_TILES)
@pytest.mark.parametrize("channels", [1, 16, 256])
def test_the_estimate_is_above_the_true_error(tile, channels):
    shape = ConvShape(2, channels, 16, 26, 26, 3, 3)
    for case, operands in enumerate(hard_inputs(shape)):
        x, w = (operand.astype(np.float32) for operand in operands)
        result, error = by_winograd(Pass.FORWARD, x, w, shape, tile, "generic")
        assert np.abs(result - reference.forward(x, w, shape)).max() <= error, case


def hard_gradients(shape, tile):
    x, dy = normal(*shape.input_dims), normal(*shape.output_dims)

    def periodic(images):
        places = [np.arange(size) % tile for size in images.shape[2:]]
        return images[[0] * len(images)][:, :, places[0][:, None], places[1]]

    def centred(images):
        return images - images.mean((0, 2, 3), keepdims=True)

    yield x, dy
    yield np.sign(x), np.sign(dy)
    yield np.maximum(x, 0), dy
    yield x / x[..., ::-1, :], dy / dy[..., ::-1, :]
    yield 1000 + x, centred(dy)
    yield centred(x), 1000 + dy
    yield 3 + x, 3 + dy
    yield 300 + periodic(x), centred(periodic(dy))
    yield x * 1e-22, dy * 1e-22
    yield x * 1e30, dy * 1e-30


@pytest.mark.parametrize("tile", accuracy.CAREFUL_TILES)
@pytest.mark.parametrize(("batch", "image"), [(1, 14), (8, 50)])
def test_the_estimate_for_the_weights_is_above_the_true_error(tile, batch, image):
    shape = ConvShape(batch, 16, 16, image, image, 3, 3)
    for case, operands in enumerate(hard_gradients(shape, tile)):
        x, dy = (operand.astype(np.float32) for operand in operands)
        result, error = by_winograd(Pass.BACKWARD_WEIGHTS, x, dy, shape, tile, "generic")
        assert np.abs(result - reference.backward_weights(x, dy, shape)).max() <= error, case


def test_a_gradient_whose_terms_cancel_is_left_to_the_direct_kernel():
    shape = ConvShape(8, 16, 16, 58, 58, 3, 3)
    x, dy = np.maximum(normal(*shape.input_dims), 0), normal(*shape.output_dims)
    dy -= dy.mean((0, 2, 3), keepdims=True)
    assert is_trusted(Pass.BACKWARD_WEIGHTS, x, dy, shape)
    assert not is_trusted(Pass.BACKWARD_WEIGHTS, 1000 + x, dy, shape)


def test_terms_that_cancel_are_left_to_the_direct_kernel():
    shape = ConvShape(1, 16, 16, 24, 24, 3, 3)
    x, w = 1000 + normal(*shape.input_dims), normal(*shape.filter_dims)
    assert is_trusted(Pass.FORWARD, x, w, shape)
    assert not is_trusted(Pass.FORWARD, x, w - w.mean((2, 3), keepdims=True), shape)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("operand", [0, 1])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38])
@pytest.mark.parametrize("conv_pass", Pass)
def test_values_that_would_spread_over_a_tile_are_left_to_the_direct_kernel(
    conv_pass, operand, value
):
    operands = [normal(*dims) for dims in conv_pass.dims(SHAPE)[:2]]
    operands[operand][1, 2, 1:3, 1:3] = value
    assert not is_trusted(conv_pass, *operands, SHAPE)


def test_a_deep_layer_of_ordinary_data_is_not_left():
    shape = ConvShape(2, 512, 64, 14, 14, 3, 3, 1, 1)
    x, w = np.maximum(normal(*shape.input_dims), 0), normal(*shape.filter_dims)
    assert is_trusted(Pass.FORWARD, x, w, shape)


def test_a_large_value_is_found_wherever_it_lies():
    result = np.zeros(100_000, np.float32)
    assert not accuracy.within_bound(1e-5, result)
    for place in 0, 4095, 4096, 16_384, 99_999:
        result[place] = -1
        assert (accuracy.within_bound(1e-5, result), accuracy.within_bound(1e-3, result)) == (
            True,
            False,
        )
        result[place] = 0
