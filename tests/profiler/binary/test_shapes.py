"""Exact shapes of control flow, from assembly, in both instruction sets."""

import pytest

from profile_codelet.profiler.binary.induction.values import FunctionValues
from tests.support.binaries import binary_at, functions_of, nest, shape, symbol_addresses, tool
from tests.support.programs import build
from tests.support.tools import require_decoder

TARGETS = {
    "x86_64": ("binary/shapes_x86.S", "x86_64-linux-gnu-gcc"),
    "aarch64": ("binary/shapes_aarch64.S", "aarch64-linux-gnu-gcc"),
}
LIBRARY = ("-shared", "-nostdlib", "-Wl,--section-start=.second_segment=0x900000")
NESTS = {
    "nested": [(10, [(11, [])])],
    "shared_header": [(20, [])],
    "irreducible": [(30, [])],
    "chain": [(34, [(35, [])])],
    "backward_but_no_loop": [],
    "padded": [(50, [])],
    "jump_table": [(60, [(62, [])])],
    "unknown_table": [(70, [])],
    "dead_ends": [],
    "returning_call": [(90, [])],
    "split": [(100, [(102, [])])],
    "far_away": [(110, [])],
}


@pytest.fixture(params=TARGETS)
def assemble(request):
    require_decoder(request.param)
    source, compiler = TARGETS[request.param]
    return lambda *flags: build(source, *flags, compiler=compiler)


@pytest.mark.parametrize("flags", [LIBRARY, ("-c",)], ids=["library", "object"])
def test_nests(assemble, flags):
    functions = functions_of(assemble(*flags))
    assert {name: nest(functions[name].loops) for name in NESTS} == NESTS


def test_only_a_loop_with_two_entries_is_irreducible(assemble):
    functions = functions_of(assemble(*LIBRARY)).values()
    found = [f.name for f in functions for loop in f.all_loops() if loop.irreducible]
    assert found == ["irreducible", "chain"]


def test_a_joined_chain_leaves_a_gap_in_the_ids(assemble):
    functions = functions_of(assemble(*LIBRARY))
    outer, inner = functions["chain"].all_loops()
    (following,) = functions["padded"].loops
    assert (inner.id, following.id) == (outer.id + 1, outer.id + 3)


def test_a_joined_chain_has_the_counter_that_all_ways_round_it_share(assemble):
    library = assemble(*LIBRARY)
    values = FunctionValues(binary_at(library), functions_of(library)["chain"])
    (outer,) = values.regions.whole.children.values()
    assert len(values.inductions[outer].exits) == 1


def test_a_cold_part_belongs_to_its_function(assemble):
    library = assemble(*LIBRARY)
    addresses = symbol_addresses(library)
    function = binary_at(library).function_at(addresses["split.cold"])
    assert function.name == "split"
    assert [start for start, _ in function.ranges] == [addresses["split"], addresses["split.cold"]]
    assert "split.cold" not in [f.symbol for f in binary_at(library).functions()]


def test_stripping_changes_no_loop(assemble, tmp_path):
    library = assemble(*LIBRARY)
    tool("llvm-strip", "--strip-all", library, "-o", tmp_path / "stripped")
    stripped = binary_at(tmp_path / "stripped")
    for function in functions_of(library).values():
        found = stripped.function_at(function.ranges[0][0])
        assert (found.ranges, shape(found.loops)) == (function.ranges, shape(function.loops))
        assert [loop.id for loop in found.all_loops()] == [loop.id for loop in function.all_loops()]


def test_calls_are_named_after_their_plt_stubs(assemble):
    library = assemble(*LIBRARY)
    functions = functions_of(library)
    assert {"abort@plt", "rand@plt"} <= functions.keys()
    *_, call = binary_at(library).listing(functions["fatal"], functions["fatal"].ranges)
    assert call.text.endswith("<abort@plt>")
    assert (call.file, call.line) == ("/src/shapes.c", 85)
