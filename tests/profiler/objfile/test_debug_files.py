"""Debug information outside the binary, and binaries that have none."""

import shutil
from pathlib import Path

import numpy
import pytest

from profile_codelet.profiler.binary.selection import select_functions
from profile_codelet.profiler.objfile.debug_files import DEBUG_PATH_VARIABLE
from tests.support.binaries import binary_at, function_named, nest, shape, tool
from tests.support.programs import build
from tests.support.tools import FIXTURES, require

SOURCE = "binary/nest.c"
WITH_AND_WITHOUT_ID = pytest.mark.parametrize("link", ["-Wl,--build-id", "-Wl,--build-id=none"])


def split(program, stripped, debug_file, linked=True):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    tool("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug_file)
    link = [f"--add-gnu-debuglink={debug_file}"] if linked else []
    tool("objcopy", "--strip-all", *link, program, stripped)


def kernel_in(path, like):
    """The function at the address of `kernel` in the unstripped build, and the warnings."""
    binary = binary_at(path)
    return binary.function_at(function_named(like, "kernel").ranges[0][0]), binary.warnings


@WITH_AND_WITHOUT_ID
@pytest.mark.parametrize("debug_file", ["app.debug", ".debug/app.debug"])
def test_by_debug_link(tmp_path, link, debug_file):
    program = build(SOURCE, "-O2", "-g", link)
    split(program, tmp_path / "app", tmp_path / debug_file)
    assert kernel_in(tmp_path / "app", program) == (function_named(program, "kernel"), [])


def test_by_build_id(tmp_path, monkeypatch):
    program = build(SOURCE, "-O2", "-g", "-Wl,--build-id=0xab0123")
    split(program, tmp_path / "app", tmp_path / "debug/.build-id/ab/0123.debug", linked=False)
    assert kernel_in(tmp_path / "app", program)[0].file is None
    monkeypatch.setenv(DEBUG_PATH_VARIABLE, f"/nowhere:{tmp_path / 'debug'}")
    assert kernel_in(tmp_path / "app", program) == (function_named(program, "kernel"), [])


@WITH_AND_WITHOUT_ID
def test_the_debug_file_of_another_build_is_rejected(tmp_path, link):
    program = build(SOURCE, "-O2", "-g", link)
    split(program, tmp_path / "app", tmp_path / "app.debug")
    split(build(SOURCE, "-O1", "-g", link), tmp_path / "other", tmp_path / "app.debug")
    kernel, (warning,) = kernel_in(tmp_path / "app", program)
    assert nest(kernel.loops) == [(None, [(None, [(None, [])])])]
    assert "app.debug does not match app" in warning


def test_dwz_with_and_without_its_common_file(tmp_path):
    program = build("binary/containers.cpp", "-O3", "-g", "-std=c++17", compiler="g++")
    for name in "ab":
        shutil.copy(program, tmp_path / name)
    tool("dwz", "-m", "common.debug", "a", "b", cwd=tmp_path)
    expected = list(binary_at(program).functions())
    assert list(binary_at(tmp_path / "a").functions()) == expected
    (tmp_path / "common.debug").unlink()
    found = binary_at(tmp_path / "a").functions()
    assert [nest(f.loops) for f in found] == [nest(f.loops) for f in expected]


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_split_dwarf_of_another_build_is_not_used(tmp_path, version):
    def compile_nest(level):
        flags = [level, version, "-gsplit-dwarf", "-c"]
        tool("gcc", *flags, FIXTURES / SOURCE, "-o", "nest.o", cwd=tmp_path)

    compile_nest("-O2")
    tool("gcc", "nest.o", "-o", "app", cwd=tmp_path)
    expected = function_named(tmp_path / "app", "kernel")
    compile_nest("-O0")
    kernel, (warning,) = kernel_in(tmp_path / "app", tmp_path / "app")
    assert "nest.dwo is missing or comes from another build" in warning
    assert nest(kernel.loops) == nest(expected.loops)


def test_symbols_embedded_in_a_stripped_binary(tmp_path):
    program = build(SOURCE, "-O2")
    tool("objcopy", "--only-keep-debug", program, tmp_path / "symbols")
    tool("xz", tmp_path / "symbols")
    embed = f"--add-section=.gnu_debugdata={tmp_path / 'symbols.xz'}"
    tool("objcopy", "--strip-all", embed, program, tmp_path / "app")
    assert kernel_in(tmp_path / "app", program)[0].name == "kernel"


@pytest.mark.parametrize("strip", ["--strip-all", "--strip-sections"])
def test_a_stripped_program_keeps_its_loops(tmp_path, strip):
    program = build("binary/containers.cpp", "-O3", "-g", "-std=c++17", compiler="clang++")
    tool("llvm-objcopy", strip, program, tmp_path / "app")
    stripped = binary_at(tmp_path / "app")
    for function in select_functions(binary_at(program), "shop::*"):
        found = stripped.function_at(function.ranges[0][0])
        assert found.name == f"sub_{function.ranges[0][0]:x}"
        assert shape(found.loops) == shape(function.loops)


def depth(loops):
    return max((1 + depth(loop.children) for loop in loops), default=0)


def test_the_systems_gzip_has_loop_trees():
    functions = select_functions(binary_at(require("gzip")), None)
    assert len(functions) > 30
    assert max(depth(function.loops) for function in functions) >= 3


def test_numpys_openblas_has_loop_trees():
    libraries = list(Path(numpy.__file__).parents[1].glob("numpy.libs/*openblas*"))
    if not libraries:
        pytest.skip("this NumPy does not bundle OpenBLAS")
    kernels = select_functions(binary_at(libraries[0]), "dgemm_kernel_[HN]*")
    assert kernels
    assert all(depth(kernel.loops) >= 3 for kernel in kernels)
