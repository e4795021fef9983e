import numpy as np
import pytest

from profile_codelet.profiler.analysis.correlation import correlate
from profile_codelet.profiler.model.correlation import Observation


def build_of(*rows):
    (build,) = correlate(Observation("b", *row) for row in rows)
    return build


def test_the_figures_agree_with_numpy():
    generator = np.random.default_rng(1)
    h = generator.uniform(1, 1000, 50)
    m = h * generator.normal(1, 0.1, 50)
    build = build_of(*zip(map(str, range(50)), h, m, strict=True))
    e = 100 * abs(m - h) / h
    assert build.correl == pytest.approx(np.corrcoef(h, m)[0, 1])
    assert build.err_pct == pytest.approx(e.mean())
    assert build.agg_err_pct == pytest.approx(100 * abs(m - h).sum() / h.sum())
    assert build.rpd_pct == pytest.approx((200 * abs(m - h) / (m + h)).mean())
    assert build.nmse == pytest.approx(np.sqrt(((m - h) ** 2).mean()) / h.mean())
    counts = (build.within_1_pct, build.under, build.over, build.within_10_pct)
    assert counts == (sum(e < 1), sum(m < h), sum(m > h), sum(e < 10))


def test_kernels_are_summed_for_the_heading_and_averaged_for_the_row():
    build = build_of(("a", 100, 150), ("b", 10, 12), ("a", 200, 150))
    assert [(app.kernels, app.error_pct) for app in build.apps] == [(2, 0), (1, 20)]
    assert build.apps[0].mean_kernel_error_pct == 37.5
    assert build.err_pct == 10


def test_binary_rounding_decides_no_count():
    build = build_of(("ten", 1, 0.9), ("same", 0.1, 0.3), ("same", 0.2, 0))
    assert (build.within_10_pct, build.under, build.over) == (1, 1, 0)


def test_zeros():
    build = build_of(("none", 0, 0), ("unbounded", 0, 5), ("half", 10, 5))
    assert [app.error_pct for app in build.apps] == [0, None, 50]
    assert (build.err_pct, build.agg_err_pct, build.over, build.within_1_pct) == (25, 100, 1, 1)
    alone = build_of(("unbounded", 0, 5))
    assert (alone.correl, alone.err_pct, alone.agg_err_pct, alone.nmse) == (None,) * 4
    assert alone.rpd_pct == 200
