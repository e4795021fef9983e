"""What one screen shows of a large profile, and how the rest is reached."""

import re
from dataclasses import replace

import pytest
from rich.cells import cell_len

from profile_codelet.drivers.api.result import Result
from profile_codelet.profiler.analysis.compare.changes import compare
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.model.diagnosis import LoopVerdict
from profile_codelet.profiler.storage.profile_file import encode_profile
from profile_codelet.reports.view import View
from tests.support.cli import run_cli
from tests.support.judged_profiles import (
    KERNEL_SECONDS,
    kernels_profile,
    kernels_trace,
    with_diagnosis,
)
from tests.support.rendered import FULL, HEADER, export, terminal
from tests.support.traces import TraceBuilder, loop, nest_trace

KERNELS = kernels_profile()
SCREEN = terminal(KERNELS, 100)


def flat_table(text):
    """From each loop's id to its line."""
    lines = text.split("\nHot loops")[1].split("\n\n")[0].splitlines()
    return {int(found[1]): line for line in lines if (found := re.match(r" *(\d+) k\.c", line))}


def tree(text):
    return re.findall(r"[►○→] (\S+(?: \d+(?= -))?)", text)


def verdicts_on(*keys):
    return tuple(LoopVerdict(*key, "unknown", "could not tell", "Nothing fits.") for key in keys)


def test_a_large_profile_fills_one_screen_and_leads_with_the_answer():
    assert 55 <= len(SCREEN.splitlines()) <= 60 < len(terminal(KERNELS, 100, FULL).splitlines())
    assert max(map(cell_len, SCREEN.splitlines())) <= 100
    parts = [
        "\nElapsed ",
        "\nVectors ",
        "\nRate ",
        "\nGain ",
        "\nHot loops",
        "\nName ",
        "\nFinding 1",
    ]
    assert [SCREEN.index(it) for it in parts] == sorted(SCREEN.index(it) for it in parts)
    assert "5 findings together could save an estimated 31%" in SCREEN


@pytest.mark.parametrize(("hits", "gain"), [(20, "unknown: too few samples"), (40, "no findings")])
def test_a_run_too_short_to_judge_is_not_called_faultless(hits, gain):
    builder = TraceBuilder(wall_s=1).function("f", loop(0, 10)).thread(1)
    profile = single_profile(builder.spend(1, ("f", 0), hits=hits).build())
    judged = with_diagnosis(profile)
    assert f"\nGain     {gain}\n" in terminal(judged, 100)


def test_every_loop_over_five_percent_is_listed_with_its_figures_and_verdict():
    table = flat_table(SCREEN)
    assert list(table)[:6] == [1, 3, 5, 7, 9, 11]
    assert re.search(r"k.c:2 kernel_0 +10.0 +1000 .* 0.20 +0.80 .*#1 not vectorised$", table[1])
    assert table[11].endswith(" 55% of memory")
    assert len(flat_table(terminal(kernels_profile([5.2] * 19), 100))) == 19


def test_the_tree_keeps_the_nests_of_those_loops_and_says_what_it_hid():
    assert tree(SCREEN)[15:18] == ["hydro_module::kernel_5", "Loop 10", "Loop 11"]
    assert "Hidden: 120 rows of up to 1.5%, with 54.50% of the time. --full or --all" in SCREEN


def test_advice_never_stands_without_its_check():
    for profile in (KERNELS, kernels_profile([60, 40], findings=2), kernels_profile([5.2] * 19)):
        text = terminal(profile, 100)
        advised = re.findall(r"\nTry +Advice of (Cause \d)", text)
        assert advised[0] == "Cause 0"
        assert re.findall(r"\nCheck +Risk of (Cause \d)", text) == advised


def test_what_is_left_out_is_named_and_the_full_report_has_it():
    assert re.search(r"\nFinding 3 +Cause 2: gain 7%, in Loop 5 - k.c:22\n", SCREEN)
    left_out = " ".join(SCREEN.split("Left out: ")[1].split())
    assert re.match(
        "the advice of 4 findings, more .*40 rows.* the timeline. .*report --full", left_out
    )
    full = terminal(KERNELS, 100, FULL)
    assert not re.search("Left out|Hidden", full)
    assert all(
        it in full for it in ("Advice of Cause 4", "Kernel 35 streams.", "/byte", "Timeline")
    )


def test_a_small_profile_is_shown_whole():
    profile = kernels_profile([60, 40], findings=1)
    assert terminal(profile, 160) == terminal(profile, 160, FULL)
    assert "\nLoop 3  Kernel 1 streams.\n" in terminal(profile, 100)


@pytest.mark.parametrize("options", ["--full", "--all", "--min-coverage 0.5", "--min-coverage 1.2"])
def test_choosing_the_rows_lifts_the_budget(options, tmp_path):
    (tmp_path / "k.profile").write_bytes(encode_profile(KERNELS))
    assert "kernel_35" not in run_cli("report", "k.profile", cwd=tmp_path, check=True).stdout
    text = run_cli("report", "k.profile", *options.split(), cwd=tmp_path, check=True).stdout
    assert "► hydro_module::kernel_35" in text
    assert ("► hydro_module::kernel_36" in text) == ("1.2" not in options)
    assert "Advice of Cause 4" in text


def test_python_shows_one_screen_until_a_view_is_chosen():
    assert "Advice of Cause 4" not in str(Result(KERNELS))
    assert "Advice of Cause 4" in str(Result(KERNELS).view())


def test_a_flat_profile_still_has_a_tree():
    text = terminal(kernels_profile([1.0] * 100, findings=0), 100)
    assert len(tree(text)) >= 24
    assert len(text.splitlines()) <= 60


def test_a_comparison_fits_too_and_keeps_a_small_row_that_changed():
    after = [*KERNEL_SECONDS[:35], 0.15, *KERNEL_SECONDS[36:]]
    text = terminal(compare([kernels_trace(), kernels_trace(after)]), 100)
    assert 50 < len(text.splitlines()) <= 60
    assert re.search(r"► hydro_module::kernel_35 .* -90% faster", text)


def test_an_outer_loop_is_listed_for_time_that_no_listed_loop_inside_it_has():
    inner = [loop(number, 10 + number) for number in range(2, 22)]
    builder = TraceBuilder().function("f", loop(0, 1, 40, loop(1, 2, 40, *inner)), loop(30, 50))
    for it in inner:
        builder.spend(0.009, ("f", it.id))
    profile = single_profile(builder.spend(0.82, ("f", 30)).build())
    profile = with_diagnosis(profile, verdicts=verdicts_on((0, 0), (0, 1), (0, 30)))
    table = flat_table(terminal(profile, 100))
    assert list(table)[:2] == [30, 1]
    assert re.search(" 0.0 +18.0 +could not tell", table[1])


def test_a_serial_loop_with_little_cpu_time_stays_on_the_screen():
    builder = TraceBuilder(wall_s=2).function("setup", loop(0, 3)).spend(1, ("setup", 0))
    for index in range(1, 41):
        builder.thread(index).function(f"f{index}", loop(index, 10 + index))
        builder.spend(3, (f"f{index}", index), thread=index - 1, elapsed_s=0.025)
    keys = [(index, index) for index in range(41)]
    text = terminal(
        with_diagnosis(single_profile(builder.build()), verdicts=verdicts_on(*keys)), 100
    )
    assert "setup" in tree(text)
    assert re.search(" 0.8 +50.0 ", flat_table(text)[0])


def test_wrappers_give_way_to_the_loop_that_calls_a_hot_function():
    wrappers = [f"wrapper_{index}" for index in range(40)]
    builder = TraceBuilder().function("f", loop(0, 3)).function("exp", category="Math")
    for name in wrappers:
        builder.function(name)
    builder.spend(0.99, *wrappers, ("f", 0), "exp").spend(0.01, *wrappers, ("f", 0))
    text = terminal(single_profile(builder.build()), 100)
    assert re.search(r"Loop 0 - k.c:3-3.*\n  └─→ exp", text)
    assert len(text.splitlines()) <= 60


def test_markdown_leads_the_same_way_and_its_first_table_is_still_the_tree():
    text = export(KERNELS, ".md")
    lead, _ = text.split(HEADER)
    assert "|" not in lead
    assert "- **Gain:** 5 findings together" in lead
    assert "k.c:52-52:** 5.5% own, 1000 trips, 0.36 GFLOP/s, 1.45 GB/s — 55% of memory" in lead
    assert all(
        it in text for it in ("**Check:** Risk of Cause 4", "**Loop 11:** Kernel 5 streams.")
    )
    assert "| ►hydro_module::kernel_45 |" in text


def test_threads_tables_come_on_top_of_the_screen():
    text = terminal(KERNELS, 100, View(per_thread=True))
    assert "Hottest row" in text
    assert tree(text) == tree(SCREEN)


def test_a_profile_from_before_combined_gains_names_the_largest():
    run = KERNELS.runs[0]
    run = replace(run, diagnosis=replace(run.diagnosis, combined_gain_pct=None))
    assert "the largest could save an estimated 9%" in terminal(replace(KERNELS, runs=(run,)), 100)
    assert "Gain" not in terminal(single_profile(nest_trace()))
