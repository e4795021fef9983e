"""The reference itself, against the definition written out in loops."""

import itertools
import random

import numpy as np
import pytest

from profile_codelet.codelets import reference
from profile_codelet.codelets.errors import CodeletError
from tests.codelets.sweep import AWKWARD_SHAPES, random_shape

SHAPES = [*AWKWARD_SHAPES, *(random_shape(random.Random(seed)) for seed in range(20))]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_all_passes_and_the_flop_count_follow_the_definition(shape):
    rng = np.random.default_rng(1)
    x, w, dy = map(rng.standard_normal, (shape.input_dims, shape.filter_dims, shape.output_dims))
    y, dx, dw, products = np.zeros_like(dy), np.zeros_like(x), np.zeros_like(w), 0
    for p, q, r, s in itertools.product(*map(range, (*dy.shape[2:], *w.shape[2:]))):
        i, j = p * shape.stride + r - shape.pad, q * shape.stride + s - shape.pad
        if 0 <= i < shape.height and 0 <= j < shape.width:
            y[:, :, p, q] += x[:, :, i, j] @ w[:, :, r, s].T
            dx[:, :, i, j] += dy[:, :, p, q] @ w[:, :, r, s]
            dw[:, :, r, s] += dy[:, :, p, q].T @ x[:, :, i, j]
            products += shape.batch * shape.in_channels * shape.out_channels

    np.testing.assert_allclose(reference.forward(x, w, shape), y, atol=1e-10)
    np.testing.assert_allclose(reference.backward_data(dy, w, shape), dx, atol=1e-10)
    np.testing.assert_allclose(reference.backward_weights(x, dy, shape), dw, atol=1e-10)
    assert shape.unpadded_flops == 2 * products


def test_error_is_relative_to_the_largest_value():
    expected = np.array([-100.0, 0.0])
    assert reference.check_output("k", np.array([-100, 0.005]), expected) == pytest.approx(5e-5)
    for wrong in (0.02, np.nan, np.inf):
        with pytest.raises(CodeletError, match=r"at \(1,\)"):
            reference.check_output("k", np.array([-100, wrong]), expected)
