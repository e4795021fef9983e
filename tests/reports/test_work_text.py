"""Work as people read it: in the terminal, in Markdown and from `annotate`."""

import csv
import io
import json
import re
from dataclasses import replace
from html import unescape

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from profile_codelet.drivers.formats import DOCUMENT_FORMATS
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.model.code import Instruction
from profile_codelet.profiler.model.work import Work
from profile_codelet.profiler.storage.profile_file import load_profile
from profile_codelet.reports.documents.annotate import annotation_document
from profile_codelet.reports.text import format_count, format_rate
from profile_codelet.reports.view import View
from tests.support.rendered import AWKWARD_NAMES, FULL, HEADER, export, terminal
from tests.support.tools import FIXTURES
from tests.support.traces import TraceBuilder, loop, row_named
from tests.support.work_profiles import (
    SEARCH,
    counted_work,
    solver_profile,
    solver_trace,
    with_figures,
)

SOLVER = solver_profile(event=None)


def work_table(profile, view=None):
    """Markdown's, by loop."""
    text = export(profile, ".md", view).split("### Work of the hot loops\n\n")[1].split("\n\n")[0]
    names, _, *rows = ([cell.strip() for cell in it.split("|")[1:-1]] for it in text.splitlines())
    return {re.search(r"Loop \d+", row[0])[0]: dict(zip(names, row, strict=True)) for row in rows}


def test_markdown_keeps_its_tree_and_has_the_work_beneath():
    assert next(it for it in export(SOLVER, ".md").splitlines() if it.startswith("|")) == HEADER
    table = work_table(SOLVER)
    assert list(table) == ["Loop 1", "Loop 3", "Loop 4", "Loop 0", "Loop 2"]
    assert list(table["Loop 1"].values())[1:] == [
        *("40.0", "1000", "375M", "±2%", "32.0", "0.75", "9.00", "0.08"),
        *("90% memory", "192 MiB", "memory", "200k", ""),
    ]


def test_unknown_figures_have_their_reason_and_partial_sums_their_mark():
    table = work_table(SOLVER)
    assert (table["Loop 2"]["GFLOP/s"], table["Loop 2"]["Why unknown"]) == ("?", SEARCH)
    assert (table["Loop 0"]["GFLOP/s"], table["Loop 0"]["Iterations"]) == ("≥0.60", "375k")
    assert table["Loop 0"]["Why unknown"] == f"Loop 2: {SEARCH}"
    text = terminal(SOLVER, 120)
    assert re.search(r"\n +2 k.c:16 solve .* \? +\[2\]\n", text)
    assert f"\n[2] {SEARCH}\n" in text


@pytest.mark.parametrize(
    ("uncounted_pct", "rate", "reason"),
    [(0.1, "3.00", ""), (4.0, "≥3.00", "4% of its time was not counted")],
)
def test_a_sum_is_partial_only_if_that_can_show(uncounted_pct, rate, reason):
    work = counted_work(2, 1.5e9, 4, 8, uncounted_pct=uncounted_pct)
    line = work_table(with_figures(SOLVER, {"Loop 3": {"work": work}}))["Loop 3"]
    assert (line["GFLOP/s"], line["Why unknown"]) == (rate, reason)


def test_a_narrow_terminal_drops_figures_unless_all_are_asked_for():
    figures = r" +40.0 +1000 +375M +±2% +32.0 +0.75 +9.00 +(0.08 +)?90% memory +192 MiB +memory"
    assert re.search(f"\n +1 k.c:12 solve{figures}", terminal(SOLVER, 120))
    assert re.search(r"\n +1 k.c:12 solve +40.0 +1000 +0.75 +9.00 +memory\n", terminal(SOLVER, 60))
    assert re.search(f"\nsolve, Loop 1 - k.c:12-13\n{figures}", terminal(SOLVER, 80, FULL))


@pytest.mark.parametrize("view", [View(), FULL])
@pytest.mark.parametrize("width", [60, 80, 100, 112, 120, 200])
def test_the_table_fits_the_terminal_and_names_each_loop(width, view):
    long_text = "計算::" + "very_long-name<" * 12
    text = terminal(solver_profile(long_text, unknown=long_text, event=long_text), width, view)
    assert max(map(cell_len, text.splitlines())) <= width
    table = text.split("Hot loops")[1].split("\nName")[0]
    assert re.findall(r"(\d) (?:- )?k.c:", table) == ["1", "3", "4", "0", "2"]


def many_loops(work):
    builder = TraceBuilder(wall_s=30).function("f", *(loop(i, 2 + i) for i in range(30)))
    for index in range(30):
        builder.spend(1 - index / 100, ("f", index))
    profile = single_profile(builder.build())
    return with_figures(profile, {f"Loop {i}": {"work": work} for i in range(30)})


def test_only_the_hottest_loops_are_listed_unless_all_are_asked_for():
    profile = many_loops(counted_work(1, 1e9, 2, 8))
    assert terminal(profile, 120).count("±2%") == 8
    assert "more of the hot loops (22 rows)" in terminal(profile, 120)
    assert terminal(profile, 120, View(0)).count("±2%") == len(work_table(profile, View(0))) == 30
    assert len(work_table(profile)) == 20


def test_a_run_in_which_nothing_was_counted_gets_one_sentence():
    profile = many_loops(Work(unknown="too few samples"))
    for text in (terminal(profile), export(profile, ".md")):
        assert text.count("too few samples") == 1
        assert not re.search("Work of the hot loops|Hot loops", text)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("stored/*.profile")), ids=lambda it: it.stem)
def test_a_profile_without_work_says_nothing_of_it(path):
    profile = load_profile(path)
    text = terminal(profile, 120) + export(profile, ".md")
    assert not re.search("hot loops|Trips|[Pp]age faults|preempted|work unknown", text)


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_names_reasons_and_events_stay_text(name):
    profile = solver_profile(name, unknown=name, event=name)
    page = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(export(profile, ".md"))
    )
    table = page.split("Work of the hot loops")[1]
    assert not re.search("<(img|a|em|strong|code|s)[ >]", table)
    assert f"<th>{name}</th>" in unescape(table)
    assert f"<td>{name}</td>" in unescape(table)
    assert f"[2] {name}" in terminal(profile, 200)
    assert f"Event {name}: about 4.00M" in terminal(profile, 200)


def test_control_characters_are_spelled_out():
    name = "a\x1b[2Jb\nc\u202e"
    profile = solver_profile(name, unknown=name, event=name)
    for text in (terminal(profile, 80), terminal(profile, 200), export(profile, ".md")):
        assert not set(text) & set("\x1b\u202e")


def test_the_kernels_time_is_set_beside_the_page_faults_and_where_they_fall():
    assert (
        "[kernel] took 2 s, or 2.5 µs for each of about 800k page faults: "
        "75% in clear, Loop 4 - k.c:40-41; 25% in solve, Loop 1 - k.c:12-13."
    ) in terminal(SOLVER, 200)


@pytest.mark.parametrize(("count", "text"), [(40.0, "about 40"), (0.0, "none sampled")])
def test_a_few_faults_are_not_blamed_for_the_kernels_time(count, text):
    profile = with_figures(single_profile(solver_trace()), {"solve": {"page_faults": count}})
    assert f"mostly not for page faults ({text})." in terminal(profile, 200)


def test_faults_that_cost_nothing_are_not_remarked_on():
    profile = with_figures(SOLVER, {"[kernel]": {"coverage_pct": 1.0}})
    assert "[kernel] took" not in terminal(profile, 200)


def test_events_are_shown_without_work():
    figures = {name: {"events": {"branch-misses": 7e6}} for name in ("solve", "Loop 3")}
    profile = with_figures(single_profile(solver_trace()), figures)
    assert list(work_table(profile)["Loop 3"].items())[-1] == ("branch-misses", "7.00M")
    assert re.search(r"branch-\n.* misses\n.*\n +3 k.c:30 solve .* 7.00M\n", terminal(profile))


def annotation(name, extension):
    """With one instruction in each function, so that CSV has a record."""
    (run,) = SOLVER.runs
    listing = (Instruction(0x1000, b"\x90", "nop", None, None),)
    functions = tuple(replace(it, listing=listing) for it in run.trace.code.functions)
    run = replace(run, trace=replace(run.trace, code=replace(run.trace.code, functions=functions)))
    row = row_named(SOLVER, name)
    document = annotation_document(SOLVER, run, [(row, row.runs[0])])
    return DOCUMENT_FORMATS[extension](document).decode()


@pytest.mark.parametrize("extension", [".md", ".html"])
def test_annotate_has_work_strides_and_the_bound_with_its_reason(extension):
    triad, scalar = (unescape(annotation(name, extension)) for name in ("Loop 1", "Loop 3"))
    assert "3.00G FLOPs ± 2.0% (double precision, 256-bit vectors)" in triad
    assert re.search("2 arrays.*loaded in order, with a stride of 32 bytes", triad)
    assert "memory. It streams 192 MiB" in triad
    assert "a stride of -4,096 bytes; uses 6% of each cache line" in scalar
    assert "25.0% of the scalar peak" in scalar
    assert "at least 1.29 GFLOP/s" in annotation("solve", extension)


def test_annotate_exports_work():
    (row,) = json.loads(annotation("Loop 3", ".json"))["rows"]
    assert (row["work"]["trips"], row["bound"]) == (27, "dependency")
    assert [it["stride_bytes"] for it in row["work"]["arrays"]] == [-4096, None]
    (record,) = csv.DictReader(io.StringIO(annotation("solve", ".csv")))
    assert (record["text"], float(record["work.flops"])) == ("nop", 9e9)


def test_numbers_are_short_and_a_small_one_is_not_zero():
    counts = [0, 3.46, 27.04, 99.96, 9999.4, 27030, 999_600, 1.2e9, 1e29]
    texts = ["0", "3.46", "27", "100", "9999", "27.0k", "1.00M", "1.20G", "1.00e+29"]
    assert list(map(format_count, counts)) == texts
    rates = [0, 1e-5, 0.004, 0.083, 9.996, 115.2, 4e4]
    assert list(map(format_rate, rates)) == ["0", "<.001", "0.004", "0.08", "10.0", "115", "40.0k"]
