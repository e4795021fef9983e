"""`annotate`, on a saved profile whose programs and sources are gone."""

import csv
import json
import os
import shutil
import subprocess

import pytest

from profile_codelet.profiler.analysis.annotation import undo_skid
from profile_codelet.profiler.model.code import Function, Loop, SampledFunction
from tests.support.assembly import assemble
from tests.support.cli import run_cli
from tests.support.tools import FIXTURES, require


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Two copies of one program, so that each loop's id names two loops."""
    folder, build = tmp_path_factory.mktemp("annotate"), tmp_path_factory.mktemp("build")
    for name in ("skid.c", "rounds.h"):
        shutil.copy(FIXTURES / "findings" / name, build)
    subprocess.run([require("gcc"), "-g", "-O1", "skid.c", "-o", "first"], cwd=build, check=True)
    subprocess.run([require("gcc"), "-g3", "-O1", "skid.c", "-o", "second"], cwd=build, check=True)
    done = run_cli(
        *("record", "-o", folder / "run.profile", "--", "sh", "-c", "./first 0.3; ./second 0.1"),
        cwd=build,
        env={**os.environ, "XDG_CACHE_HOME": str(folder)},
    )
    assert done.returncode == 0, done.stderr
    shutil.rmtree(build)
    return folder / "run.profile"


def rows_of(tmp_path, *arguments):
    done = run_cli("annotate", *arguments, "-o", tmp_path / "out.json")
    assert done.returncode == 0, done.stderr
    return json.loads((tmp_path / "out.json").read_text())["rows"], done.stdout


def test_the_slow_instruction_and_its_line_get_the_time(saved, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(saved.parent))
    rows, text = rows_of(tmp_path, "-o", tmp_path / "out.csv", "-o", tmp_path / "out.md")
    assert [row["module"] for row in rows] == ["first", "second"]
    for key, word in (("instructions", "div"), ("lines", "/* slow */")):
        shares = {entry["text"]: entry["share_pct"] or 0 for entry in rows[0][key]}
        assert sum(share for entry, share in shares.items() if word in entry) > 50
        assert sum(entry["share_pct"] or 0 for entry in rows[0][key]) == pytest.approx(100)
    assert rows[0]["analysis"]["integer_divides"] == 1
    assert text.index("Verdict") < text.index("value /= by;") < text.index("1 divide")
    assert "value /= by;" in (tmp_path / "out.md").read_text()
    with (tmp_path / "out.csv").open(newline="") as file:
        assert {record["kind"] for record in csv.DictReader(file)} == {"line", "instruction"}


def test_an_id_names_a_loop_in_each_module(saved, tmp_path):
    (function,), _ = rows_of(tmp_path, saved, "--function", "churn", "--module", "second")
    assert (function["kind"], function["module"]) == ("function", "second")
    loop_id = rows_of(tmp_path, saved)[0][0]["loop"]
    rows, _ = rows_of(tmp_path, saved, "--loop", loop_id)
    assert [(row["module"], row["loop"]) for row in rows[:2]] == [
        ("first", loop_id),
        ("second", loop_id),
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--loop", "987654"], "the hottest are"), (["--function", "chrun"], "try churn")],
)
def test_mistakes_get_a_remedy(saved, arguments, words):
    done = run_cli("annotate", saved, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


@pytest.mark.parametrize(
    ("architecture", "text"),
    [
        ("x86_64", "nop; again: js odd; inc %rax; jmp join; odd: dec %rax; join: jne again; ret"),
        (
            "aarch64",
            "nop; again: b.mi odd; neg x0, x0; b join; odd: mvn x0, x0; join: b.ne again; ret",
        ),
    ],
)
def test_skid_follows_branches_and_stays_in_the_loop(architecture, text):
    listing = tuple(assemble(text, architecture))
    _, head, even, jump, odd, join, after = (entry.address for entry in listing)
    function = Function("f", "f", "f", ((0, after + 4),), (Loop(1, head, ((head, after),)),))
    sampled = SampledFunction(0, function, "Exe", architecture, listing)
    moved = undo_skid(sampled, {head: 5, jump: 3, odd: 1, join: 8, after: 2})
    assert moved == {join: 5, even: 3, head: 1, jump: 6, odd: 2, after: 2}
