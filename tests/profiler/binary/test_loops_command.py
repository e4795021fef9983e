"""`profile-codelet loops`."""

import json
import os

import pytest

from profile_codelet.profiler.binary import selection
from profile_codelet.profiler.objfile.errors import BinaryError
from tests.support.binaries import binary_at, marked_lines, tool
from tests.support.cli import run_cli
from tests.support.programs import build

SOURCE = "binary/nest.c"


def test_the_tree_and_its_export(tmp_path):
    done = run_cli("loops", build(SOURCE, "-O2", "-g"), "-o", tmp_path / "loops.json")
    assert (done.returncode, done.stderr) == (0, "")
    export, lines = json.loads((tmp_path / "loops.json").read_text()), marked_lines(SOURCE)
    assert [(row["name"], row["depth"], row["line"]) for row in export["rows"]] == [
        ("kernel", 0, lines["outer"] - 1),
        ("Loop 0", 1, lines["outer"]),
        ("Loop 1", 2, lines["middle"]),
        ("Loop 2", 3, lines["inlined"]),
    ]
    assert all(part["runs"] == [] for part in (export, *export["rows"]))
    assert f"Loop 2 - nest.c:{lines['inlined']}-{lines['inlined'] + 1}" in done.stdout


def test_without_debug_information_loops_have_addresses_and_a_hint():
    program = build(SOURCE, "-O2")
    done = run_cli("loops", program.name, env={**os.environ, "PATH": str(program.parent)})
    (kernel,) = selection.select_functions(binary_at(program), "kernel")
    assert f"Loop 0 - {kernel.loops[0].header:#x}" in done.stdout
    assert "Compile with -g" in done.stderr


def test_a_file_that_is_not_elf_is_refused_without_a_traceback(tmp_path):
    (tmp_path / "run.sh").write_text("#!/bin/sh\n./solver\n")
    done = run_cli("loops", tmp_path / "run.sh")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "run.sh is not an ELF file: it is a script" in done.stderr


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path, elf: None, "No such file"),
        (lambda path, elf: path.mkdir(), "is a folder"),
        (lambda path, elf: os.mkfifo(path), "a pipe"),
        (lambda path, elf: path.touch(), "it is empty"),
        (lambda path, elf: path.write_text("int main;"), "not an ELF file"),
        (lambda path, elf: path.write_text("!<arch>\n"), "it is an archive"),
        (lambda path, elf: path.write_bytes(elf[:3000]), "truncated"),
        (lambda path, elf: path.write_bytes(b"\x7fELF\x01" + elf[5:]), "32-bit"),
        (lambda path, elf: path.write_bytes(elf[:18] + b"\xf3" + elf[19:]), "neither x86-64"),
    ],
)
def test_bad_files_are_refused_by_cause(tmp_path, make, cause):
    make(tmp_path / "app", build(SOURCE, "-O2").read_bytes())
    with pytest.raises(BinaryError, match=cause):
        binary_at(tmp_path / "app")


def test_files_without_machine_code_are_refused_by_cause(tmp_path):
    tool("objcopy", "--only-keep-debug", build(SOURCE, "-O2", "-g"), tmp_path / "app.debug")
    with pytest.raises(BinaryError, match="name the binary that it belongs to"):
        selection.select_functions(binary_at(tmp_path / "app.debug"), None)
    with pytest.raises(BinaryError, match="without -flto"):
        selection.select_functions(binary_at(build(SOURCE, "-O2", "-g", "-flto", "-c")), None)


@pytest.mark.parametrize(
    "name", ["stencil::relax", "relax", "RELAX", "__stencil_MOD_relax", "*lax"]
)
def test_ways_to_name_a_function(name):
    binary = binary_at(build("binary/stencil.f90", "-O2", "-g"))
    assert [found.name for found in selection.select_functions(binary, name)] == ["stencil::relax"]


def test_a_misspelt_function_gets_the_nearest():
    with pytest.raises(BinaryError, match="did you mean kernel"):
        selection.select_functions(binary_at(build(SOURCE, "-O2")), "kernal")


def test_too_much_code_needs_a_function(monkeypatch):
    monkeypatch.setattr(selection, "MAX_WHOLE_BINARY_BYTES", 100)
    binary = binary_at(build(SOURCE, "-O2"))
    with pytest.raises(BinaryError, match="--function"):
        selection.select_functions(binary, None)
    assert selection.select_functions(binary, "kernel")
