"""Verdicts, findings, remarks and loops' places, in `annotate` and in every format."""

import csv
import io
import json
import re
from dataclasses import replace
from html import unescape

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from profile_codelet.drivers.api.result import Result
from profile_codelet.drivers.formats import DOCUMENT_FORMATS
from profile_codelet.profiler.storage.profile_file import load_profile
from profile_codelet.reports.documents.annotate import annotation_document
from profile_codelet.reports.sections.annotation import Annotator
from profile_codelet.reports.view import View
from tests.support.judged_profiles import split_loop_profile
from tests.support.rendered import AWKWARD_NAMES, FULL, export, terminal
from tests.support.tools import FIXTURES
from tests.support.traces import row_named

SPLIT = split_loop_profile()


def annotation(name, extension=".md", profile=SPLIT):
    row = row_named(profile, name)
    document = annotation_document(profile, profile.runs[0], [(row, row.runs[0])])
    return DOCUMENT_FORMATS[extension](document).decode()


def test_the_tree_keeps_the_parts_of_a_statement_together_and_marks_them():
    assert re.findall(r"○ (Loop .*?) +[█▏▎▍▌▋▊▉]", terminal(SPLIT, 120)) == [
        "Loop 1 - k.c:5-6 (vector body) in axpy",
        "Loop 3 - k.c:5-6 (remainder of 1) in axpy",
        "Loop 2 - k.c:20-25 (irreducible)",
    ]


def test_the_flat_table_and_the_finding_name_the_inlined_function():
    text = " ".join(terminal(SPLIT, 100).split())
    assert "1 k.c:5 axpy 60.0 #1 axpy 2 k.c:20 solve (irreducible) 30.0 could not tell" in text
    assert (
        "Where Loop 1 - k.c:5 in axpy, inlined into solve; Loop 3 - k.c:5; "
        "Loop 2 - k.c:20; and 1 more loop "
    ) in text


def test_markdowns_name_cell_is_as_released_and_the_notes_stand_beneath():
    text = export(SPLIT, ".md")
    assert "○Loop 3 - k.c:5-6 - app | app |" in text
    assert "| Loop 3 - k.c:5-6 | solve | axpy | remainder of Loop 1 |" in text
    assert "| Loop 2 - k.c:20-25 | solve |  | irreducible |" in text


def test_json_has_verdicts_remarks_parts_and_the_places_of_a_finding():
    data = json.loads(export(SPLIT, ".json"))
    function, outer, body, tangle, remainder = data["rows"]
    assert [it["irreducible"] for it in data["rows"]] == [None, False, False, True, False]
    assert (remainder["part"], remainder["part_of"], tangle["part"]) == ("remainder", 1, None)
    verdict = {"kind": "finding", "label": "axpy", "text": "It could be wider: axpy", "finding": 0}
    assert (body["runs"][0]["verdict"], outer["runs"][0]["verdict"]) == (verdict, None)
    assert [it["cause"] for it in tangle["runs"][0]["remarks"]] == ["control_flow"]
    assert (outer["runs"][0]["remarks"], function["runs"][0]["remarks"]) == ([], None)
    (run,) = data["runs"]
    (finding,) = run["findings"]
    assert finding["check"].startswith("Risk")
    assert [(it["function"], it["loop"], it["line"]) for it in finding["loops"]] == [
        *(("solve", 1, 5), ("solve", 3, 5), ("solve", 2, 20), ("solve", 0, 10))
    ]
    assert (run["combined_gain_pct"], run["verdicts"][1]["function"]) == (10, "solve")
    assert run["summary"]["elapsed"]["user_loops_pct"] == pytest.approx(100)


def test_csv_and_the_dataframe_have_the_verdict():
    record = list(csv.DictReader(io.StringIO(export(SPLIT, ".csv"))))[3]
    assert (record["verdict.kind"], record["irreducible"]) == ("unknown", "True")
    frame = Result(SPLIT).to_dataframe()
    assert frame["verdict.label"].dropna().to_dict() == {2: "axpy", 3: "could not tell"}


def test_annotate_gives_the_verdict_and_the_source_before_the_instructions():
    text = annotation("Loop 1")
    parts = [
        "in solve (vector body, inlined from axpy)",
        "**Verdict:** It could be wider",
        "**Check:** Risk",
        "y[i] += a * x[i];",
        "**Compiler:** vectorised: “loop vectorized in axpy”",
        "vfmadd231pd",
    ]
    assert [text.index(it) for it in parts] == sorted(text.index(it) for it in parts)


def test_annotate_shows_a_shared_finding_at_each_of_its_loops_and_only_their_remarks():
    text = annotation("Loop 2")
    assert "**Finding 1:**" in text
    assert "not vectorised: “control flow in loop” (k.c:22)" in text
    assert "loop vectorized" not in text
    assert "**Finding 1:**" not in annotation("solve")
    (row,) = json.loads(annotation("Loop 2", ".json"))["rows"]
    assert (row["irreducible"], row["verdict"]["kind"]) == (True, "unknown")
    assert (len(row["findings"]), row["remarks"][0]["line"]) == (1, 22)


def test_annotate_leads_from_an_outer_loop_to_those_inside_and_says_why_it_has_no_analysis():
    text = annotation("Loop 0")
    assert "**Loop 2:** k.c:20-25, 30.0%: could not tell" in text
    assert re.search("all its time is in the loops inside it.*annotate --loop 1", text)


def test_only_instructions_that_are_listed_as_cold_are_marked_so():
    profile = load_profile(FIXTURES / "stored/version-1.profile")
    run = profile.runs[0]
    analysis = run.diagnosis.loops[0]
    first, second, *_ = analysis.cost.path
    key = (analysis.function, analysis.loop)
    figures = next(it for row in profile.rows if key in (it := row.runs[0]).code)

    def marked(cold, **options):
        # All but one are off the path, as on the other side of a branch that is often taken.
        cost = replace(analysis.cost, path=analysis.cost.path[-1:])
        diagnosis = replace(run.diagnosis, loops=(replace(analysis, cost=cost, cold=cold),))
        annotator = Annotator(replace(run, diagnosis=diagnosis), **options)
        return {it.address for it in annotator.annotate(figures).instructions if "cold" in it.marks}

    assert marked(None) == marked(None, for_export=True) == set()
    assert marked((first, second)) == {first, second}


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_verdicts_remarks_and_inlined_names_stay_text(name):
    profile = split_loop_profile(name)
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for text in (export(profile, ".md"), annotation("Loop 1", profile=profile)):
        page = markdown.render(text)
        assert not re.search("<(img|a|em|s)[ >]", page)
        assert f"inlined from {name})" in unescape(page)
    assert f"It has two entries: {name}" in terminal(profile, 200)
    record = list(csv.DictReader(io.StringIO(export(profile, ".csv"))))[2]
    assert record["verdict.label"] == "'" * name.startswith("=") + name


@pytest.mark.parametrize("view", [View(), FULL])
@pytest.mark.parametrize("width", [40, 60, 100, 200])
def test_they_neither_steer_nor_overflow_the_terminal(width, view):
    text = terminal(split_loop_profile("a\x1b[2Jb\nc\u202e計算" * 9), width, view)
    assert not set(text) & set("\x1b\u202e")
    assert width < 60 or max(map(cell_len, text.splitlines())) <= width
