"""One nest, built every way: it must always have its own lines."""

import subprocess

import pytest

from profile_codelet.profiler.binary import numbering
from tests.support.binaries import binary_at, function_named, marked_lines, nest, tool
from tests.support.programs import build
from tests.support.tools import FIXTURES, require

SOURCE = "binary/nest.c"
LINES = marked_lines(SOURCE)
NEST = [(LINES["outer"], [(LINES["middle"], [(LINES["inlined"], [])])])]
BUILDS = [
    "gcc -O2 -gdwarf-5 -pie -fPIE",
    "gcc -O2 -gdwarf-4 -no-pie -fno-pie",
    "gcc -O1 -gdwarf-3",
    "gcc -O1 -gdwarf-2 -gstrict-dwarf",
    "gcc -O2 -g -gdwarf64",
    "gcc -O2 -g -static",
    "gcc -O2 -g -static-pie",
    "gcc -O2 -g -shared -fPIC",
    "gcc -O2 -g -fuse-ld=lld",
    "gcc -O2 -g -fuse-ld=gold",
    "gcc -O2 -g -flto",
    "gcc -O2 -g1",
    "gcc -O2 -g -gz=zlib",
    "gcc -O2 -g -gz=zlib-gnu",
    "gcc -O2 -g -Wl,--compress-debug-sections=zstd",
    "gcc -O2 -g -ffunction-sections -Wl,--gc-sections",
    "gcc -O2 -gdwarf-5 -gsplit-dwarf",
    "gcc -O2 -gdwarf-4 -gsplit-dwarf",
    "gcc -O2 -g -c",
    "gcc -O2 -g -c -gz -ffunction-sections",
    "aarch64-linux-gnu-gcc -O2 -g",
    "aarch64-linux-gnu-gcc -O2 -g -c",
    "clang -O1 -gdwarf-5",
    "clang -O1 -gdwarf-4 -fuse-ld=lld -no-pie",
    "clang -O1 -g -fuse-ld=lld -shared -fPIC",
    "clang -O1 -g -fuse-ld=lld -flto -fno-unroll-loops",
    "clang -O1 -g -fuse-ld=lld -flto=thin -fno-unroll-loops",
    "clang -O1 -gline-tables-only",
    "clang -O1 -gdwarf-5 -gsplit-dwarf -c",
    "clang -O1 -gdwarf-4 -gsplit-dwarf -c",
    "clang -O1 -g -c --target=aarch64-linux-gnu -isystem /usr/aarch64-linux-gnu/include",
]


def built(command, source=SOURCE):
    compiler, *flags = command.split()
    return build(source, *flags, compiler=compiler)


def kernel_of(binary):
    entry = next(at.start for at, _, names in binary.names() if names.short == "kernel")
    return binary.function_at(entry)


@pytest.mark.parametrize("command", BUILDS)
def test_the_nest_has_its_lines(command):
    binary = binary_at(built(command))
    kernel = kernel_of(binary)
    assert nest(kernel.loops) == NEST
    assert [loop.source.inlined_from for loop in kernel.all_loops()] == [None, None, "mix"]
    assert {loop.source.file for loop in kernel.all_loops()} == {str(FIXTURES / SOURCE)}
    assert ("clang" if "clang" in command else "GNU C") in kernel.producer
    assert binary.warnings == []


def test_ranges_reach_from_the_statement_to_the_bodys_last_line():
    loops = function_named(built(BUILDS[0]), "kernel").all_loops()
    assert [(loop.source.first, loop.source.last) for loop in loops] == [
        (LINES["outer"], LINES["middle"] + 1),
        (LINES["middle"], LINES["middle"] + 1),
        (LINES["inlined"], LINES["inlined"] + 1),
    ]


def test_link_time_optimisation_keeps_the_compilers_flags():
    producer = kernel_of(binary_at(built("gcc -O2 -g -flto"))).producer
    assert "GIMPLE" not in producer
    assert "-O2" in producer


@pytest.mark.parametrize("dense_up_to_bytes", [0, 1 << 20])
def test_ids_do_not_depend_on_what_is_analysed(monkeypatch, dense_up_to_bytes):
    monkeypatch.setattr(numbering, "DENSE_UP_TO_BYTES", dense_up_to_bytes)
    program = built("g++ -O3 -g -std=c++17", "binary/containers.cpp")
    functions = list(binary_at(program).functions())
    ids = [loop.id for function in functions for loop in function.all_loops()]
    assert len(ids) == len(set(ids)) > 8
    backwards = binary_at(program)
    for function in reversed(functions):
        assert backwards.function_at(function.ranges[-1][0]) == function


@pytest.mark.parametrize(
    ("command", "source"),
    [
        ("g++ -O3 -g -std=c++17", "binary/containers.cpp"),
        ("clang++ -O3 -g -std=c++17", "binary/containers.cpp"),
        ("gcc -O2 -gdwarf-4 -no-pie -fno-pie", SOURCE),
        ("aarch64-linux-gnu-gcc -O2 -g", SOURCE),
        ("gfortran -O2 -g", "binary/stencil.f90"),
    ],
)
def test_each_instructions_line_is_llvm_symbolizers(command, source):
    program = built(command, source)
    binary = binary_at(program)
    listing = [
        instruction
        for function in binary.functions()
        if function.file
        for instruction in binary.listing(function, function.ranges)
    ]
    done = subprocess.run(
        [require("llvm-symbolizer"), "--functions=none", f"--obj={program}"],
        input="".join(f"{instruction.address:#x}\n" for instruction in listing),
        capture_output=True,
        text=True,
    )
    compared = 0
    for instruction, answer in zip(listing, done.stdout.strip().split("\n\n"), strict=True):
        frames = [frame.rsplit(":", 2)[:2] for frame in answer.splitlines()]
        users = [(file, int(line)) for file, line in frames if file == str(FIXTURES / source)]
        if frames[0][1] == "0":
            assert instruction.line is None
        elif users and users[0][1]:
            assert (instruction.file, instruction.line) == users[0], hex(instruction.address)
            compared += 1
    assert compared > 30


def test_code_that_the_linker_discarded_lends_no_lines(tmp_path):
    body = "".join(f"sink += sink * {number};\n" for number in range(2000))
    (tmp_path / "unused.c").write_text(f"volatile int sink;\nvoid unused(void) {{\n{body}}}\n")
    flags = ["-O2", "-g", "-fcommon", "-ffunction-sections", "-Wl,--gc-sections"]
    tool("gcc", *flags, "unused.c", FIXTURES / SOURCE, "-o", "program", cwd=tmp_path)
    binary = binary_at(tmp_path / "program")
    assert {function.file for function in binary.functions()} == {None, str(FIXTURES / SOURCE)}
    assert nest(kernel_of(binary).loops) == NEST
