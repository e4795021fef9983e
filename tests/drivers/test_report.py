"""`report` on recordings of real programs."""

import os
import shutil
import subprocess

import pytest
from pytest import approx

from profile_codelet.profiler.storage.profile_file import load_profile
from tests.support.cli import COMMAND, record_json, run_cli
from tests.support.exports import function_shares, marked_loop, report_json
from tests.support.mpi import MPICH
from tests.support.programs import build
from tests.support.tools import FIXTURES

STEPS, RANKS = "report/steps.c", "report/unequal_ranks.c"
BEFORE, AFTER = "report/before.c", "report/after.c"


def recorded(path, *command, options=()):
    done = run_cli("record", *options, "-o", path, "--", *command)
    assert done.returncode == 0, done.stderr
    return path


@pytest.fixture(scope="module")
def phases(tmp_path_factory):
    """A profile whose binary and source are gone."""
    folder = tmp_path_factory.mktemp("gone")
    for name in ("two_phases.c", "timing.h"):
        shutil.copy(FIXTURES / "report" / name, folder)
    program = build(folder / "two_phases.c", "-O2", "-g", "-lm", output=folder / "app")
    saved = recorded(tmp_path_factory.mktemp("saved") / "phases.profile", program)
    shutil.rmtree(folder)
    return saved


def test_a_saved_profile_is_complete_in_itself(phases, tmp_path):
    names = [f"out{extension}" for extension in (".md", ".csv", ".html", ".profile", ".folded")]
    done = run_cli("report", phases, *(word for name in names for word in ("-o", tmp_path / name)))
    assert done.returncode == 0, done.stderr
    assert "two_phases.c:12-13" in done.stdout
    assert all("start_up" in (tmp_path / name).read_text() for name in names if "prof" not in name)
    assert load_profile(tmp_path / "out.profile") == load_profile(phases)


def test_between_cuts_out_a_phase(phases, tmp_path):
    early = function_shares(report_json(tmp_path, phases, "--between", "0.05,0.35"))
    late = report_json(tmp_path, phases, "--between", "0.7,")
    assert early["start_up"] > 90
    assert "steady_state" not in early
    assert "start_up" not in function_shares(late)
    assert late["runs"][0]["start_s"] == approx(0.7, abs=late["runs"][0]["slice_s"])


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["missing.profile"], "No such file"),
        ([__file__], "not a saved profile"),
        (["{saved}", "--between", "50,60"], "outside the recording"),
        (["{saved}", "--between", "2,1"], "ends before it starts"),
        (["{saved}", "--fail-on-regression", "5"], "name two files"),
    ],
)
def test_mistakes_are_named(phases, args, cause):
    done = run_cli("report", *(word.format(saved=phases) for word in args))
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.parametrize("policy", ["passive", "active"])
def test_a_serial_loop_keeps_its_elapsed_time_whether_workers_sleep_or_spin(tmp_path, policy):
    program = build(STEPS, "-O2", "-g", "-fopenmp")
    environment = {**os.environ, "OMP_WAIT_POLICY": policy}
    export = record_json(tmp_path, program, 8, 10_000_000, env=environment)
    serial_s, light_s, heavy_s, _, _ = map(float, export["process"].stdout.split())
    run = export["runs"][0]
    serial, parallel = (marked_loop(export, STEPS, it)["runs"][0] for it in ("serial", "parallel"))
    # While the serial loop is on a CPU nothing else works, however busy the machine is.
    assert serial["elapsed_pct"] == approx(100 * serial_s / run["wall_s"], abs=2)
    assert run["serial_pct"] >= serial["elapsed_pct"]
    assert serial["imbalance"] is None
    assert parallel["imbalance"] == approx(2 * heavy_s / (light_s + heavy_s), abs=0.1)


def test_two_ranks_of_unequal_work(tmp_path):
    program = build(RANKS, "-O2", "-g", compiler=MPICH.compiler())
    record = [
        *COMMAND,
        "record",
        "-o",
        tmp_path / "r{rank}.profile",
        "--",
        program,
        "4",
        "25000000",
    ]
    done = subprocess.run([*MPICH.launcher(2), *record], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    light_s, heavy_s = (float(line.split()[1]) for line in sorted(done.stdout.splitlines()))
    export = report_json(tmp_path, "--merge", "--per-thread", *sorted(tmp_path.glob("r?.profile")))
    work, wall_s = marked_loop(export, RANKS, "work")["runs"][0], export["runs"][0]["wall_s"]
    assert (work["threads"], export["runs"][0]["ranks"]) == (2, 2)
    assert work["max_time_s"] == approx(heavy_s, rel=0.05)
    assert work["imbalance"] == approx(2 * heavy_s / (light_s + heavy_s), abs=0.1)
    # On a busy machine the ranks may take turns instead of overlapping.
    assert (
        heavy_s - 0.02 * wall_s <= work["elapsed_pct"] / 100 * wall_s <= (heavy_s + light_s) * 1.02
    )
    assert "Ranks\n" in export["process"].stdout


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    program = build(BEFORE, "-O1", "-g")
    return recorded(tmp_path_factory.mktemp("baseline") / "before.profile", program, "250000")


@pytest.mark.parametrize(("compiler", "level"), [("gcc", "-O3"), ("clang", "-O2")])
@pytest.mark.perf_events
def test_loops_match_across_edits_compilers_and_levels(baseline, tmp_path, compiler, level):
    program = build(AFTER, level, "-g", compiler=compiler)
    after = recorded(tmp_path / "after.profile", program, "250000")
    export = report_json(
        tmp_path, baseline, after, "--fail-on-regression", 50, "-o", tmp_path / "pr.md"
    )
    scale, total = (marked_loop(export, BEFORE, mark)["runs"][1] for mark in ("scale", "sum"))
    assert (scale["change"]["verdict"], total["change"]["verdict"]) == ("faster", "slower")
    assert marked_loop(export, AFTER, "new")["runs"][1]["change"]["verdict"] == "appeared"
    assert export["process"].returncode == 1
    assert "Regression in run_1: the whole run" in export["process"].stderr
    assert "run_1 is slower than run_0" in (tmp_path / "pr.md").read_text()
    assert run_cli("report", after, baseline, "--fail-on-regression", 5000).returncode == 0
