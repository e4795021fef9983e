import numpy as np
import pytest

from profile_codelet.profiler.machine.logs.columns import Hints
from profile_codelet.profiler.machine.logs.reader import read_log
from profile_codelet.profiler.machine.misses import infer_misses
from profile_codelet.profiler.model.latency import AccessTrace, LatencyOrigin
from tests.support.tools import FIXTURES, shared_data


def walk(line, stride, start=0, count=256, hit=5.0, miss=300.0):
    lines = (start + np.arange(-1, count) * stride) // line
    return np.where(np.diff(lines) > 0, miss, hit)


def pattern_of(latencies, stride, repeat=None):
    steps = tuple(range(len(latencies)))
    return infer_misses(
        AccessTrace(LatencyOrigin("t"), steps, tuple(latencies), "cycles", stride, repeat)
    )


@pytest.mark.parametrize("line", [32, 64, 128, 256])
@pytest.mark.parametrize(("stride", "start"), [(4, 0), (8, 24), (16, 0), (12, 4), (24, 0)])
def test_line_size_at_any_stride_and_alignment(line, stride, start):
    noise = np.random.default_rng(line).normal(1, 0.03, 256)
    found = pattern_of(walk(line, stride, start) * noise, stride)
    assert found.line_bytes == line
    assert (found.hit, found.miss) == pytest.approx((5, 300), rel=0.03)
    assert not found.warnings


@pytest.mark.parametrize("lines_per_full_miss", [2, 4])
def test_prefetched_lines_change_neither_line_nor_miss(lines_per_full_miss):
    latencies = np.maximum(walk(64, 8, miss=14), walk(64 * lines_per_full_miss, 8))
    found = pattern_of(latencies, 8)
    assert (found.hit, found.miss, found.line_bytes) == (5, 300, 64)
    assert "fetched ahead" in found.warnings[0]


def test_interruptions_are_not_misses():
    latencies = walk(64, 8)
    latencies[[0, 3, 77, 78, 201]] = 9000
    found = pattern_of(latencies, 8)
    assert (found.hit, found.miss, found.line_bytes) == (5, 300, 64)


@pytest.mark.parametrize("seed", range(10))
def test_noise_alone_shows_no_line(seed):
    found = pattern_of(np.random.default_rng(seed).lognormal(4, 0.3, 256), 4)
    assert (found.hit, found.miss, found.line_bytes) == (None, None, None)
    assert "No regular misses" in found.warnings[0]


def test_a_stride_of_a_whole_line_gives_latencies_but_no_size():
    found = pattern_of(walk(64, 64), 64, repeat=5)
    assert (found.hit, found.miss, found.line_bytes) == (5, 300, None)
    assert "shorter stride" in found.warnings[0]


def test_hits_in_an_outer_cache_are_pointed_out():
    found = pattern_of(walk(64, 32, hit=270, miss=520), 32, repeat=43)
    assert found.line_bytes == 64
    assert "outer cache" in found.warnings[0]


def test_without_a_stride_the_line_is_unknown():
    found = pattern_of(walk(64, 8), None)
    assert (found.hit, found.miss, found.line_bytes) == (5, 300, None)
    assert "One access in 8" in found.warnings[0]


def test_maxwell():
    found = infer_misses(read_log(shared_data("latency-trace-maxwell.txt"), Hints()))
    assert (found.hit, found.miss) == pytest.approx((254, 386), abs=1.5)
    assert found.line_bytes == 32


def test_h200_fetches_two_sectors_from_memory_at_once():
    found = infer_misses(read_log(FIXTURES / "probe" / "trace-h200.csv", Hints()))
    assert (found.hit, found.miss, found.line_bytes) == (43, pytest.approx(525, abs=3), 32)
