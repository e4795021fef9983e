import json
import os
import shutil
import subprocess

import pytest

from profile_codelet.profiler.model.recording import OUTERMOST
from tests.support.binaries import binary_at, functions_of, marked_lines, nest, symbol_addresses
from tests.support.cli import record_json, run_cli
from tests.support.programs import build
from tests.support.sampled import sample
from tests.support.tools import FIXTURES, require

X86 = os.uname().machine == "x86_64"


def listed(tmp_path, binary, *options):
    run_cli("loops", binary, *options, "-o", tmp_path / "loops.json", check=True)
    rows = json.loads((tmp_path / "loops.json").read_text())["rows"]
    return {row["name"] for row in rows if row["kind"] == "function"}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_namesakes_get_just_enough_to_tell_them_apart(tmp_path, compiler):
    flags = ("-std=c++20", "-O1", "-g", "-shared", "-fPIC")
    library = build("code/namesakes.cpp", *flags, compiler=compiler)
    names = listed(tmp_path, library)
    clones = {name for name in names if name.startswith("axpy")}
    assert names - clones == {
        *("scale<float>", "scale<double>", "Grid::relax<char>", "Grid::relax<long>"),
        *("blend(int)", "blend(int, double)", "gather<…short…>", "gather<…float…>"),
        *("alone", "produce"),
    }
    if X86:
        assert {name.split(".")[1] for name in clones} == {"avx2", "default"}
        assert listed(tmp_path, library, "--function", "axpy") >= clones


@pytest.mark.parametrize("linker", ["lld", "gold"])
def test_folded_functions_give_both_names_and_the_lines_of_one(tmp_path, linker):
    flags = ("-O2", "-g", "-fno-ipa-icf", "-ffunction-sections", "-Wl,--icf=all")
    program = build("code/folded.c", *flags, f"-fuse-ld={linker}")
    functions, line = functions_of(program), marked_lines("code/folded.c")["first"]
    folded = functions["first = second"]
    assert (folded.line, nest(folded.loops)) == (line - 1, [(line, [])])
    assert "aliased" in functions
    (warning,) = (it for it in record_json(tmp_path, program)["runs"][0]["warnings"] if "=" in it)
    assert "2 functions whose code is the same" in warning


@pytest.mark.parametrize("compiler", ["gcc", "aarch64-linux-gnu-gcc"])
def test_a_label_is_no_function_unless_it_starts_one(compiler):
    functions = functions_of(build("code/labels.S", "-c", compiler=compiler))
    loops = {name: len(function.loops) for name, function in functions.items()}
    assert loops == {"first": 1, "second": 1, "helper": 1}


@pytest.fixture(scope="module")
def go_build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    shutil.copy(FIXTURES / "code/grid.go", folder)

    def built(*flags):
        output = folder / f"grid{len(os.listdir(folder))}"
        env = {**os.environ, "CGO_ENABLED": "0", "GOCACHE": str(folder / "cache")}
        command = [require("go"), "build", *flags, "-o", output, "grid.go"]
        subprocess.run(command, cwd=folder, env=env, check=True)
        return output

    return built


def test_a_stripped_go_program_has_the_names_and_lines_of_its_dwarf(go_build):
    whole, stripped = go_build(), binary_at(go_build("-ldflags=-s -w"))
    described, addresses = binary_at(whole), symbol_addresses(whole)
    lines = marked_lines("code/grid.go")
    for name, loops in (
        ("main.(*Grid).Smooth", [(lines["smooth"], [])]),
        ("main.main", [(lines["repeat"], [])]),
        ("main.cold", []),
    ):
        for binary in (described, stripped):
            function = binary.function_at(addresses[name])
            assert (function.name, nest(function.loops)) == (name, loops)
    main = described.function_at(addresses["main.(*Grid).Smooth"])
    ours, theirs = (
        [(it.address, it.file, it.line) for it in binary.listing(function, main.ranges)]
        for binary in (stripped, described)
        for function in [binary.function_at(main.ranges[0][0])]
    )
    described_rows = [row for row in theirs if row[2]]  # DWARF leaves out the padding.
    assert len(described_rows) > 5
    assert ours[: len(described_rows)] == described_rows


def test_gos_stacks_are_followed_when_it_is_stripped(go_build):
    stacks = sample(go_build("-ldflags=-s -w"), calls=True).stacks()
    whole = ("main.(*Grid).Smooth", "main.main", "runtime.main", "runtime.goexit", OUTERMOST)
    assert stacks[whole] > 0.95 * sum(it for path, it in stacks.items() if path[0] == whole[0]) > 0
