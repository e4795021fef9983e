"""Bounds by page faults and callees, and of loops that hold several others."""

from dataclasses import replace

import pytest

from profile_codelet.profiler.analysis.bounds.joined import with_bounds_of
from profile_codelet.profiler.analysis.bounds.rows import with_bounds
from profile_codelet.profiler.analysis.compare.changes import compare
from profile_codelet.profiler.analysis.cost.sampled_loops import LoopCosts
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.model.recording import NO_THREAD, PAGE_FAULTS, Amount
from profile_codelet.profiler.model.work import LoopBody, Work
from tests.support.traces import TraceBuilder, figures, loop


def judged(trace, bodies):
    """`bodies` has, by a loop's name, its own instructions and calls in 10 cycles."""
    profile, rows = single_profile(trace), []
    for row in profile.rows:
        body = LoopBody(*bodies[row.name], 0, 0, 0) if row.name in bodies else None
        work = Work(cycles_per_iteration=10 if body else None, body=body)
        rows.append(replace(row, runs=(replace(row.runs[0], work=work),)))
    return with_bounds(replace(profile, rows=tuple(rows)), LoopCosts(trace))


@pytest.mark.parametrize(
    ("faults", "bound"),
    [(200_000, "page_faults"), (500, "core")],  # So few faults can't have taken the kernel's time.
)
def test_the_kernel_s_time_counts_as_far_as_faults_explain_it(faults, bound):
    builder = TraceBuilder().function("fill", loop(0, 5))
    builder.function("[kernel]", module="[kernel]", kind="kernel").spend(0.2, ("fill", 0))
    trace = builder.spend(0.8, "[kernel]", thread=NO_THREAD, hits=0).build(clock_ghz=2)
    recording = replace(trace.recording, amounts={PAGE_FAULTS: (Amount(0, 0, 0, faults),)})
    found = figures(judged(replace(trace, recording=recording), {"Loop 0": (30, 0)}), "Loop 0")
    assert found.bound == bound
    assert ("take about 800 ms" in found.bound_reason) == (bound == "page_faults")


@pytest.mark.parametrize(("callee_s", "bound"), [(0.8, "calls"), (0.02, "core")])
def test_stacks_tell_whether_the_callees_take_the_time(callee_s, bound):
    builder = TraceBuilder().function("main").function("solve", loop(0, 5)).function("exp")
    builder.spend(0.2, "main", ("solve", 0)).spend(callee_s, "main", ("solve", 0), "exp")
    assert figures(judged(builder.build(clock_ghz=2), {"Loop 0": (30, 1)}), "Loop 0").bound == bound


def test_a_loop_whose_inner_loops_differ_has_no_one_bound():
    builder = TraceBuilder().function("step", loop(0, 5, 9, loop(1, 6), loop(2, 8), loop(3, 9)))
    builder.spend(0.5, ("step", 1)).spend(0.495, ("step", 2)).spend(0.005, ("step", 3))
    profile = judged(builder.build(clock_ghz=2), {"Loop 1": (30, 0), "Loop 2": (10, 1)})
    outer = figures(profile, "Loop 0")
    assert (outer.bound, "50% by the core, 50% by calls" in outer.bound_reason) == (None, True)
    assert figures(profile, "Loop 3").bound_reason is None


@pytest.mark.parametrize(("body_s", "bound"), [(0.9, "core"), (0.5, None)])
def test_a_row_of_a_comparison_has_the_bound_of_most_of_its_copies_time(body_s, bound):
    builder = TraceBuilder().function("step", loop(0, 5), loop(1, 5))
    trace = builder.spend(1 - body_s, ("step", 0)).spend(body_s, ("step", 1)).build(clock_ghz=2)
    alone = judged(trace, {"Loop 0": (10, 1), "Loop 1": (30, 0)})
    (row,) = with_bounds_of(alone, compare([trace, trace]), 1).rows[1:]
    assert (row.runs[0].bound_reason, row.runs[1].bound) == (None, bound)
    assert ("bound differently" in row.runs[1].bound_reason) == (bound is None)
