"""Which ceiling a loop of stated work is nearest to, on a made-up machine."""

from dataclasses import replace

import pytest
from pytest import approx

from profile_codelet.profiler.analysis.bounds.ceiling_shares import with_ceiling_shares
from profile_codelet.profiler.analysis.bounds.joined import with_bounds_of
from profile_codelet.profiler.analysis.compare.changes import compare
from tests.support.traces import figures
from tests.support.work_profiles import (
    CEILINGS,
    array,
    body,
    counted_work,
    solver_profile,
    solver_trace,
    with_figures,
)

IN_L1, IN_L2 = {"reuse_bytes": 1 << 10}, {"reuse_bytes": 100 << 10}
GATHER = array(None, "indirect", used_bytes=8.0, moved_bytes=64.0)


@pytest.mark.parametrize(
    ("flops", "moved_bytes", "loop_body", "name", "share_pct"),
    [
        (24, 8, body(64, 256), "peak", 50),
        (24, 8, body(32, 256), "peak", 25),
        (12, 8, body(64, 128), "128-bit peak", 50),
        (6, 8, body(64, 0), "scalar peak", 50),
        (24, 8, body(64, 0), "peak", 50),
        (1, 80, body(64, 256, array(**IN_L1)), "L1", 50),
        (0, 32, body(0, 0, array(**IN_L2)), "L2", 40),
        (1, 64, body(64, 256, array(8, moved_bytes=8.0)), "memory", 80),
        (1, 8, body(64, 256, GATHER), "L1", 5),
        (1, 32, body(64, 256, array()), "L2", 40),
    ],
)
def test_the_ceiling_is_the_limit_met_first(flops, moved_bytes, loop_body, name, share_pct):
    work = counted_work(2, 2e9, flops, moved_bytes, footprint_bytes=1 << 30, body=loop_body)
    profile = with_ceiling_shares(with_figures(solver_profile(), {"Loop 3": {"work": work}}))
    assert figures(profile, "Loop 3").ceiling == (name, approx(share_pct))


def test_an_outer_loop_has_the_traffic_of_its_inner_loops():
    assert figures(solver_profile(), "Loop 0").ceiling == ("memory", approx(72))
    assert figures(solver_profile(ceilings=None), "Loop 0").ceiling is None


def test_stores_go_at_the_write_bandwidth_and_a_serial_loop_has_the_memory_to_itself():
    *caches, memory = CEILINGS.levels
    crowded = (*caches, replace(memory, gb_per_s=2.0))
    alone = (*caches, replace(memory, write_gb_per_s=4.0))
    ceilings = replace(CEILINGS, threads=8, levels=crowded, levels_alone=alone)
    assert figures(solver_profile(ceilings=ceilings), "Loop 4").ceiling == ("memory", approx(80))


@pytest.mark.parametrize(("threads", "share_pct"), [(1, 32), (2, 32), (4, 40), (8, 80)])
def test_the_share_is_for_the_threads_that_ran_at_once(threads, share_pct):
    *caches, memory = CEILINGS.levels
    crowded = (*caches, replace(memory, gb_per_s=4.0))
    ceilings = replace(CEILINGS, threads=8, levels=crowded, levels_alone=CEILINGS.levels)
    copy = {"Loop 4": {"threads": 8, "elapsed_pct": 10 / threads}}
    profile = with_ceiling_shares(with_figures(solver_profile(ceilings=ceilings), copy))
    assert figures(profile, "Loop 4").ceiling == ("memory", approx(share_pct))


def test_a_count_too_rough_for_a_bound_still_has_its_ceiling():
    rough = replace(figures(solver_profile(), "Loop 1").work, error_pct=60)
    profile = with_ceiling_shares(with_figures(solver_profile(), {"Loop 1": {"work": rough}}))
    assert figures(profile, "Loop 1").ceiling == ("memory", approx(90))


def test_a_comparison_keeps_the_shares_of_each_run_alone():
    joined = with_bounds_of(solver_profile(), compare([solver_trace(), solver_trace()]), 1)
    outer = next(row for row in joined.rows if row.name == "Loop 0")
    assert [it.ceiling for it in outer.runs] == [None, ("memory", approx(72))]
    assert outer.runs[1].bound_reason is None
