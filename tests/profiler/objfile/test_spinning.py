import random
import shutil
import subprocess
import sys

import pytest

from profile_codelet.profiler.model.recording import Module, ModuleImage
from profile_codelet.profiler.objfile.spinning import helps_to_wait, spinning_offsets, spins
from tests.support.binaries import binary_at, tool
from tests.support.programs import build

STATIC = ("binary/regions.c", "-O2", "-g", "-fopenmp", "-static")


def module_at(path):
    return Module(str(path).rpartition("/")[2], str(path), "file")


def offsets_in(path):
    return spinning_offsets(module_at(path), ModuleImage(str(path), str(path)))


def spinning_by_symbol(path):
    """As a merge of saved profiles would see it."""
    binary = binary_at(path)
    (shift,) = {
        it.offset - it.address for it in binary.elf.segments if it.type == it.flags & 1 == 1
    }
    return [
        range(extent.start + shift, extent.end + shift)
        for extent in dict.fromkeys(extent for extent, _, _ in binary.names())
        if extent.symbol and spins(module_at(path), extent.symbol)
    ]


@pytest.mark.parametrize(
    "name",
    ["libgomp.so.1.0.0", "libgomp-a34b3233.so.1", "libomp.so.5", "libmpi.so.40", "mca_btl_sm.so"],
)
def test_all_of_a_runtimes_library_spins(name):
    module = module_at(f"/gone/{name}")
    assert spins(module, "sub_1f00")
    (everything,) = spinning_offsets(module, None)
    assert 0 in everything
    assert 1 << 40 in everything


@pytest.mark.parametrize(
    ("name", "symbol", "expected"),
    [
        ("solver", "gomp_team_barrier_wait_end", True),
        ("libopenblas.so.0", "__kmp_wait_4", True),
        ("solver", "MPIDI_CH3I_Progress", True),
        ("solver", "GOMP_barrier@plt", False),
        ("solver", "main._omp_fn.0", False),
        ("libtbbmalloc.so.2", "scalable_malloc", False),
        ("libc.so.6", "sched_yield", False),
    ],
)
def test_elsewhere_only_reserved_symbols_spin(name, symbol, expected):
    assert spins(module_at(f"/opt/{name}"), symbol) is expected


def test_jit_code_never_spins():
    module = Module("libgomp.py", "/home/libgomp.py", "jit")
    assert not spins(module, "gomp_step")
    assert not spinning_offsets(module, None)


def test_what_helps_to_wait():
    helpers = ["libc.so.6", "libc-2.31.so", "ld-musl-x86_64.so.1", "libpthread-2.31.so"]
    assert all(helps_to_wait(module_at(f"/lib/{name}")) for name in helpers)
    assert helps_to_wait(Module("[vdso]", "[vdso]", "vdso"))
    assert not any(helps_to_wait(module_at(name)) for name in ("libcrypto.so.3", "libm.so.6"))


def test_offsets_agree_with_symbols_where_the_runtime_is_linked_in():
    program = build(*STATIC)
    assert len(offsets_in(program)) > 20
    assert offsets_in(program) == spinning_by_symbol(program)


def test_a_stripped_program_is_known_by_its_debug_file(tmp_path):
    program = shutil.copy(build(*STATIC), tmp_path / "program")
    expected = offsets_in(program)
    tool("objcopy", "--only-keep-debug", program, tmp_path / "program.debug")
    tool("objcopy", "--strip-all", f"--add-gnu-debuglink={tmp_path}/program.debug", program)
    assert offsets_in(program) == expected
    (tmp_path / "program.debug").unlink()
    assert not offsets_in(program)


def test_calling_a_runtime_is_not_spinning():
    program = build("binary/regions.c", "-O2", "-fopenmp")
    assert offsets_in(program) == spinning_by_symbol(program) == []


def test_damaged_files_give_an_answer():
    whole, generator = build(*STATIC).read_bytes(), random.Random(11)
    table = binary_at(build(*STATIC)).elf.section(".symtab")
    assert not offsets_in("/gone/program")
    for _ in range(60):
        content = bytearray(whole)
        for _ in range(generator.choice((3, 300))):
            content[generator.randrange(table.offset, len(whole))] = generator.randrange(256)
        found = spinning_offsets(module_at("program"), ModuleImage(bytes(content), "program"))
        assert [span.start for span in found] == sorted(span.start for span in found)
    assert not spinning_offsets(module_at("program"), ModuleImage(whole[:5000], "program"))


def test_importing_it_loads_no_decoder():
    script = (
        "import sys, profile_codelet.profiler.objfile.spinning\n"
        "sys.exit(bool({'iced_x86', 'capstone', 'numpy', 'zstandard'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
