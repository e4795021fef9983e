import random
from dataclasses import replace

import pytest
from pytest import approx

from profile_codelet.profiler.analysis.figures import RunFigures, wilson_interval
from profile_codelet.profiler.analysis.rows import sampled_forest, single_profile
from profile_codelet.profiler.analysis.tree import walk
from profile_codelet.profiler.analysis.window import cut_window
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.recording import NO_THREAD, Amount
from tests.support.traces import TraceBuilder, figures, loop, nest_trace, row_named


def test_a_loop_covers_its_own_time_and_a_function_includes_its_loops():
    profile = single_profile(nest_trace())
    table = [
        (row.name, row.parent, row.depth, row.runs[0].coverage_pct, row.runs[0].inclusive_pct)
        for row in profile.rows
    ]
    assert table == [
        ("solve", None, 0, approx(90), approx(90)),
        ("Loop 0", 0, 1, approx(20), approx(80)),
        ("Loop 1", 1, 2, approx(60), approx(60)),
        ("Loop 2", 0, 1, approx(0.2), approx(0.2)),
        ("main", None, 0, approx(10), approx(10)),
    ]


def test_every_row_has_each_recorded_amount_and_no_other():
    """`touch` has no sample, as may happen with an event that has a counter of its own."""
    builder = TraceBuilder().function("solve", loop(0, 10, 20, loop(1, 12)), loop(2, 30))
    builder.function("touch").spend(0.5, ("solve", 0)).spend(0.5, ("solve", 1)).spend(0, "touch")
    trace = builder.build()
    samples = trace.recording.samples
    faults = [Amount(0, 0, it.frame, n) for it, n in zip(samples, (1, 20, 300), strict=True)]
    recording = replace(trace.recording, samples=samples[:2], amounts={"faults": faults})
    trace = replace(trace, recording=recording)
    forest = sampled_forest(trace)
    run = RunFigures(trace, 0, forest)
    assert [run.own[node].amounts.get("faults") for node in walk(forest)] == [0, 1, 20, 0, 300]
    assert [run.inclusive[it].amounts.get("faults") for it in walk(forest)] == [21, 21, 20, 0, 300]
    assert run.whole.amounts == {"faults": 321}
    assert figures(single_profile(trace), "touch").coverage_pct == 0


def test_the_figures_of_a_real_maqao_report():
    builder = TraceBuilder(wall_s=12.07).function("hot").function("rest")
    for thread, (share, seconds) in enumerate(
        [(23.56, 2.84), (24.13, 2.91), (27.58, 3.32), (24.22, 2.92)]
    ):
        builder.thread(100 + thread).spend(seconds, "hot", thread=thread)
        builder.spend(seconds * (100 - share) / share, "rest", thread=thread)
    hot = figures(single_profile(builder.build()), "hot")
    assert hot.coverage_pct == approx(24.85, abs=0.03)
    assert (hot.max_time_s, hot.threads) == (3.32, 4)
    assert hot.wall_time_s == approx(3.00, abs=0.005)
    assert hot.deviation_pct == approx(1.58, abs=0.005)


def test_siblings_go_by_inclusive_not_own_time():
    builder = TraceBuilder().function("f", loop(0, 1), loop(1, 5, 9, loop(2, 6)))
    profile = single_profile(builder.spend(0.3, ("f", 0)).spend(0.7, ("f", 2)).build())
    assert [row.name for row in profile.rows] == ["f", "Loop 1", "Loop 2", "Loop 0"]


def test_accounted_time_is_in_the_total_and_has_no_invented_thread_figures():
    builder = TraceBuilder().function("f").function("[kernel]", module="[kernel]", kind="kernel")
    builder.spend(0.25, "f").spend(0.75, "[kernel]", thread=NO_THREAD, hits=0)
    profile = single_profile(builder.build())
    kernel = figures(profile, "[kernel]")
    assert (kernel.coverage_pct, figures(profile, "f").coverage_pct) == (75, 25)
    assert (kernel.max_time_s, kernel.deviation_pct, kernel.interval_pct) == (None, None, None)
    assert figures(profile, "f").interval_pct[1] == approx(25)


def test_the_interval_holds_the_true_share_95_times_in_100():
    rng = random.Random(1)
    counts = [sum(rng.random() < 0.2 for _ in range(300)) for _ in range(1000)]
    intervals = [wilson_interval(count / 300, 300) for count in counts]
    assert 930 <= sum(low <= 0.2 <= high for low, high in intervals) <= 970


def test_a_thread_id_that_returns_is_another_thread():
    builder = TraceBuilder().function("f").thread(7).thread(7)
    profile = single_profile(builder.spend(0.5, "f").spend(0.25, "f", thread=1).build())
    assert figures(profile, "f").thread_s == {"7": 0.5, "7#2": 0.25}


def serial_then_parallel(workers_s, symbol="work._omp_fn.0"):
    builder = TraceBuilder(wall_s=20, slices=2).function("setup", loop(0, 3))
    builder.function("work", loop(1, 9), symbol=symbol).spend(10, ("setup", 0))
    builder.serial_s[0] = 10
    for thread, seconds in enumerate(workers_s):
        builder.thread(100 + thread, started_s=10 if thread else 0)
        if seconds:
            share_s = 10 * seconds / sum(workers_s)
            builder.spend(seconds, ("work", 1), thread=thread, at=1, elapsed_s=share_s)
    return builder


def test_a_serial_loop_with_little_coverage_is_half_the_elapsed_time():
    profile = single_profile(serial_then_parallel([10] * 16).build())
    serial = figures(profile, "Loop 0")
    assert (serial.coverage_pct, serial.elapsed_pct) == (approx(5.88, abs=0.01), approx(50))
    assert (serial.imbalance, figures(profile, "Loop 1").imbalance) == (None, approx(1))
    assert (profile.runs[0].serial_pct, profile.runs[0].idle_s) == (50, approx(0))


@pytest.mark.parametrize(
    ("workers_s", "imbalance"), [([10, 0, 0, 0], None), ([0, 0, 10, 0], 4), ([10, 5, 5, 0], 2)]
)
def test_imbalance_counts_idle_workers(workers_s, imbalance):
    """Where only the first thread was ever seen, the others may be a library's helpers."""
    profile = single_profile(serial_then_parallel(workers_s).build())
    assert figures(profile, "Loop 1").imbalance == approx(imbalance)


def test_another_pools_idle_threads_are_no_imbalance():
    builder = serial_then_parallel([0, 10, 10], symbol="work").thread(900, started_s=0.1)
    assert figures(single_profile(builder.build()), "Loop 1").imbalance == approx(1)


def calling_trace():
    builder = TraceBuilder().function("main", loop(0, 3, 9, loop(1, 4)), loop(2, 12))
    builder.function("walk").function("exp", category="Math", module="libm.so.6")
    builder.spend(0.5, ("main", 1), "exp").spend(0.1, ("main", 2), "exp")
    builder.spend(0.3, ("main", 0), "walk", "walk", "walk")
    return builder.spend(0.1, "exp", followed=False).build()


def test_callees_are_charged_to_the_loops_that_call_them():
    profile = single_profile(calling_trace())
    shares = {row.name: row.runs[0].with_calls_pct for row in profile.rows}
    assert shares == approx(
        {"exp": 70, "walk": 30, "main": 90, "Loop 0": 80, "Loop 1": 50, "Loop 2": 10}
    )
    callers = [(profile.rows[it.row].name, it.share_pct) for it in figures(profile, "exp").callers]
    assert callers == [("Loop 1", approx(50)), ("Loop 2", approx(10))]
    assert [it.row for it in figures(profile, "Loop 0").callees] == [row_named(profile, "walk").id]
    assert profile.runs[0].unfollowed_pct == approx(10)


def test_without_stacks_time_with_calls_is_unknown():
    assert figures(single_profile(nest_trace()), "solve").with_calls_pct is None


def two_phases():
    builder = TraceBuilder(wall_s=4, slices=4).function("start").function("steady")
    builder.spend(1, "start")
    for index in (1, 2, 3):
        builder.spend(1, "steady", at=index)
    return builder.build()


def test_a_window_keeps_only_its_slices_and_functions():
    window = cut_window(two_phases(), 1.1, 2.9)
    assert (window.recording.delay_s, window.recording.wall_s) == (1, 2)
    profile = single_profile(window)
    assert [(row.name, row.runs[0].timeline_s) for row in profile.rows] == [("steady", (1, 1))]


def test_a_window_of_a_window_counts_from_the_programs_start():
    window = cut_window(cut_window(two_phases(), 1, 4), 3, 99)
    assert (window.recording.delay_s, window.recording.wall_s) == (3, 1)


def test_a_window_outside_the_run_names_the_runs_extent():
    with pytest.raises(UserError, match="covers 0 to 4 s"):
        cut_window(two_phases(), 5, 6)


def test_a_library_function_lists_the_users_loop_and_not_the_librarys_own():
    builder = TraceBuilder().function("main", loop(0, 3)).function("wrapper")
    builder.function("dgemm", loop(1, 0), category="Math", module="libblas.so")
    builder.function("kernel", category="Math", module="libblas.so")
    profile = single_profile(
        builder.spend(1, ("main", 0), "wrapper", ("dgemm", 1), "kernel").build()
    )
    kernel = figures(profile, "kernel")
    assert [profile.rows[it.row].name for it in kernel.calling_loops] == ["Loop 0"]
    assert [profile.rows[it.row].name for it in kernel.callers] == ["Loop 1"]


def test_the_time_of_a_threads_clock_is_never_idle():
    trace = TraceBuilder(wall_s=1).function("solve").spend(0.8, "solve", elapsed_s=0.1).build()
    assert single_profile(trace).runs[0].idle_s == approx(0.2)


@pytest.mark.parametrize(("cpu_s", "cause"), [(0.001, "too short"), (0.8, "in the kernel")])
def test_a_run_without_samples_is_told_why(cpu_s, cause):
    trace = TraceBuilder(wall_s=1).function("solve").spend(cpu_s, "solve", hits=0).build()
    assert cause in single_profile(trace).runs[0].warnings[0]
