"""A user's kernels, with every companion that the manual names."""

import numpy as np


def scale(values, out):
    return np.multiply(values, 3, out=out)


def scale_setup(size=4096, dtype="float64"):
    values = np.arange(size, dtype=dtype)
    return values, np.zeros_like(values)


def scale_flops(size):
    return size


def scale_check(result, values, out):
    assert result is out
    assert np.array_equal(out, 3 * values)
    return 0.125


scale_choices = {"size": [1 << 20, 64]}


def shared(rows, part):
    rows[part] += 1


def shared_setup(threads=1):
    return np.zeros((threads, 4096))


def shared_check(result, rows):
    return rows.shape[0] == 2 and bool(rows.all())


shared_flops = 8192
