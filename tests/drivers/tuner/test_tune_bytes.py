"""Values, commands, paths and output that are not UTF-8."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest

from profile_codelet.profiler.tuning.saved import load_exploration
from tests.support.cli import run_cli
from tests.support.tools import FIXTURES

VALUES = [b"caf\xe9", b"caf\xe8", "café".encode(), rb"caf\udce9", b"\\\xff"]
SPELLED = [r"caf\udce9", r"caf\udce8", "café", r"caf\u005cudce9", r"\\udcff"]
LATIN = os.fsdecode(b"\xe9")
SCRIPT = f"./{LATIN}.sh"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / LATIN).mkdir()
    monkeypatch.chdir(tmp_path / LATIN)
    Path(SCRIPT).write_text('#!/bin/sh\nprintf "%s\\n" "$1" >> calls\nprintf "co\\373t=1"\n')
    os.chmod(SCRIPT, 0o755)


def tune(*args, status=0):
    done = run_cli("tune", *args)
    assert done.returncode == status, done.stderr
    return done


def search(*options, status=0):
    values = os.fsdecode(b"F=" + b",".join(VALUES))
    metric = ("--metric", os.fsdecode(b"cost=co\xfbt=(.+)"), "--minimize", "cost", "--repeat", "1")
    return tune("--param", values, *metric, *options, "--", SCRIPT, "{F}", status=status)


def test_every_format_keeps_the_values_apart_and_the_exports_give_them_back():
    exports = [f"{LATIN}.json", f"{LATIN}.csv", f"{LATIN}.ck.json"]
    shown = search(*(f"-o{name}" for name in (*exports, "o.md", "o.html"))).stdout
    assert Path("calls").read_bytes().splitlines() == VALUES
    markdown = Path("o.md").read_text().replace("\\\\", "\\")
    for text in (shown, markdown, Path("o.html").read_text()):
        assert all(value in text for value in SPELLED)
    points = json.loads(Path(exports[0]).read_text())["points"]
    rows = csv.DictReader(Path(exports[1]).read_text().splitlines())
    assert [point["choices"]["F"] for point in points] == [row["F"] for row in rows] == SPELLED
    for name in exports:
        points = load_exploration(Path(name), [], []).points
        assert [os.fsencode(point.choices["F"]) for point in points] == VALUES
    tune("--from", exports[0], "-o", "again.csv")
    assert [row["F"] for row in csv.DictReader(Path("again.csv").read_text().split())] == SPELLED


def test_resuming_repeats_no_value_and_notices_an_edit():
    journal = ("--journal", f"{LATIN}.log")
    search(*journal)
    assert "Resumed with 5 points" in search(*journal).stdout
    assert Path("calls").read_bytes().splitlines() == VALUES
    shutil.copy(FIXTURES / "tune/logged.sh", SCRIPT)
    assert r"\udce9.sh changed" in search(*journal, status=2).stderr


def test_a_failure_quotes_its_bytes_and_a_script_may_hold_them():
    script = "echo {F} >&2; test {F} = a"
    tune("--param", f"F=a,{LATIN}", "--repeat", "1", "-o", "o.json", "--", "sh", "-c", script)
    assert json.loads(Path("o.json").read_text())["points"][1]["detail"].endswith(r": \udce9")


def test_a_kernels_file_and_values():
    Path(f"{LATIN}.py").write_text(
        "import os\n"
        "def work(name): pass\n"
        "def work_setup(name='a'):\n"
        "    if name != 'a': raise ValueError(os.fsencode(name).hex() + name)\n"
        "    return name\n"
    )
    tune(f"{LATIN}.py:work", "--param", f"name=a,{LATIN}", "--repeat", "1", "-o", "o.json")
    works, fails = json.loads(Path("o.json").read_text())["points"]
    assert (works["status"], fails["choices"]) == ("ok", {"name": r"\udce9"})
    assert r"e9\udce9" in fails["detail"]


@pytest.mark.parametrize("option", ["--param", "--default", "--metric", "--minimize"])
def test_a_name_is_refused_with_a_message(option):
    done = tune("--param", "F=1,2", option, f"{LATIN}=1", "--", SCRIPT, "{F}", status=2)
    assert r"\udce9" in done.stderr
