"""C++, Fortran, Rust and OpenMP: readable names, and loops at the user's lines."""

import pytest

from profile_codelet.profiler.binary.selection import select_functions
from tests.support.binaries import binary_at, functions_of, marked_lines, nest
from tests.support.programs import build
from tests.support.tools import FIXTURES


def places(function):
    return {(loop.source.file, loop.source.line) for loop in function.all_loops()}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_stl_loops_stand_at_the_users_lines(compiler):
    source = "binary/containers.cpp"
    functions = functions_of(build(source, "-O3", "-g", "-std=c++17", compiler=compiler))
    lines = marked_lines(source)
    marks = {name: [name] for name in ("total", "walk", "lookup", "discount", "fold")}
    marks |= {"settle": ["settle", "settle_inner"], "retry": ["retry", "handler"]}
    found = {name: places(functions[f"shop::{name}"]) for name in marks}
    assert found == {
        name: {(str(FIXTURES / source), lines[mark]) for mark in marks[name]} for name in marks
    }
    assert "total<double>(std::vector<double" in functions["shop::total"].full_name
    # Only the exception table tells that the handler runs inside the loop.
    assert nest(functions["shop::retry"].loops) == [(lines["retry"], [(lines["handler"], [])])]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_an_inlined_loop_names_its_function_as_it_is_named_out_of_line(compiler):
    source = "binary/inlined.cpp"
    plain = functions_of(build(source, "-O0", "-g", compiler=compiler))
    homes = {loop.source.line: name for name, f in plain.items() for loop in f.all_loops()}
    main = functions_of(build(source, "-O2", "-g", compiler=compiler))["main"]
    assert len(homes) == len(marked_lines(source))
    assert {loop.source.line: loop.source.inlined_from for loop in main.all_loops()} == homes


def test_fortran_modules():
    lines = marked_lines("binary/stencil.f90")
    relax = functions_of(build("binary/stencil.f90", "-O2", "-g"))["stencil::relax"]
    assert nest(relax.loops) == [(lines["outer"], [(lines["inner"], [])])]
    assert "Fortran" in relax.producer


def test_rust_iterators():
    source = "binary/iterators.rs"
    (churn,) = select_functions(binary_at(build(source, "-O", "-g")), "churn")
    assert churn.name == "iterators::churn"
    assert places(churn) == {(str(FIXTURES / source), n) for n in marked_lines(source).values()}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_openmp_bodies_have_their_functions_name_and_their_loops_lines(compiler):
    lines = marked_lines("binary/regions.c")
    binary = binary_at(build("binary/regions.c", "-O2", "-g", "-fopenmp", compiler=compiler))
    marks = {number: mark for mark, number in lines.items()}
    # A loop that is shared out may stand at its directive.
    marks |= {lines[mark] - 1: mark for mark in ("smooth", "balance", "first", "second")}
    for name, expected in {
        "smooth": {"smooth", "smooth_inner"},
        "balance": {"balance"},
        "march": {"steps", "first", "second", "private"},
    }.items():
        (body,) = (function for function in select_functions(binary, name) if function.loops)
        assert body.name.startswith(f"{name} [OpenMP region ")
        assert {marks.get(line, line) for _, line in places(body)} == expected
