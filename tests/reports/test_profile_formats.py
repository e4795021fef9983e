import csv
import io
import json
import re
from html import unescape

import pytest
from markdown_it import MarkdownIt
from pytest import approx
from rich.cells import cell_len

from profile_codelet.profiler.analysis.compare.changes import compare
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.reports.view import Outline, View
from tests.support.rendered import AWKWARD_NAMES, HEADER, export, terminal
from tests.support.tools import shared_data
from tests.support.traces import TraceBuilder, loop, nest_trace

NEST = single_profile(nest_trace())


def table_lines(markdown):
    return [line for line in markdown.splitlines() if line.startswith("|")]


def test_markdown_has_nine_cells_in_every_row():
    assert table_lines(export(NEST, ".md")) == [
        HEADER,
        "|---" * 9 + "|",
        "| ►solve | app | 90.00 | 0.90 | 0.90 | 1 | 0.00 | Exe (%): 100.00 | GNU C17 -O2 |",
        "| &nbsp;&nbsp;►Loop 0 - k.c:10-20 - app [...] | app | "
        "20.00 | 0.20 | 0.20 | 1 | 0.00 |  |  |",
        "| &nbsp;&nbsp;&nbsp;&nbsp;○Loop 1 - k.c:12-14 - app | app | "
        "60.00 | 0.60 | 0.60 | 1 | 0.00 |  |  |",
        "| ○main | app | 10.00 | 0.10 | 0.10 | 1 | 0.00 | Exe (%): 100.00 | GNU C17 -O2 |",
    ]


def test_the_header_is_maqaos():
    assert (
        table_lines(export(NEST, ".md"))[0]
        == shared_data("loop-table.md").read_text().split("\n")[0]
    )


def test_hidden_rows_are_counted_but_json_and_csv_keep_them():
    view = View(min_coverage_pct=15)
    assert "Hidden: 2 rows under 15%, with 10.20% of the time" in export(NEST, ".md", view)
    assert "Hidden" not in terminal(NEST, view=View(min_coverage_pct=0))
    assert len(json.loads(export(NEST, ".json", view))["rows"]) == 5
    assert len(export(NEST, ".csv", view).splitlines()) == 6


def test_json_has_the_contracts_fields():
    data = json.loads(export(NEST, ".json"))
    run, row = data["runs"][0], data["rows"][2]
    assert data["schema"] == 1
    assert run.items() >= {"name": "run_0", "samples": 1000, "lost": 0, "gflops": None}.items()
    identity = {"id": 2, "parent": 1, "kind": "loop", "name": "Loop 1", "function": "solve"}
    place = {"module": "app", "file": "/src/k.c", "line": 12, "line_first": 12, "line_last": 14}
    assert row.items() >= {**identity, **place, "depth": 2, "compilation_options": None}.items()
    numbers = {"samples": 600, "coverage_pct": 60, "max_time_s": 0.6, "elapsed_pct": 60}
    assert {name: row["runs"][0][name] for name in numbers} == approx(numbers)
    assert (row["runs"][0]["thread_s"], row["runs"][0]["categories"]) == ({"100": 0.6}, None)


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_names_stay_text(name):
    profile = single_profile(nest_trace(name))
    page = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(export(profile, ".md"))
    )
    cells = re.findall(r"<td>(.*?)</td>", page)
    assert "<" not in cells[0]
    assert (unescape(cells[0]), cells[1]) == ("►" + name, "app")
    assert name in terminal(profile, 200)
    cell = next(csv.DictReader(io.StringIO(export(profile, ".csv"))))["name"]
    assert cell == ("'" + name if name.startswith("=") else name)


@pytest.mark.parametrize("extension", [".md", ".csv", ".folded", None])
def test_control_characters_are_spelled_out(extension):
    profile = single_profile(nest_trace("a\x1b[2Jb\nc\u202e", module="m\x07"))
    text = export(profile, extension) if extension else terminal(profile, 200)
    assert "x1b" in text
    assert not set(text) & set("\x1b\x07\u202e")


def threaded_calls_profile(name="solve"):
    builder = TraceBuilder(wall_s=2, slices=2).thread(100).thread(101)
    builder.function("setup", loop(0, 3)).function(name, loop(1, 9)).function("main")
    builder.function("exp", category="Math", module="libm.so.6")
    builder.spend(1.2, "main", ("setup", 0))
    for thread in (0, 1):
        builder.spend(0.7, "main", (name, 1), thread=thread, at=1, elapsed_s=0.35)
        builder.spend(0.1, "main", (name, 1), "exp", thread=thread, at=1, elapsed_s=0.05)
    return single_profile(builder.build())


@pytest.mark.parametrize("width", [60, 80, 120, 200])
def test_the_tree_fits_the_terminal(width):
    long_name = "計算::" + "very_long_name<" * 12
    profiles = [threaded_calls_profile(long_name), compare([nest_trace(long_name)] * 2)]
    for profile in profiles:
        text = terminal(profile, width, View(per_thread=True))
        assert max(map(cell_len, text.splitlines())) <= width


def test_a_wide_terminal_shows_all_nine_columns_and_a_narrow_one_the_lines():
    assert re.search(
        r"► solve +app +█+▎ +90.00 +90.00 .* 0.90 +0.90 +1 +0.00 +Exe +GNU C17 -O2",
        terminal(NEST, 200),
    )
    assert re.search(r"\n  └─○ Loop 1 - k.c:12-14 .* 60.00 +60.00", terminal(NEST, 80))


def test_the_hot_path_is_coloured_and_follows_elapsed_time_with_threads():
    assert "\x1b[1;31m○ Loop 1" in terminal(NEST, colour=True)
    assert "\x1b[1;31m○ main" not in terminal(NEST, colour=True)
    profile = threaded_calls_profile()
    assert profile.rows[0].name == "solve"
    assert {profile.rows[row].name for row in Outline(profile, View()).hot_path} == {
        "setup",
        "Loop 0",
    }


def test_a_callee_stands_beneath_its_loop_and_lists_its_callers():
    text = terminal(threaded_calls_profile(), 160)
    assert re.search(r"Loop 1 - k.c:9-9.*\n  └─→ exp .* 7.14 ", text)
    assert re.search(r"exp +solve, Loop 1 - k.c:9-9 +7.14", text)


def test_the_timeline_shows_the_phases():
    text = terminal(threaded_calls_profile(), 120)
    assert re.search(r"solve, Loop 1 .* │ █│\nsetup, Loop 0 .* │▇ │", text)


def test_calls_are_suggested_only_where_libraries_are_hot():
    builder = TraceBuilder().function("f").function("exp", category="Math", module="libm.so.6")
    profile = single_profile(builder.spend(0.4, "f").spend(0.6, "exp").build())
    assert "Libraries hold 60% of the time: --calls" in terminal(profile, 200)
    assert "--calls" not in terminal(NEST, 200)


def test_folded_and_speedscope_stacks_have_loops_as_frames():
    profile = threaded_calls_profile()
    assert "main;solve;Loop 1 - k.c:9-9;exp 200000" in export(profile, ".folded").splitlines()
    data = json.loads(export(profile, ".speedscope.json"))
    names = [frame["name"] for frame in data["shared"]["frames"]]
    (run,) = data["profiles"]
    stacks = [";".join(names[frame] for frame in stack) for stack in run["samples"]]
    assert dict(zip(stacks, run["weights"], strict=True)) == approx(
        {
            "main;setup;Loop 0 - k.c:3-3": 1.2,
            "main;solve;Loop 1 - k.c:9-9": 1.4,
            "main;solve;Loop 1 - k.c:9-9;exp": 0.2,
        }
    )


def test_a_comparison_has_columns_per_run_and_nulls_for_what_a_run_lacks():
    profile = compare([nest_trace("old"), nest_trace("new")])
    assert "| Categories run_0 | Coverage run_1 (%) |" in table_lines(export(profile, ".md"))[0]
    assert "coverage_pct_run_1" in export(profile, ".csv").splitlines()[0]
    gone = json.loads(export(profile, ".json"))["rows"][0]["runs"][1]
    assert (gone["coverage_pct"], gone["change"]["verdict"]) == (None, "vanished")


def mixed_profile():
    builder = TraceBuilder().thread(100).function("solve", loop(0, 10))
    builder.function("sub_1f5e0", loop(7, None), category="OMP", module="libgomp.so.1")
    return single_profile(builder.spend(0.6, ("solve", 0)).spend(0.4, ("sub_1f5e0", 7)).build())


def test_a_terminal_too_narrow_for_the_column_still_names_the_modules():
    assert "► sub_1f5e0 (libgomp.so.1)" in terminal(mixed_profile(), width=60)
    assert "► solve (app)" in terminal(mixed_profile(), width=60)
    assert "► solve (app)" not in terminal(mixed_profile(), width=200)
    assert "(app)" not in terminal(NEST, width=60)


def test_only_the_terminal_folds_a_runtimes_loops():
    folded = terminal(mixed_profile())
    assert "○ Loop 0" in folded
    assert "○ Loop 7" not in folded
    assert "folded" in folded
    assert "○ Loop 7" in terminal(mixed_profile(), view=View(min_coverage_pct=0))
    assert "○Loop 7" in export(mixed_profile(), ".md")
