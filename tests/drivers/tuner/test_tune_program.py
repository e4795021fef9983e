import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.cli import COMMAND, run_cli
from tests.support.tools import FIXTURES, require

LOGGED = [
    "--param",
    "X=3,2,1",
    "--metric",
    "cost",
    "--minimize",
    "cost",
    "--",
    "./logged.sh",
    "{X}",
]
ALL_RUNS = 3 * 3 + 2 * 12


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FIXTURES / "tune/logged.sh", tmp_path)


def tune(*args, **options):
    done = run_cli("tune", "-o", "out.json", *args, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(Path("out.json").read_text())


def calls():
    return Path("calls").read_text().splitlines()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def stop_at_run(number, signal_number):
    Path("stall").write_text(str(number))
    with subprocess.Popen([*COMMAND, "tune", *LOGGED], stdout=subprocess.PIPE, text=True) as tuner:
        try:
            wait_for(Path("stalled").exists)
        finally:
            tuner.send_signal(signal_number)
        output = tuner.communicate()[0]
    program = Path("/proc", Path("stalled").read_text().strip())
    wait_for(lambda: not program.exists())
    return tuner.returncode, output


def test_every_kind_of_failure_is_recorded_and_the_best_is_left_built():
    build = f"{require('gcc')} {{OPT}} -DTILE={{TILE}} '{FIXTURES}/tune/troubled.c' -o k"
    result = tune(
        *("--param", "TILE=8,1..4,16,32", "--param", "OPT=-O1", "--build", build),
        *("--metric", "cost", "--minimize", "cost", "--timeout", "1.5", "--confirm", "8"),
        *("--", "./k"),
    )
    points = {point["choices"]["TILE"]: point for point in result["points"]}
    assert [(points[tile]["status"], points[tile]["detail"][-8:]) for tile in (1, 2, 3, 4)] == [
        ("build_failed", "oo small"),
        ("crashed", " SIGSEGV"),
        ("timeout", "of 1.5 s"),
        ("failed", "bad tile"),
    ]
    assert points[8]["default"]
    assert points[8]["samples"]["cost"] == [69, 69, 69]
    assert [tile for tile in points if points[tile]["pareto"]] == [16]
    assert result["confirmation"]["change"] == pytest.approx(100 * (5 / 69 - 1))
    assert subprocess.run("./k", capture_output=True, text=True).stdout.endswith("cost: 5\n")


def test_values_reach_the_program_as_typed():
    values = ["a b", "$(touch made)", "x;touch made", "*", "'q'", "007"]
    listing = f"X={','.join(values)}"
    result = tune("--param", listing, "--repeat", "1", "--", "./logged.sh", "{X}")
    assert calls()[:6] == [point["choices"]["X"] for point in result["points"]] == values
    assert not Path("made").exists()


def test_numbers_from_the_output():
    result = tune(
        *("--param", r"X=1.5e3,7,nan,1\,234,none", "--metric", "cost"),
        *("--metric", r"again=^cost=(\S+)$", "--maximize", "COST", "--", "./logged.sh", "{X}"),
    )
    assert [point["metrics"].get("again") for point in result["points"]] == [1500, 7, *[None] * 3]
    assert [point["status"] for point in result["points"]] == ["ok"] * 2 + ["no_metric"] * 3
    assert (result["best"], result["confirmation"]) == ({"X": "1.5e3"}, None)


@pytest.mark.parametrize("stalled_run", [5, 20], ids=["searching", "confirming"])
def test_a_killed_search_repeats_only_the_run_it_was_in(stalled_run):
    stop_at_run(stalled_run, signal.SIGKILL)
    result = tune(*LOGGED)
    assert len(calls()) == ALL_RUNS + 1
    assert result["best"] == {"X": 1}
    assert [len(point["samples"]["cost"]) for point in result["points"]] == [3, 3, 3]


def test_ctrl_c_shows_what_is_known_and_an_edit_voids_it():
    status, output = stop_at_run(5, signal.SIGINT)
    assert status == 130
    assert "Explored (1 point)" in output
    assert "Best" not in output
    with open("logged.sh", "a") as script:
        script.write("# edited\n")
    assert "logged.sh changed" in tune(*LOGGED)["notes"][-1]
    assert len(calls()) == 5 + ALL_RUNS


def test_a_finished_search_is_measured_anew_unless_resumed():
    tune("--trials", "2", *LOGGED)
    Path("calls").unlink()
    assert len(tune("--resume", *LOGGED)["points"]) == 3
    assert "2" not in calls()
    Path("calls").unlink()
    tune(*LOGGED)
    assert len(calls()) == ALL_RUNS


def test_a_cache_that_cannot_be_written_costs_only_the_journal():
    result = tune(*LOGGED, env={**os.environ, "XDG_CACHE_HOME": "/dev/null/cache"})
    assert result["best"] == {"X": 1}
    assert "cannot write" in result["facts"]["Journal"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("", "nothing to tune"),
        ("--param X=1,2 -- ./logged.sh", "no command uses --param X"),
        ("--param X=1,2 -- logged.sh {X}", "write ./logged.sh"),
        ("--param X=1,2 --minimize speed -- echo {X}", "name one of seconds, cpu_seconds"),
        ("--param X=1,2 --metric a=( -- echo {X}", "give a regular expression"),
        ("--param X=1,2 --threads 2 -- echo {X}", "--threads does not apply to a program"),
        ("--param X=1,2 --fresh --journal logged.sh -- echo {X}", "is not a journal"),
        ("--param X=1,2 -- false {X}", "every point failed; the first: exit status 1"),
    ],
)
def test_mistakes(args, message):
    done = run_cli("tune", *args.split())
    assert done.returncode == 2
    assert message in done.stderr
