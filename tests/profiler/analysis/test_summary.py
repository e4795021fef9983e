"""The summary of a run, on traces whose right figures are known."""

from dataclasses import asdict, replace

from pytest import approx

from profile_codelet.drivers.profiles import open_profile
from profile_codelet.drivers.saved import combined_profile
from profile_codelet.profiler.analysis.merge.ranks import merge_ranks
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.analysis.summary import with_summaries
from profile_codelet.profiler.analysis.window import cut_window
from profile_codelet.profiler.model.profile import CodeletRun
from profile_codelet.profiler.model.work import Work
from tests.support.rendered import terminal
from tests.support.tools import FIXTURES
from tests.support.traces import TraceBuilder, loop
from tests.support.work_profiles import (
    CEILINGS,
    body,
    counted_work,
    solver_profile,
    solver_trace,
    with_figures,
)


def summary(profile):
    return with_summaries(profile).runs[0].summary


def parts(trace):
    elapsed = asdict(summary(single_profile(trace)).elapsed)
    return {name.removesuffix("_pct"): pct for name, pct in elapsed.items() if pct > 1e-9}


def test_elapsed_time_is_split_by_whose_code_ran():
    builder = TraceBuilder(wall_s=10).function("f", loop(0, 2, 9, loop(1, 3)))
    builder.function("memcpy", loop(2, 5), category="Memory", module="libc.so.6")
    builder.function("eval", loop(3, 5), category="Python", module="python3")
    builder.function("add", category="Others", module="_multiarray_umath.so")
    builder.function("jit", category="JIT compile", module="[JIT compile]", kind="compiler")
    builder.function("[kernel]", category="System", module="[kernel]", kind="kernel")
    builder.function("[unsampled]", category="Others", module="[unsampled]", kind="unsampled")
    builder.spend(3, ("f", 1)).spend(1, ("f", 0)).spend(0.5, "f").spend(0.6, ("memcpy", 2))
    builder.spend(0.7, ("eval", 3)).spend(0.2, "add").spend(0.9, "jit")
    builder.spend(1, "[kernel]", hits=0).spend(0.1, "[unsampled]", hits=0)
    users = {"user_loops": 40, "user_other": 5, "interpreter": 7, "jit_compile": 9}
    others = {"libraries": 8, "kernel": 10, "unsampled": 1, "idle": 20}
    assert parts(builder.build()) == approx(users | others)


def test_a_thread_that_spins_beside_one_that_works_is_no_wait_of_the_program():
    builder = TraceBuilder(wall_s=4).thread(1).thread(2).function("f", loop(0, 2))
    builder.function("barrier", category="OMP", module="libgomp.so.1").spend(3, ("f", 0))
    builder.spend(1, "barrier", elapsed_s=0.5).spend(4, "barrier", thread=1, elapsed_s=0.5)
    assert parts(builder.build()) == approx({"user_loops": 75, "runtime": 25})
    text = terminal(with_summaries(single_profile(builder.build())), 200)
    assert "your loops 75%, libraries 0%, kernel 0%, waiting 25%; 62% of the CPU time" in text


def two_phases(rank=None):
    builder = TraceBuilder(wall_s=2, slices=2).thread(1, rank=rank).function("f", loop(0, 2))
    builder.function("exp", category="Math", module="libm.so.6")
    return builder.spend(1, ("f", 0)).spend(0.5, "exp", at=1).build()


def test_a_window_and_a_merge_have_their_own():
    assert parts(cut_window(two_phases(), 1, 2)) == approx({"libraries": 50, "idle": 50})
    merged = merge_ranks([two_phases(0), two_phases(1)])
    assert parts(merged) == approx({"user_loops": 50, "libraries": 25, "idle": 25})


def test_a_run_without_samples_only_waited():
    trace = TraceBuilder().function("f").build()
    assert parts(trace) == {"idle": 100}
    empty = summary(single_profile(trace))
    assert (empty.vectors, empty.rate, empty.runtime_cpu_pct) == (None, None, None)


def test_the_vectorised_share_is_of_the_time_in_floating_point_loops():
    # The triad's 40% is vectors and Loop 3's 20% is scalar. Nothing is known of the search.
    assert asdict(summary(solver_profile()).vectors) == approx(
        {"vectorised_pct": 100 * 40 / 60, "floating_point_pct": 60, "unknown_pct": 5}
    )


def test_the_rate_counts_each_flop_once_and_says_how_much_time_it_covers():
    # `solve` is counted for 6.3 of its 7 s, and `clear` for its 1 s.
    rate = summary(solver_profile()).rate
    assert (rate.gflops, rate.counted_pct) == approx((9 / 7.3, 73))
    assert "(counted for 73% of the CPU time)" in terminal(with_summaries(solver_profile()), 200)


def test_the_loops_of_an_uncounted_function_count_each_against_its_own_peak():
    unknown = {"work": Work(unknown="too few samples")}
    rate = summary(with_figures(solver_profile(), {"solve": unknown, "Loop 0": unknown})).rate
    assert (rate.gflops, rate.counted_pct, rate.element_bits) == (approx(9 / 7), approx(70), None)
    assert rate.peak_pct == approx(100 * (3 / 48 + 6 / 96) / 7)


def test_what_is_unknown_is_none_and_not_zero():
    unmeasured = single_profile(solver_trace())
    assert (summary(unmeasured).rate, summary(unmeasured).vectors) == (None, None)
    only_a_copy = {"Loop 4": {"work": counted_work(1, 1e8, 0, 32, body=body(0, 0))}}
    copying = summary(with_figures(unmeasured, only_a_copy))
    assert (copying.rate, copying.vectors.vectorised_pct) == (None, None)
    assert summary(solver_profile(ceilings=None)).rate.peak_pct is None


def test_a_codelets_rate_is_that_of_the_flops_it_executes_on_each_thread():
    codelet = CodeletRun("w", {}, 2, (), (10,), 0.1, (0.1, 0.1), flops=18e9, executed_flops=4.8e9)
    trace = solver_trace()
    trace = replace(trace, subject=replace(trace.subject, codelet=codelet, ceilings=CEILINGS))
    rate = summary(single_profile(trace)).rate
    assert (rate.gflops, rate.peak_pct, rate.counted_pct) == approx((24, 25, 100))


def test_an_old_profile_gets_one_when_it_is_opened_or_compared():
    path = FIXTURES / "stored/version-1.profile"
    opened = open_profile(path).runs[0].summary
    assert sum(asdict(opened.elapsed).values()) == approx(100)
    assert opened.vectors.floating_point_pct > 50
    assert opened.rate is None
    assert [run.summary for run in combined_profile([path, path], False, None).runs] == [opened] * 2
