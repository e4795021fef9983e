from dataclasses import replace

import numpy as np
import pytest

from profile_codelet.codelets import reference
from profile_codelet.codelets.layers import DEFAULT_SHAPE
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.codelets.winograd import accuracy
from profile_codelet.codelets.winograd.convolution import WinogradConvolution
from profile_codelet.codelets.winograd.defaults import MOST_SUMMED_TILES, default_design
from profile_codelet.codelets.winograd.single_call import convolve, is_faster

SHAPE = ConvShape(2, 24, 40, 12, 13, 3, 3, 1, 1)
LAPLACIAN = np.array([[0, 0.3, 0], [0.3, -1.2, 0.3], [0, 0.3, 0]])


def normal(*dims):
    return np.random.default_rng(dims).standard_normal(dims, np.float32)


def hard_inputs(shape):
    x, w = normal(*shape.input_dims), normal(*shape.filter_dims)
    yield x, w
    yield np.sign(x), w
    yield np.maximum(x, 0), w
    yield x / x[..., ::-1, :], w
    yield 1000 + x, w - w.mean((2, 3), keepdims=True)
    yield np.broadcast_to(300 + x[0, 0], x.shape), np.broadcast_to(LAPLACIAN, w.shape)
    yield x * 1e-22, w * 1e-22


@pytest.mark.parametrize("conv_pass", Pass)
def test_strided_views_are_convolved(conv_pass):
    first_dims, filter_dims, _ = conv_pass.dims(SHAPE)
    images, filters = normal(*first_dims[::-1]).T, normal(*filter_dims)[::-1, :, ::-1]
    result = convolve(conv_pass, images, filters, SHAPE, "auto", 2)
    expected = conv_pass.expected(images, filters, SHAPE)
    assert reference.check_output("winograd", result, expected) <= 1e-5


@pytest.mark.parametrize("tile", accuracy.CAREFUL_TILES)
@pytest.mark.parametrize("channels", [1, 16, 256])
def test_the_estimate_is_above_the_true_error(tile, channels):
    shape = ConvShape(2, channels, 16, 26, 26, 3, 3)
    design = default_design(Pass.FORWARD, shape, "generic", tile)
    for case, operands in enumerate(hard_inputs(shape)):
        x, w = (operand.astype(np.float32) for operand in operands)
        convolution = WinogradConvolution(design, 1, x, w)
        convolution.run(0)
        error = np.abs(convolution.result() - reference.forward(x, w, shape)).max()
        assert error <= accuracy.error_estimate(design, x, w), case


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
    design = default_design(Pass.BACKWARD_WEIGHTS, shape, "generic", tile)
    design = replace(design, block_tiles=MOST_SUMMED_TILES)
    for case, operands in enumerate(hard_gradients(shape, tile)):
        x, dy = (operand.astype(np.float32) for operand in operands)
        convolution = WinogradConvolution(design, 1, x, dy)
        convolution.run(0)
        error = np.abs(convolution.result() - reference.backward_weights(x, dy, shape)).max()
        assert error <= accuracy.error_estimate(design, x, dy), case


def test_a_gradient_whose_terms_cancel_is_left_to_the_direct_kernel():
    shape = ConvShape(8, 16, 16, 58, 58, 3, 3)
    x, dy = np.maximum(normal(*shape.input_dims), 0), normal(*shape.output_dims)
    dy -= dy.mean((0, 2, 3), keepdims=True)
    assert convolve(Pass.BACKWARD_WEIGHTS, x, dy, shape, "auto", 1) is not None
    assert convolve(Pass.BACKWARD_WEIGHTS, 1000 + x, dy, shape, "auto", 1) is None


def test_terms_that_cancel_are_left_to_the_direct_kernel():
    shape = ConvShape(1, 16, 16, 24, 24, 3, 3)
    x, w = 1000 + normal(*shape.input_dims), normal(*shape.filter_dims)
    assert convolve(Pass.FORWARD, x, w, shape, "auto", 1) is not None
    assert convolve(Pass.FORWARD, x, w - w.mean((2, 3), keepdims=True), shape, "auto", 1) is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("operand", [0, 1])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38])
@pytest.mark.parametrize("conv_pass", Pass)
def test_values_that_would_spread_over_a_tile_are_left_to_the_direct_kernel(
    conv_pass, operand, value
):
    operands = [normal(*dims) for dims in conv_pass.dims(SHAPE)[:2]]
    operands[operand][1, 2, 1:3, 1:3] = value
    assert convolve(conv_pass, *operands, SHAPE, "auto", 1) is None


def test_a_deep_layer_of_ordinary_data_is_not_left():
    shape = ConvShape(2, 512, 64, 14, 14, 3, 3, 1, 1)
    x, w = np.maximum(normal(*shape.input_dims), 0), normal(*shape.filter_dims)
    assert convolve(Pass.FORWARD, x, w, shape, "auto", 1) is not None


def test_it_is_chosen_only_where_it_applies_and_pays():
    assert is_faster(Pass.FORWARD, DEFAULT_SHAPE)
    assert is_faster(Pass.BACKWARD_DATA, DEFAULT_SHAPE)
    assert is_faster(Pass.BACKWARD_WEIGHTS, DEFAULT_SHAPE)
    assert not is_faster(Pass.FORWARD, ConvShape(8, 128, 128, 28, 28, 3, 3, 2, 1))
    assert not is_faster(Pass.FORWARD, ConvShape(8, 3, 64, 224, 224, 3, 3, 1, 1))
    assert not is_faster(Pass.FORWARD, ConvShape(1, 1024, 1024, 2, 2, 3, 3, 1, 1))
