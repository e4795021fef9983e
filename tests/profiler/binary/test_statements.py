"""Loops start at their DO or `for` statement, though the compiler gave their branch no line."""

import os
import shutil

import pytest

from tests.support.binaries import binary_at, functions_of, marked_lines
from tests.support.programs import build, run_compiler
from tests.support.tools import FIXTURES

C, FORTRAN = "binary/directives.c", "binary/directives.f90"
UNROLLED = ("-O3", "-march=native", "-funroll-loops")


def loops_in(path):
    return [loop for function in binary_at(path).functions() for loop in function.all_loops()]


@pytest.mark.parametrize("flags", [("-O2",), UNROLLED], ids=["O2", "O3"])
@pytest.mark.parametrize(
    ("source", "compiler", "openmp"),
    [
        (C, "gcc", "-fopenmp"),
        (C, "clang", "-fopenmp"),
        (FORTRAN, "gfortran", "-fopenmp"),
        (FORTRAN, "gfortran", "-fno-openmp"),
    ],
)
def test_loops_stand_at_their_statements(source, compiler, openmp, flags):
    text, lines = (FIXTURES / source).read_text().splitlines(), marked_lines(source)
    marks = {number: mark for mark, number in lines.items()}
    found = set()
    for loop in loops_in(build(source, "-g", "-c", openmp, *flags, compiler=compiler)):
        place = loop.source
        assert place.inlined_from is None
        # Adding up a reduction is a loop of the directive's own.
        if "reduction" in text[place.line - 1] and place.first == place.last:
            continue
        found.add(mark := marks[place.line])
        nest = mark.removesuffix("_inner")
        later = (n for n, it in marks.items() if n > place.line and not it.startswith(nest))
        assert place.first == place.line
        assert nest == "steps" or place.last < min(later, default=len(text))
        if mark != nest and source == C:
            assert not loop.children
    # Collapsed loops may be one.
    assert found | {"pair_inner"} == set(lines)


def test_a_macros_loop_is_not_taken_for_the_unrolled_loop_around_it():
    macros = functions_of(build("binary/parts.c", "-O2", "-g", "-c"))["macros"]
    assert {loop.source.line for loop in macros.loops} == {marked_lines("binary/parts.c")["macro"]}


def test_a_source_that_was_edited_after_the_build_is_not_consulted(tmp_path):
    source, built = tmp_path / "kernel.f90", tmp_path / "kernel.o"
    shutil.copy(FIXTURES / FORTRAN, source)
    run_compiler("gfortran", source, "-O2", "-g", "-c", "-fopenmp", output=built, cwd=tmp_path)
    fresh = loops_in(built)
    later = built.stat().st_mtime + 60
    os.utime(source, (later, later))
    stale = loops_in(built)
    source.unlink()
    assert stale == loops_in(built) != fresh
    assert [loop.id for loop in stale] == [loop.id for loop in fresh]


def test_vector_code_without_a_line_does_not_take_a_loop_out_of_its_function():
    filled = functions_of(build("binary/parts.c", "-O2", "-g", "-c"))["filled"]
    assert [loop.source.inlined_from for loop in filled.all_loops()] == ["fill", "fill"]
