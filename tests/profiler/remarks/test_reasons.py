"""Each loop gets its own decision and the real reason, from every format."""

import functools
import re

import pytest

from profile_codelet.profiler.analysis.codemap.mapping import map_code
from profile_codelet.profiler.analysis.merge.repeats import join_repeats
from profile_codelet.profiler.model.profile import Subject, Trace
from profile_codelet.profiler.remarks.flags import remarks_flag
from tests.support.binaries import capture_of, file_offset, functions_of, marked_lines
from tests.support.programs import build
from tests.support.remarks import (
    CLANG_LOG,
    RECORD,
    compile_in,
    copy_source,
    mapped,
    outcomes,
    remarks_of,
)

LINES = marked_lines("remarks/reasons.c")
BUILDS = {
    "gcc record": f"gcc {RECORD}",
    "gcc -O2 record": f"gcc -O2 {RECORD}",
    "gcc internals": "gcc -fopt-info-vec-all-internals=vec.txt",
    "gcc log": "gcc -fopt-info-all",
    "clang record": f"clang {RECORD}",
    "clang log": f"clang {CLANG_LOG}",
}
WITH_REAL_REASONS = ["gcc record", "gcc internals", "clang record", "clang log"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    @functools.cache
    def make(name):
        folder = tmp_path_factory.mktemp("reasons")
        copy_source("reasons.c", folder)
        printed = compile_in(folder, f"{BUILDS[name]} reasons.c -o app")
        (folder / "build.log").write_text(f"make: Entering directory\n{printed}[100%] Built\n")
        return folder / "app", mapped(folder / "app", *[folder / "build.log"] * ("log" in name))

    return make


@pytest.mark.parametrize("name", WITH_REAL_REASONS)
def test_causes(built, name):
    _, code = built(name)
    expected = {
        "plain": {"vectorised"},
        "recurrence": {"dependence"},
        "many_arrays": {"aliasing"},
        "calls": {"call"},
        "length": {"trip_count"},
        "two_copies": {"dependence", "vectorised"},
        "horner": {"other"},
        "permute": {"other"},
    }
    assert {function: outcomes(code, function) for function in expected} == expected
    assert code.warnings == ()


@pytest.mark.parametrize("name", WITH_REAL_REASONS)
def test_a_floating_point_sum_is_said_to_keep_its_order(built, name):
    _, code = built(name)
    # There clang could vectorise it in order, and finds that too slow.
    is_in_order = "clang" in name and code.functions[0].architecture == "aarch64"
    assert outcomes(code, "sparse_sum") == {"cost" if is_in_order else "reduction"}


def test_what_o2_refuses_is_told_apart(built):
    _, code = built("gcc -O2 record")
    found = [outcomes(code, name) for name in ("plain", "many_arrays", "recurrence")]
    assert found == [{"cost"}, {"aliasing"}, {"dependence"}]


def test_a_plain_log_does_not_blame_the_narrowest_vectors(built):
    _, code = built("gcc log")
    assert (outcomes(code, "plain"), outcomes(code, "length")) == ({"vectorised"}, {"trip_count"})
    assert outcomes(code, "recurrence") <= {"other", "dependence"}
    assert not any("vectype" in it.text for it in remarks_of(code, "recurrence"))


@pytest.mark.parametrize("name", BUILDS)
def test_texts_hold_neither_gimple_nor_source(built, name):
    texts = {it.text for function in built(name)[1].functions for it in function.remarks}
    assert len(texts) > 4
    assert [text for text in texts if re.search(r"secret|\n|_\d|\*|MEM|-Rpass=|pragma", text)] == []


@pytest.mark.parametrize("name", BUILDS)
def test_outer_loops_get_nothing(built, name):
    (nest,) = (it for it in built(name)[1].functions if it.function.name == "nest")
    innermost = {loop.id for loop in nest.function.all_loops() if not loop.children}
    assert nest.remarks
    assert {it.loop for it in nest.remarks} <= innermost


def test_the_blamed_statement_is_given_with_its_path(built):
    program, code = built("gcc record")
    places = {(it.file, it.line) for it in remarks_of(code, "recurrence")}
    assert places == {(str(program.parent / "reasons.c"), LINES["recurrence"] + 1)}


@pytest.mark.parametrize("name", ["gcc record", "clang record", "clang log"])
def test_inlined_copies_keep_their_own_decisions(built, name):
    (sampled,) = (it for it in built(name)[1].functions if it.function.name == "two_copies")
    packed = re.compile(r"xmm|ymm|\bv\d+\.4s")
    vector_loops = {
        loop.id
        for loop in sampled.function.all_loops()
        for it in sampled.listing
        if packed.search(it.text) and any(low <= it.address < high for low, high in loop.ranges)
    }
    assert vector_loops
    assert {it.is_vectorised for it in sampled.remarks if it.loop in vector_loops} == {True}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_loop_of_the_library_is_explained_at_the_users_call(tmp_path, compiler):
    source = copy_source("library.cpp", tmp_path)
    compile_in(tmp_path, f"{compiler} {RECORD} library.cpp -o app")
    places = {(it.file, it.line) for it in remarks_of(mapped(tmp_path / "app"), "total")}
    assert places == {(str(source), marked_lines("remarks/library.cpp")["total"])}


def test_neighbouring_fortran_loops_are_not_mixed_up(tmp_path):
    copy_source("sweeps.f90", tmp_path)
    compile_in(tmp_path, f"gfortran {RECORD} sweeps.f90 -o app")
    (sampled,) = mapped(tmp_path / "app").functions
    second = marked_lines("remarks/sweeps.f90")["dependent"]
    causes = {it.loop: it.cause for it in sampled.remarks}
    innermost = [loop for loop in sampled.function.all_loops() if not loop.children]
    found = {(loop.source.line >= second, causes[loop.id]) for loop in innermost}
    assert found == {(False, None), (True, "dependence")}


def test_the_inner_loop_of_an_openmp_nest_gets_its_own_reason(tmp_path):
    copy_source("shared.c", tmp_path)
    compile_in(tmp_path, f"gcc -fopenmp {RECORD} shared.c -o app")
    assert outcomes(mapped(tmp_path / "app"), "rows [OpenMP region 0]") == {"dependence"}


def test_repeats_that_sampled_different_loops_keep_the_remarks_of_all(built):
    program, whole = built("gcc record")
    loops = list(functions_of(program)["two_copies"].all_loops())
    captures = [capture_of((program, file_offset(program, loop.header))) for loop in loops]
    traces = [Trace(Subject("app", "", ""), it.recording, map_code(it)) for it in captures * 2]
    joined = remarks_of(join_repeats(traces).code, "two_copies")
    assert len(remarks_of(traces[0].code, "two_copies")) < len(joined)
    assert joined == remarks_of(whole, "two_copies")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_flag_that_is_named_gives_remarks(tmp_path, compiler):
    before = mapped(build("remarks/small.c", "-O2", "-g", compiler=compiler))
    assert (remarks_of(before, "length"), before.warnings) == (None, ())
    flag = remarks_flag(before.functions[0].function.producer)
    after = build("remarks/small.c", "-O2", "-g", flag, compiler=compiler, output=tmp_path / "app")
    assert outcomes(mapped(after), "length") == {"trip_count"}


@pytest.mark.parametrize(
    "producer",
    [None, "GNU AS 2.40", "GNU C17 8.5.0 -g -O2", "clang LLVM (rustc version 1.75.0)", "Numba"],
)
def test_other_compilers_have_no_flag(producer):
    assert remarks_flag(producer) is None
