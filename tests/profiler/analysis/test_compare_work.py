"""A comparison tells less work from faster work."""

import csv
import io
from dataclasses import replace

import pytest
from pytest import approx

from profile_codelet.drivers.api.result import Result
from profile_codelet.profiler.analysis.compare.changes import regressions
from profile_codelet.profiler.analysis.merge.repeats import join_repeats
from profile_codelet.profiler.model.profile import CodeletRun
from profile_codelet.profiler.model.work import Work
from profile_codelet.profiler.storage.profile_checks import check_profile
from profile_codelet.reports.sections.comparison import regression_text
from tests.support.work_profiles import compared_loops, counted_work, one_loop_trace

SCALAR = ("add eax, dword ptr [rsi]", "add rsi, 4", "cmp rsi, rdx", "jne 0x1010")
RENAMED = ("add ecx, dword ptr [r8]", "nop", "add r8, 4", "cmp r8, r9", "jne 0x2040")
NARROW = ("vpaddd xmm0, xmm0, xmm1", "dec rcx", "jne 0x1010")
WIDE = ("vpaddd ymm0, ymm0, ymm1", "dec rcx", "jne 0x1010")


def run(seconds, iterations, flops=2, moved_bytes=8, code=(), **fields):
    work = counted_work(seconds, iterations, flops, moved_bytes, **fields)
    return one_loop_trace(seconds, code), work


def work_change(before, after):
    profile = compared_loops(before, after)
    check_profile(profile)
    return profile.rows[1].changes[1].work


@pytest.mark.parametrize(
    ("after", "cause", "work_pct", "rate_pct"),
    [
        (run(5, 5e8), "work", -50, 0),
        (run(20, 2e9), "work", 100, 0),
        (run(5, 1e9), "rate", 0, 100),
        (run(5, 1.03e9), "rate", 3, 106),
        (run(2.5, 5e8), "both", -50, 100),
        (run(5, 2e9), "both", 100, 300),
        # Vectorised: an eighth of the iterations, and all the FLOPs.
        (run(2, 1.25e8, flops=16, moved_bytes=64), "rate", 0, 400),
    ],
)
def test_flops_tell_the_cause(after, cause, work_pct, rate_pct):
    change = work_change(run(10, 1e9), after)
    assert (change.cause, change.measure, change.unknown) == (cause, "flops", None)
    assert (change.change_pct, change.rate_change_pct) == approx((work_pct, rate_pct), abs=1e-6)
    assert change.interval_pct[0] < work_pct < change.interval_pct[1]
    assert change.rate_interval_pct[0] < rate_pct < change.rate_interval_pct[1]


def test_without_flops_iterations_count_only_if_the_code_is_the_same():
    before = run(10, 1e9, 0, 4, SCALAR)
    halved = work_change(before, run(5, 5e8, 0, 4, RENAMED))
    assert (halved.cause, halved.measure) == ("work", "iterations")
    unrolled = work_change(before, run(5, 5e8, 0, 8, SCALAR[:1] + SCALAR))
    assert (unrolled.cause, unrolled.measure) == ("rate", "bytes")


def test_wider_vectors_without_flops_or_bytes_are_not_less_work():
    change = work_change(run(10, 1e9, 0, 0, NARROW), run(5, 5e8, 0, 0, WIDE))
    assert (change.cause, change.change_pct) == (None, None)
    assert "compiled differently" in change.unknown


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        ((one_loop_trace(5), Work(unknown="a pointer chase")), "a pointer chase"),
        ((one_loop_trace(5), None), "run_1 has no work"),
        (run(5, 5e8, uncounted_pct=40.0), "40% of its time was not counted"),
        (run(5, 7e8, flops_error_pct=60.0), "too wide"),
    ],
)
def test_the_cause_is_unknown_where_the_work_is(after, reason):
    change = work_change(run(10, 1e9), after)
    assert change.cause is None
    assert reason in change.unknown


def test_what_was_not_counted_may_hold_the_missing_work():
    assert work_change(run(10, 1e9), run(5, 9e8)).cause == "both"
    assert work_change(run(10, 1e9), run(5, 9e8, uncounted_pct=9.0)).cause == "rate"


def test_an_unchanged_row_and_runs_without_work_get_no_cause():
    assert work_change(run(10, 1e9), run(10, 1e9)) is None
    assert work_change((one_loop_trace(10), None), (one_loop_trace(5), None)) is None


def test_codelets_and_repeats_are_compared_per_repetition():
    def codelet(repetitions):
        timing = CodeletRun("k", {}, 1, (), (repetitions,), 3 / repetitions, (1, 1))
        trace, work = run(3, repetitions * 1e6)
        return replace(trace, subject=replace(trace.subject, codelet=timing)), work

    change = work_change(codelet(100), codelet(200))
    assert (change.cause, change.before, change.after) == ("rate", 2e6, 2e6)
    assert Result(compared_loops(codelet(100), codelet(200))).to_markdown().count("| 1.00M |") == 2
    thrice = join_repeats([one_loop_trace(5)] * 3), counted_work(15, 3e9, 2, 8)
    change = work_change(run(10, 1e9), thrice)
    assert (change.cause, change.after) == ("rate", 2e9)


def test_every_format_gives_the_cause():
    profile = compared_loops(run(10, 1e9), run(20, 2e9))
    result, words = Result(profile), "more work at the same rate (FLOPs +100%)"
    assert f"It does {words}." in result.to_markdown()
    for text in (result.to_markdown(), result.to_html()):
        assert text.count(words) >= 3
    assert f"f, Loop 0 - k.c:2-3: +100% slower; {words}." in repr(result)
    assert "\nf: " not in repr(result)
    assert regression_text(*regressions(profile, 10)[1]).endswith(words)
    data = result.to_dict()
    assert data["runs"][1]["change"]["work"]["cause"] == "work"
    assert data["rows"][1]["runs"][1]["change"]["work"]["change_pct"] == approx(100)
    record = list(csv.DictReader(io.StringIO(result.to_csv())))[1]
    assert (record["change_cause_run_1"], record["work_measure_run_1"]) == ("work", "flops")
    assert result.to_dataframe()["rate_change_pct_run_1"][1] == approx(0)
