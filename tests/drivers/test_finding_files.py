"""Binaries, debug files and sources, as the program sees them and where the user says."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.binaries import marked_lines, tool
from tests.support.cli import record_json, run_cli
from tests.support.exports import hottest_loop
from tests.support.programs import run_compiler
from tests.support.sampled import BOTH_SAMPLERS, running
from tests.support.tools import FIXTURES, require

LINE = marked_lines("code/work.c")["steps"]
TEXT = "step < 100000"


@pytest.fixture
def unshare():
    command = [require("unshare"), "--map-root-user"]
    if subprocess.run([*command, "-mpf", "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no namespaces")
    return command


def project(folder, *flags, sources="src"):
    """Built from its root into build/."""
    (folder / "build").mkdir(parents=True)
    shutil.copytree(
        FIXTURES / "sampling", folder / "sampling", ignore=shutil.ignore_patterns("*.c")
    )
    (folder / sources).mkdir()
    shutil.copy(FIXTURES / "code/work.c", folder / sources)
    flags = ("-O2", "-g", "-DPROGRAM", *flags)
    run_compiler("gcc", f"{sources}/work.c", *flags, output="build/app", cwd=folder)
    return folder / "build/app"


def split_debug_file(program):
    debug = program.with_suffix(".debug")
    tool("objcopy", "--only-keep-debug", program, debug)
    tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    return debug


def annotated(tmp_path, *arguments, **options):
    """The hottest loop's row, the warnings, and what `annotate` shows."""
    outputs = ("-o", tmp_path / "run.profile", "-o", tmp_path / "run.json")
    run_cli("record", *outputs, *arguments, check=True, **options)
    export = json.loads((tmp_path / "run.json").read_text())
    loop = hottest_loop(export)
    shown = run_cli("annotate", tmp_path / "run.profile", check=True).stdout
    return loop, " ".join(export["runs"][0]["warnings"]), shown


@pytest.mark.parametrize("mapped_to", [".", "/usr/src/app"])
def test_sources_are_found_after_a_prefix_map(tmp_path, mapped_to):
    program = project(tmp_path / "app", f"-ffile-prefix-map={tmp_path}/app={mapped_to}")
    loop, _, shown = annotated(tmp_path, "--", program, cwd="/")
    assert (loop["file"], loop["line"]) == (f"{tmp_path}/app/src/work.c", LINE)
    assert TEXT in shown


def test_the_user_can_say_where_sources_and_debug_files_are(tmp_path):
    program, elsewhere = project(tmp_path / "app"), tmp_path / "else" / "where"
    elsewhere.mkdir(parents=True)
    shutil.move(split_debug_file(program), elsewhere)
    shutil.move(tmp_path / "app/src", elsewhere / "renamed")
    _, warnings, _ = annotated(tmp_path, "--", program)
    assert "has its debug information in app.debug, which was not found" in warnings
    assert " -g" not in warnings
    loop, _, shown = annotated(tmp_path, "--debug-path", elsewhere, "--", program)
    assert (loop["function"], loop["line"], TEXT in shown) == ("work", LINE, False)
    sources = ("--source-path", tmp_path / "else")
    assert TEXT in run_cli("annotate", tmp_path / "run.profile", *sources).stdout
    assert TEXT in annotated(tmp_path, "--debug-path", elsewhere, *sources, "--", program)[2]
    assert f"work.c:{LINE}" in run_cli("loops", program, "--debug-path", elsewhere).stdout
    refused = run_cli("record", "--source-path", tmp_path / "none", "--", program)
    assert (refused.returncode, "No such file" in refused.stderr) == (2, True)


def test_a_path_that_is_not_utf_8_keeps_its_text(tmp_path):
    program = project(tmp_path, sources=os.fsdecode(b"caf\xe9"))
    outputs = [word for kind in ("html", "csv", "md") for word in ("-o", tmp_path / f"run.{kind}")]
    assert TEXT in annotated(tmp_path, *outputs, "--", program)[2]
    assert "100000" in (tmp_path / "run.html").read_text()


def test_files_are_those_of_the_programs_mount_namespace(tmp_path, unshare):
    """We have another program at the same path, and no sources."""
    seen, image = tmp_path / "seen", tmp_path / "image"
    split_debug_file(project(seen))
    seen.rename(image)
    (seen / "build").mkdir(parents=True)
    shutil.copy(require("true"), seen / "build/app")
    script = f"mount --bind {image} {seen} && exec {seen}/build/app 60"
    with running(*unshare, "-m", "sh", "-c", script) as process:
        loop, warnings, shown = annotated(tmp_path, "--pid", process.pid, "--seconds", 0.2)
    assert (loop["function"], loop["line"], TEXT in shown) == ("work", LINE, True)
    assert "app" not in warnings


@BOTH_SAMPLERS
def test_files_are_those_of_a_chroot_even_after_its_end(tmp_path, unshare, sampler):
    jail = tmp_path / "jail"
    debug = split_debug_file(project(jail, "-static", f"-ffile-prefix-map={jail}=/linked"))
    (jail / "linked").symlink_to("/")
    (jail / "usr/lib/debug/build").mkdir(parents=True)
    (jail / "usr/lib/debug/build/app.debug").symlink_to("/kept")
    debug.rename(jail / "kept")
    command = (*unshare, f"--root={jail}", "/build/app")
    loop, _, shown = annotated(tmp_path, "--sampler", sampler, "--", *command)
    assert (loop["file"], loop["line"], TEXT in shown) == ("/linked/src/work.c", LINE, True)


@BOTH_SAMPLERS
def test_we_work_in_a_pid_namespace_whose_proc_is_the_outer_ones(tmp_path, unshare, sampler):
    script = tmp_path / "script.py"
    script.write_text(
        "import subprocess, threading\n"
        f"subprocess.run(['{project(tmp_path / 'app')}'])\n"
        "threading.Thread(target=lambda: sum(range(20_000_000))).start()\n"
    )
    export = record_json(
        tmp_path, sys.executable, script, options=["--sampler", sampler], prefix=[*unshare, "-pf"]
    )
    run = export["runs"][0]
    work = next(row for row in export["rows"] if row["name"] == "work")
    assert run["cpu_s"] * work["runs"][0]["coverage_pct"] / 100 == pytest.approx(0.2, abs=0.08)
    assert len(run["threads"]) == 3
    assert 3 in {it["line"] for it in run["python_lines"] if it["share_pct"] > 10}
    assert not any("deleted" in it for it in run["warnings"])


@BOTH_SAMPLERS
def test_a_32_bit_program_is_named_as_the_cause(tmp_path, sampler):
    if os.uname().machine != "x86_64":
        pytest.skip("only x86-64 builds and runs such a program everywhere")
    (tmp_path / "old.c").write_text(
        "void _start(void) { for (volatile int i = 0; i < 300000000; i++);"
        '__asm__ volatile("int $0x80" :: "a"(1), "b"(0)); }'
    )
    run_compiler("gcc", "old.c", "-m32", "-nostdlib", "-static", output="old", cwd=tmp_path)
    done = run_cli("record", "--sampler", sampler, "-o", "r.json", "--", "./old", cwd=tmp_path)
    if done.returncode:
        pytest.skip("this kernel runs no 32-bit programs")
    run = json.loads((tmp_path / "r.json").read_text())["runs"][0]
    assert "is 32-bit" in " ".join(run["warnings"])
    assert run["lost"] == 0
    assert run["cpu_s"] < 1.2 * run["wall_s"]
