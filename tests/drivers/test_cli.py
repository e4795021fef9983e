import json
import os
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from profile_codelet.drivers import cli
from profile_codelet.profiler.machine.quick.store import save_quick_probe
from tests.support.bounds import CEILINGS
from tests.support.cli import COMMAND, run_cli
from tests.support.lockdown import WITHOUT_PERF
from tests.support.tools import require

NAMES = ["cache_block_conv_bp", *cli.COMMANDS]


@pytest.mark.parametrize("name", NAMES)
def test_each_help_has_examples_that_parse(name, capsys, monkeypatch):
    with pytest.raises(SystemExit, match="0"):
        cli.main([name, "--help"])
    examples = capsys.readouterr().out.split("examples:\n")[1].replace("\\\n", " ").splitlines()
    commands = [shlex.split(line, comments=True) for line in examples]
    commands = [
        words[1:] for words in commands if words[:1] == ["profile-codelet"] and "|" not in words
    ]
    assert commands or name == "completion"
    monkeypatch.setattr(cli._load(name if name in cli.COMMANDS else "codelet"), "run", lambda _: 0)
    assert [cli.main(words) for words in commands] == [0] * len(commands)


def test_the_overview_names_every_command():
    overview = run_cli().stdout
    assert all(f"\n  {name} " in overview for name in cli.COMMANDS)


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("profile-codelet cache_block_conv_b", "cache_block_conv_bp"),
        ("profile-codelet rep", "report"),
        ("profile-codelet report --fail", "--fail-on-regression"),
        ("profile-codelet naive_conv_bp --impl n", "numba"),
    ],
)
def test_bash_completes(line, offered):
    script = (
        'eval "$(profile-codelet completion bash)"; COMP_LINE=$1; COMP_POINT=${#1}; '
        '_python_argcomplete profile-codelet; echo "${COMPREPLY[@]}"'
    )
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = [require("bash"), "-c", script, "bash", line]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PATH": path})
    assert done.stdout.split() == [offered], done.stderr


def test_list_shows_codelets_parameters_and_layers(tmp_path):
    done = run_cli("list", "-o", tmp_path / "list.json")
    for word in ("naive_conv_bp", "winograd_conv_fp", "block_k", "resnet50.conv1", "vgg16.conv5_1"):
        assert word in done.stdout
    layers = {it["name"]: it for it in json.loads((tmp_path / "list.json").read_text())["layers"]}
    assert (layers["resnet50.conv1"]["filter_width"], layers["resnet50.conv1"]["stride"]) == (7, 2)


def test_doctor_says_how_to_get_a_denied_sampler(tmp_path):
    export = tmp_path / "doctor.json"
    subprocess.run(
        [*WITHOUT_PERF, *COMMAND, "doctor", "-o", export], check=True, capture_output=True
    )
    perf, fallback, *others = json.loads(export.read_text())["checks"]
    assert (perf["works"], fallback["works"]) == (False, True)
    assert perf["remedy"]
    checks = {check["name"]: check for check in others}
    assert "fallback" in checks["work of loops"]["detail"]
    assert (checks["work of loops"]["works"], checks["page faults"]["works"]) == (True, False)
    assert checks["page faults"]["remedy"] == perf["remedy"]


def doctors_check(name, tmp_path, **variables):
    run_cli("doctor", "-o", tmp_path / "doctor.json", env={**os.environ, **variables})
    checks = json.loads((tmp_path / "doctor.json").read_text())["checks"]
    return next((it["works"], it["detail"]) for it in checks if it["name"] == name)


@pytest.mark.perf_events
def test_doctor_finds_that_perf_counts_page_faults(tmp_path):
    assert doctors_check("page faults", tmp_path) == (True, "counted for each row")


def test_doctor_says_whether_ceilings_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    works, detail = doctors_check("Ceilings", tmp_path, PROFILE_CODELET_QUICK_PROBE="0")
    assert (works, "turns the quick probe off" in detail) == (False, True)
    works, detail = doctors_check("Ceilings", tmp_path, PROFILE_CODELET_QUICK_PROBE="1")
    assert (works, "none are kept yet" in detail) == (True, True)
    save_quick_probe(CEILINGS)
    save_quick_probe(replace(CEILINGS, threads=2))
    works, detail = doctors_check("Ceilings", tmp_path)
    assert (works, "kept for up to 2 threads" in detail) == (True, True)


def test_a_reader_that_leaves_early_causes_no_traceback():
    read_end, write_end = os.pipe()
    os.close(read_end)
    done = subprocess.run([*COMMAND, "list"], stdout=write_end, stderr=subprocess.PIPE, text=True)
    os.close(write_end)
    assert (done.returncode, done.stderr) == (141, "")


def test_an_ascii_terminal_gets_the_text_all_the_same():
    done = run_cli("list", env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")
    assert "cache_block_conv_bp" in done.stdout
