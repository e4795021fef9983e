"""Functions found without symbols, against the symbols of the same build."""

import random

import pytest

from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.isa.instruction_sets import instruction_set
from profile_codelet.profiler.isa.sweep import function_around, sweep
from tests.support.binaries import binary_at, shape, tool
from tests.support.programs import build
from tests.support.tools import require_decoder

NO_TABLES = ("-O2", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")


@pytest.mark.parametrize("prefix", ["", "aarch64-linux-gnu-"])
def test_a_program_without_symbols_or_tables_keeps_its_loops(prefix, tmp_path):
    flags = (*NO_TABLES, "-static", "-lm")
    static_program = build("code/libm_callers.c", *flags, compiler=f"{prefix}gcc")
    bare = tmp_path / "bare"
    tables = ("--remove-section=.eh_frame", "--remove-section=.eh_frame_hdr")
    tool(f"{prefix}objcopy", "--strip-all", *tables, static_program, bare)
    named, stripped = binary_at(static_program), binary_at(bare)
    extents = [extent for extent, _, _ in named.names()][::7]
    found = total = 0
    for function in named.functions(set(extents)):
        for loop in (it for it in function.all_loops() if not it.children):
            other, total = stripped.function_at(loop.header), total + 1
            found += bool(other) and shape([loop]) in [shape([it]) for it in other.all_loops()]
    assert total > 150
    assert found > 0.85 * total


def test_a_function_among_data_is_found_from_any_of_its_instructions():
    binary = binary_at(build("code/kernels.c", "-O1", "-c"))
    smooth = next(it for it in binary.functions() if it.name == "smooth")
    code, isa = binary.code(*smooth.ranges[0]).data, binary.isa
    (outer,) = smooth.loops
    generator = random.Random(3)
    for _ in range(100):
        before = generator.randbytes(4 * generator.randint(1, 60))
        memory = Code(0x1000, before + code + generator.randbytes(200))
        shift = 0x1000 + len(before) - smooth.ranges[0][0]
        start = generator.choice(binary.instruction_starts(outer.children[0].ranges[0]))
        found = function_around(isa, memory, start + shift)
        assert found.start <= outer.ranges[0][0] + shift
        assert found.end >= outer.ranges[-1][1] + shift


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_noise_gives_functions_in_order_and_within_it(architecture):
    require_decoder(architecture)
    isa, generator = instruction_set(architecture), random.Random(4)
    for _ in range(200):
        pieces = (bytes(9), isa.trap, generator.randbytes(50), generator.randbytes(3))
        code = Code(0x1000, b"".join(generator.choices(pieces, k=30)))
        edges = [edge for it in sweep(isa, code) for edge in (it.start, it.end)]
        assert [code.address, *edges, code.end] == sorted([code.address, *edges, code.end])


def test_a_patched_address_leaves_the_shape_and_another_constant_does_not():
    require_decoder("x86_64")

    def shape_of(pointer, callee, count):  # movabs rax, pointer; call callee; mov ecx, count
        fields = zip(
            (b"\x48\xb8", b"\xe8", b"\xb9"), (pointer, callee, count), (8, 4, 4), strict=True
        )
        data = b"".join(start + value.to_bytes(size, "little") for start, value, size in fields)
        return instruction_set("x86_64").shape(Code(0x1000, data))

    assert shape_of(1 << 40, 900, 5) == shape_of(1 << 41, 7000, 5) != shape_of(1 << 40, 900, 6)
