"""A Python program in every report, and the options for one."""

import io
import json
import os
import random
import sys

import pytest
from pytest import approx

from profile_codelet import UserError, load, profile
from profile_codelet.drivers.formats import PROFILE_FORMATS
from profile_codelet.profiler.analysis.merge.ranks import merge_ranks
from profile_codelet.profiler.analysis.merge.repeats import join_repeats
from profile_codelet.profiler.analysis.python.steady import steady_state
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.analysis.window import cut_window
from profile_codelet.reports.terminal.console import open_console
from profile_codelet.reports.terminal.profile import print_profile
from profile_codelet.reports.view import View
from tests.support.browser import chromium
from tests.support.cli import record_json, run_cli
from tests.support.profile_mutations import search

HOSTILE = "<img src=x onerror=alert(1)>|\x1b[2J"
SCRIPT = f'''\
import time
import numpy as np


def ordered(values):
    return np.sort(values), """{HOSTILE}"""


values, end = np.random.default_rng(0).random(200_000), time.thread_time() + 0.4
while time.thread_time() < end:
    ordered(values)
while time.thread_time() < end + 0.15: sum(i * i for i in range(9999))
'''


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    # As an editor on Windows saves it.
    (folder / "my script.py").write_text(SCRIPT, encoding="utf-8-sig", newline="\r\n")
    command = ("record", "--calls", "-o", "run.profile", "--", sys.executable, "my script.py")
    assert run_cli(*command, cwd=folder, unprivileged=True).returncode == 0
    return folder / "run.profile"


@pytest.fixture(scope="module")
def result(saved):
    return load(saved)


def share_of(profile, number):
    return next(it.share_pct for it in profile.runs[0].python.lines if it.line == number)


def test_the_export_has_the_lines_with_their_rows(saved, result):
    export = result.to_dict()
    lines = export["runs"][0]["python_lines"]
    first = lines[0]
    assert (first["file"], first["line"]) == (str(saved.with_name("my script.py")), 6)
    assert first["function"] == "ordered"
    assert first["native_pct"] > 0.5 * first["share_pct"]
    assert [it["share_pct"] for it in lines] == sorted(
        (it["share_pct"] for it in lines), reverse=True
    )
    assert any("_multiarray_umath" in export["rows"][it["row"]]["module"] for it in first["rows"])
    packages = {it["name"]: it["share_pct"] for it in export["runs"][0]["python_packages"]}
    assert packages["NumPy"] > packages["interpreter"] > 0
    assert packages["imports"] > 0


@pytest.mark.parametrize("width", [50, 100, 200])
def test_the_lines_lead_the_first_screen(result, width):
    text = io.StringIO()
    print_profile(open_console(text, width), result.profile, View())
    lines = text.getvalue().splitlines()
    start = next(n for n, line in enumerate(lines) if line.startswith("Python lines"))
    assert ".py:6" in lines[start + 2]
    assert max(map(len, lines[start : lines.index("", start)])) <= width
    assert not any("Name" in line or "Hot loops" in line for line in lines[:start])
    assert len(lines) <= 60 or width < 100
    assert "\x1b" not in text.getvalue()


def test_markdown_leads_with_a_list_and_keeps_the_tree_as_its_first_table(result):
    text = result.to_markdown()
    assert text.index("- **my script.py:6 ordered:**") < text.index("| Name | Module |")
    assert text.index("| Name | Module |") == text.index("\n|") + 1
    assert "| my script.py:6 | ordered |" in text
    assert "### Packages" in text
    assert "<img" not in text


def test_the_page_leads_from_a_line_to_its_row(result, tmp_path):
    result.save(tmp_path / "page.html")
    with chromium() as browser:
        page, faults = browser.new_page(), []
        page.on("pageerror", faults.append)
        page.goto((tmp_path / "page.html").as_uri())
        assert "<img src=x" in page.inner_text("#python code >> nth=0")
        assert page.locator("#flame .python", has_text="ordered (my script.py:6)").count() == 1
        page.keyboard.press("Tab")
        link = page.locator("#python button").first
        link.click()
        chosen = result.profile.rows[int(link.get_attribute("data-row"))]
        assert chosen.name in page.inner_text("#tree [aria-selected=true]")
        assert faults == []


def test_speedscope_has_pythons_frames_with_their_places(result):
    data = json.loads(PROFILE_FORMATS[".speedscope.json"](result.profile, View()))
    frames, (run,) = data["shared"]["frames"], data["profiles"]
    lines = [[frames[at].get("line") for at in stack[:2]] for stack in run["samples"]]
    in_sort_s = sum(it for it, pair in zip(run["weights"], lines, strict=True) if pair == [11, 6])
    assert 100 * in_sort_s / run["endValue"] == approx(share_of(result.profile, 6))


def test_annotate_shows_the_file(saved, tmp_path):
    done = run_cli("annotate", saved, "--source", "my script.py", "-o", tmp_path / "a.json")
    assert "import time" in done.stdout
    (file,) = json.loads((tmp_path / "a.json").read_text())["python_files"]
    lines = {it["line"]: it for it in file["lines"]}
    assert lines[11]["inclusive_pct"] == approx(lines[11]["share_pct"] + lines[6]["share_pct"])
    assert f"{lines[6]['share_pct']:.1f}" in next(
        it for it in done.stdout.splitlines() if "sort(" in it
    )
    refused = run_cli("annotate", saved, "--source", "other.py")
    assert (refused.returncode, "try my script.py" in refused.stderr) == (2, True)


def test_the_result_has_plain_attributes_and_tables(result):
    frame = result.to_dataframe("python_lines")
    assert frame.line.tolist() == [it.line for it in result.python_lines]
    assert result.to_dataframe("packages").share_pct.sum() == approx(100)
    assert "advice" in result.to_dataframe("findings").columns
    with pytest.raises(UserError, match="python_lines"):
        result.to_dataframe("lines")


def test_the_steady_state_has_no_imports_and_still_adds_up(result, tmp_path):
    whole = result.profile.runs[0]
    steady = single_profile(steady_state(whole.trace))
    run = steady.runs[0]
    passing = ("imports", "start-up and exit")
    assert not [it for it in run.python.packages if it.name in passing]
    left_out_pct = sum(it.share_pct for it in whole.python.packages if it.name in passing)
    assert run.cpu_s == approx(whole.cpu_s * (1 - left_out_pct / 100), rel=0.03)
    assert share_of(steady, 6) * run.cpu_s == approx(
        share_of(result.profile, 6) * whole.cpu_s, rel=0.02
    )
    assert sum(it.runs[0].coverage_pct for it in steady.rows if it.depth == 0) == approx(100)
    assert run.trace.recording.wall_s < whole.trace.recording.wall_s
    assert steady_state(run.trace).subject.notes == run.trace.subject.notes
    (tmp_path / "s.profile").write_bytes(PROFILE_FORMATS[".profile"](steady, View()))
    assert load(tmp_path / "s.profile").python_lines[0].line == 6


def test_windows_repeats_and_merges_keep_the_lines(result):
    trace, share_pct = result.profile.runs[0].trace, share_of(result.profile, 6)
    assert share_of(single_profile(join_repeats([trace, trace])), 6) == approx(share_pct)
    assert share_of(single_profile(merge_ranks([trace, trace])), 6) == approx(share_pct)
    early = single_profile(cut_window(trace, 0, trace.recording.wall_s / 2))
    assert 12 not in {it.line for it in early.runs[0].python.lines}


def test_odd_values_in_pythons_fields_break_no_report(tmp_path):
    code = "import time, zlib\nwhile time.thread_time() < 0.1: zlib.crc32(bytes(1 << 22))"
    path, options = tmp_path / "short.profile", ("--calls", "--no-work", "--steady")
    run_cli("record", *options, "-o", path, "--", sys.executable, "-S", "-c", code)
    assert load(path).python_lines
    assert list(search(0, 8, path, [".python"])) == []


def test_a_block_has_its_lines():
    with profile(work=False) as run:
        line = sys._getframe().f_lineno + 1
        sorted(random.Random(0).choices(range(10**6), k=500_000))
    first = run.result.python_lines[0]
    assert (first.file, first.line) == (__file__, line)
    assert first.function == "test_a_block_has_its_lines"


def test_an_installed_program_names_the_option_that_gives_its_lines(tmp_path):
    site = tmp_path / "site-packages"
    site.mkdir()
    (site / "tool.py").write_text("import time\nwhile time.thread_time() < 0.3: sum(range(999))\n")
    command, env = (sys.executable, "-m", "tool"), {**os.environ, "PYTHONPATH": str(site)}
    run = record_json(tmp_path, *command, options=["--no-work"], env=env)["runs"][0]
    assert run["python_lines"] == []
    assert any("add --own tool" in it for it in run["warnings"])
    options = ["--no-work", "--own", "tool", "--steady"]
    run = record_json(tmp_path, *command, options=options, env=env)["runs"][0]
    assert run["python_lines"][0]["line"] == 2
    assert "imports" not in {it["name"] for it in run["python_packages"]}
