"""The loops that a compiler makes of one statement are parts of it, and no others are."""

from collections import defaultdict

import pytest

from profile_codelet.profiler.analysis.rows import static_profile
from tests.support.binaries import functions_of
from tests.support.programs import build
from tests.support.tools import require_decoder

# Each vectorises, and leaves its remainders as loops.
TOOLCHAINS = {
    "gcc": ("x86_64", "x86_64-linux-gnu-gcc", "-mavx2", "--param=max-completely-peeled-insns=0"),
    "clang": ("x86_64", "clang", "--target=x86_64-linux-gnu", "-mavx2"),
    "clang-aarch64": ("aarch64", "clang", "--target=aarch64-linux-gnu"),
}


@pytest.fixture(params=TOOLCHAINS, scope="module")
def functions(request):
    architecture, compiler, *flags = TOOLCHAINS[request.param]
    require_decoder(architecture)
    return functions_of(build("binary/parts.c", "-O3", "-g", "-c", *flags, compiler=compiler))


def source_loops(function):
    """The kinds of the parts of each."""
    groups = defaultdict(list)
    for loop in function.all_loops():
        groups[loop.id if loop.part_of is None else loop.part_of].append(loop.part)
    return list(groups.values())


def test_a_vector_body_is_the_main_part_of_its_remainder_and_versions(functions):
    loops = {loop.id: loop for loop in functions["scale"].loops}
    (main,) = {loop.part_of for loop in loops.values()}
    assert loops.pop(main).part == "vector body"
    assert loops
    assert {loop.part for loop in loops.values()} <= {"remainder", "version"}


def test_two_loops_on_one_line_are_not_parts_of_one(functions):
    vectorised, recurrence = source_loops(functions["one_line"])
    assert {"vector body", "remainder"} == set(vectorised)
    assert "vector body" not in recurrence


def test_inlined_copies_of_a_function_have_their_own_parts(functions):
    kinds = [set(parts) for parts in source_loops(functions["two_copies"])]
    assert kinds == [{"vector body", "remainder"}] * 2


def test_loops_of_a_macro_that_run_in_turn_stand_alone(functions):
    assert source_loops(functions["macros"]) == [[None], [None]]


def test_rows_have_their_loops_parts(functions):
    rows = static_profile("parts", [functions["scale"]]).rows
    assert [(row.part, row.part_of) for row in rows] == [
        (None, None),
        *((loop.part, loop.part_of) for loop in functions["scale"].loops),
    ]
