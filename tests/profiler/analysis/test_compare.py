import random
from dataclasses import replace

import pytest
from pytest import approx

from profile_codelet.profiler.analysis.compare.changes import compare, regressions
from profile_codelet.profiler.analysis.compare.scaling import scaling
from profile_codelet.profiler.analysis.merge.repeats import join_repeats
from profile_codelet.profiler.analysis.statistics import student_quantile
from profile_codelet.profiler.model.profile import CodeletRun
from profile_codelet.profiler.model.recording import Pace
from profile_codelet.profiler.storage.profile_checks import check_profile
from tests.support.traces import TraceBuilder, loop, row_named

SCALE = "for (int i = 0; i < n; i++)\n  out[i] = factor * in[i];"
SUM = "for (int i = 0; i < n; i++)\n  total += weights[i] / norm;"
SEARCH = "while (node && node->key != key)\n  node = node->next;"


def build(*timed_loops, first_id=0, with_source=True):
    """One function of two-line loops, each given as its text and its seconds."""
    loops = [loop(first_id + i, 2 + 2 * i, 3 + 2 * i) for i in range(len(timed_loops))]
    builder = TraceBuilder().function("f", *loops)
    if with_source:
        builder.source("\n".join(["void f() {", *(text for text, _ in timed_loops)]))
    for it, (_, seconds) in zip(loops, timed_loops, strict=True):
        builder.spend(seconds, ("f", it.id))
    return builder.build()


def loop_times(profile):
    check_profile(profile)
    return {
        tuple(
            it and round(it.inclusive_pct * run.cpu_s / 100, 6)
            for it, run in zip(row.runs, profile.runs, strict=True)
        )
        for row in profile.rows
        if row.kind == "loop"
    }


def test_a_loop_added_above_does_not_take_anothers_row():
    profile = compare([build((SCALE, 1), (SUM, 2)), build((SEARCH, 3), (SCALE, 4), (SUM, 5))])
    assert loop_times(profile) == {(1, 4), (2, 5), (None, 3)}
    assert [row.changes[1].verdict for row in profile.rows if row.runs[0] is None] == ["appeared"]


def test_loops_with_one_statement_are_told_apart_by_their_bodies():
    profile = compare([build((SCALE, 1), (SUM, 2)), build((SUM, 3), (SCALE, 4), first_id=40)])
    assert loop_times(profile) == {(1, 4), (2, 3)}


def test_an_edited_bound_or_body_still_matches():
    edited = [(SCALE.replace("< n", "< 2 * n"), 3), (SUM.replace("/ norm", "* inverse"), 4)]
    profile = compare([build((SCALE, 1), (SUM, 2)), build((SEARCH, 9), *edited)])
    assert loop_times(profile) == {(1, 3), (2, 4), (None, 9)}


def test_an_unrelated_loop_in_the_same_place_is_not_the_old_one():
    profile = compare([build((SCALE, 1)), build((SEARCH, 2))])
    assert {row.changes[1].verdict for row in profile.rows[1:]} == {"appeared", "vanished"}


def test_without_source_text_loops_match_by_place():
    runs = [build((SCALE, s), (SUM, 2 * s), first_id=s, with_source=False) for s in (1, 5)]
    assert loop_times(compare(runs)) == {(1, 5), (2, 10)}


def test_a_vector_body_and_its_remainder_are_compared_as_one():
    after = (
        TraceBuilder().function("f", loop(7, 2, 3), loop(8, 2, 3)).source("void f() {\n" + SCALE)
    )
    profile = compare([build((SCALE, 4)), after.spend(0.9, ("f", 7)).spend(0.1, ("f", 8)).build()])
    assert loop_times(profile) == {(4, 1)}
    assert profile.rows[1].changes[1].change_pct == approx(-75)


@pytest.mark.parametrize("order", [1, -1])
def test_a_loop_that_one_build_inlined_stays_under_its_function(order):
    inlined = (
        TraceBuilder()
        .function("main", loop(5, 2, 3, inlined_from="f"), line=9)
        .source("void f() {\n" + SCALE)
    )
    inlined.spend(2, ("main", 5)).spend(0.5, "main")
    profile = compare([build((SCALE, 2)), inlined.build()][::order])
    assert loop_times(profile) == {(2, 2)}
    assert [row.function for row in profile.rows if row.kind == "loop"] == ["f"]


def with_loop_in(function, seconds, **details):
    builder = TraceBuilder().function(function, loop(0, 2, 3, **details))
    return builder.source("void f() {\n" + SCALE).spend(seconds, (function, 0)).build()


@pytest.mark.parametrize(
    ("before", "after", "inlined_from"),
    [
        ("main", "step", "f"),
        ("f [OpenMP region 0]", "f [OpenMP region 7]", None),
        ("f", "f [OpenMP region 0]", None),
    ],
)
def test_a_loop_that_builds_put_in_different_functions_is_matched(before, after, inlined_from):
    hosts = {before: 2, after: 1}
    profile = compare([with_loop_in(*it, inlined_from=inlined_from) for it in hosts.items()])
    assert loop_times(profile) == {(2, 1)}
    assert [row.function for row in profile.rows if row.kind == "loop"] == ["f"]


@pytest.mark.parametrize(("host", "inlined_from"), [("main", "f"), ("f [OpenMP region 0]", None)])
def test_a_loop_stays_in_the_function_that_both_builds_put_it_in(host, inlined_from):
    profile = compare([with_loop_in(host, s, inlined_from=inlined_from) for s in (2, 1)])
    assert {row.function for row in profile.rows} == {host}


def test_an_inner_loop_of_a_peeled_iteration_joins_the_others():
    before = TraceBuilder().function("f", loop(0, 2, 4, loop(1, 3, 4))).spend(4, ("f", 1))
    after = TraceBuilder().function("f", loop(0, 3, 4), loop(1, 2, 4, loop(2, 3, 4)))
    after.spend(1, ("f", 0)).spend(2, ("f", 2))
    assert loop_times(compare([before.build(), after.build()])) == {(4, 3)}


def test_a_row_that_stands_for_all_parts_of_a_loop_is_no_part():
    body, rest = (replace(loop(n, 2, 3), part="version", part_of=7) for n in (7, 8))
    trace = TraceBuilder().function("f", body, rest).spend(1, ("f", 7)).build()
    assert [(row.part, row.part_of) for row in compare([trace, trace]).rows] == [(None, None)] * 2


def noisy_run(rng, slowdown=1.0, loops=20, run_noise=0.02):
    builder = TraceBuilder().function("f", *(loop(i, 2 + i) for i in range(loops)))
    for index in range(loops):
        expected = 150 * (slowdown if index == 0 else 1) * rng.gauss(1, run_noise)
        builder.spend(round(rng.gauss(expected, expected**0.5)) / 1000, ("f", index))
    return builder.build()


def reports_a_change(profile):
    changes = [profile.runs[1].change, *(row.changes[1] for row in profile.rows)]
    return any(change and change.verdict != "same" for change in changes)


def test_identical_runs_rarely_differ_however_many_rows_are_tested():
    rng = random.Random(3)
    alarms = sum(reports_a_change(compare([noisy_run(rng), noisy_run(rng)])) for _ in range(100))
    assert alarms <= 5


def test_repeats_show_a_change_that_single_runs_cannot():
    def series(seconds, repeats):
        return join_repeats([build((SCALE, seconds + 0.01 * i)) for i in range(repeats)])

    assert compare([series(10, 1), series(10.6, 1)]).runs[1].change.verdict == "same"
    assert compare([series(10, 6), series(10.6, 6)]).runs[1].change.verdict == "slower"


def test_repeats_that_scatter_widen_the_noise():
    before = join_repeats([build((SCALE, seconds)) for seconds in (7, 10, 13)])
    after = join_repeats([build((SCALE, seconds)) for seconds in (9, 12, 15)])
    assert compare([before, after]).runs[1].change.verdict == "same"


def paced(seconds, pace_ns, error=0.0, cpu="one kind"):
    trace = build((SCALE, seconds))
    recording = replace(trace.recording, pace=pace_ns and Pace(pace_ns, error))
    return replace(trace, recording=recording, subject=replace(trace.subject, cpu=cpu))


@pytest.mark.parametrize(
    ("after", "verdict", "warns"),
    [
        (paced(15, 5000), "slower", False),
        (paced(15, 7000), "same", True),
        (paced(30, 7000), "slower", True),
        (paced(7, 7000), "faster", True),
        (paced(7, 3500), "same", True),
        (paced(15, 5000, error=0.2), "same", True),
        (paced(15, None), "slower", False),
        (paced(15, 7000, cpu="another kind"), "slower", False),
    ],
)
def test_a_change_that_the_machines_own_pace_explains_is_noise(after, verdict, warns):
    profile = compare([paced(10, 5000), after])
    assert profile.runs[1].change.verdict == profile.rows[1].changes[1].verdict == verdict
    assert any("own speed" in text for text in profile.runs[1].warnings) == warns


def test_a_large_loop_regresses_even_when_the_whole_run_does_not():
    profile = compare([build((SCALE, 1), (SUM, 9)), build((SCALE, 2), (SUM, 8))])
    assert [row.name for _, row, _ in regressions(profile, 50)] == ["Loop 0"]
    assert regressions(profile, 150) == []


def test_a_small_loop_is_no_regression():
    profile = compare([build((SCALE, 0.2), (SUM, 20)), build((SCALE, 0.8), (SUM, 20))])
    assert row_named(profile, "Loop 0").changes[1].verdict == "slower"
    assert regressions(profile, 10) == []


def codelet_trace(repetitions, threads=1):
    builder = TraceBuilder(wall_s=3).function("kernel", loop(0, 2))
    for thread in range(threads):
        builder.thread(100 + thread).spend(3, ("kernel", 0), thread=thread, elapsed_s=3 / threads)
    median_s = 3 / repetitions
    run = CodeletRun("kernel", {}, threads, (), (repetitions,), median_s, (median_s, median_s))
    return builder.build(codelet=run)


def test_codelets_are_compared_per_repetition():
    profile = compare([codelet_trace(100), codelet_trace(200)])
    assert profile.runs[1].change.change_pct == approx(-50)
    assert profile.rows[1].changes[1].verdict == "faster"


def test_a_codelet_whose_repetitions_scatter_is_not_called_slower_for_that():
    def with_pace(trace, **fields):
        subject = replace(trace.subject, codelet=replace(trace.subject.codelet, **fields))
        return replace(trace, subject=subject, recording=replace(trace.recording, pace=Pace(5, 0)))

    before, after = with_pace(codelet_trace(100)), codelet_trace(75)
    assert compare([before, with_pace(after)]).runs[1].change.verdict == "slower"
    disturbed = with_pace(after, quartiles_s=(0.03, 0.05))
    assert compare([before, disturbed]).runs[1].change.verdict == "same"


def test_efficiency_is_the_speed_up_per_thread():
    profile = scaling([codelet_trace(100), codelet_trace(300, threads=4)])
    assert [run.efficiency_pct for run in profile.runs] == approx([100, 75])
    assert [it.efficiency_pct for it in profile.rows[1].runs] == approx([100, 75])


@pytest.mark.parametrize(
    ("probability", "degrees", "tabulated"),
    [
        (0.975, 1, 12.706),
        (0.975, 2, 4.303),
        (0.995, 5, 4.032),
        (0.9995, 10, 4.587),
        (0.975, 120, 1.98),
    ],
)
def test_student_quantiles_agree_with_the_tables(probability, degrees, tabulated):
    assert student_quantile(probability, degrees) == approx(tabulated, abs=0.001)
