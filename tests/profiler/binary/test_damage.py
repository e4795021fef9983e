"""Seeded damage to every section that is read: an answer or a BinaryError, and nothing else."""

import random

import pytest

from profile_codelet.profiler.binary.binary import open_binary
from profile_codelet.profiler.binary.selection import select_functions
from profile_codelet.profiler.model.recording import ModuleImage
from profile_codelet.profiler.objfile.errors import BinaryError
from tests.support.binaries import binary_at, function_named, nest, shape
from tests.support.programs import build

ROUNDS = 120
BUILDS = [
    ("gcc", "binary/nest.c", "-O2 -gdwarf-5 -pie -fPIE"),
    ("gcc", "binary/nest.c", "-O2 -gdwarf-4 -no-pie -fno-pie"),
    ("gcc", "binary/nest.c", "-O2 -g -Wl,--compress-debug-sections=zstd"),
    ("clang", "binary/nest.c", "-O1 -gdwarf-5"),
    ("g++", "binary/inlined.cpp", "-O2 -g -c"),
    ("aarch64-linux-gnu-gcc", "binary/shapes_aarch64.S", "-c"),
]


def damaged(content, spans, generator):
    if generator.random() < 0.05:
        return content[: generator.randrange(len(content))]
    data = bytearray(content)
    start, size = generator.choice(spans)
    for _ in range(generator.choice([1, 1, 3, 20])):
        at = start + generator.randrange(size)
        patch = generator.choice([b"\0", b"\x80", b"\xff", b"\xff" * 8, generator.randbytes(1)])
        data[at : at + len(patch)] = patch
    return bytes(data)


@pytest.mark.parametrize(("compiler", "source", "flags"), BUILDS)
def test_damage_never_crashes(compiler, source, flags):
    program = build(source, *flags.split(), compiler=compiler)
    content, elf = program.read_bytes(), binary_at(program).elf
    table_bytes = 64 * len(elf.sections)
    spans = [(s.offset, s.size) for s in elf.sections if len(elf.stored(s))]
    spans += [(0, 64), (64, 512), *[(len(content) - table_bytes, table_bytes)] * 4]
    spans += [(s.offset, s.size) for s in elf.sections if s.name.startswith(".debug")] * 3
    generator, outcomes = random.Random(flags), set()
    for _ in range(ROUNDS):
        try:
            binary = open_binary(ModuleImage(damaged(content, spans, generator), "/no/app"))
            select_functions(binary, None)
            outcomes.add("warned" if binary.warnings else "read")
        except BinaryError as error:
            outcomes.add("refused" if "/no/app" in str(error) else str(error))
    assert outcomes == {"read", "warned", "refused"}


def test_damaged_dwarf_costs_only_the_lines(tmp_path):
    program = build("binary/nest.c", "-O2", "-g")
    content = bytearray(program.read_bytes())
    abbreviations = binary_at(program).elf.section(".debug_abbrev")
    content[abbreviations.offset : abbreviations.offset + 16] = bytes(16)
    (tmp_path / "app").write_bytes(content)
    binary, expected = binary_at(tmp_path / "app"), function_named(program, "kernel")
    kernel = binary.function_at(expected.ranges[0][0])
    assert shape(kernel.loops) == shape(expected.loops)
    assert nest(kernel.loops) == [(None, [(None, [(None, [])])])]
    assert "is damaged, or of a kind that is not read here: lines are missing" in binary.warnings[0]
