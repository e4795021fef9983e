"""What compilers make of the kernels, also for CPUs that this machine is not."""

import os
import platform
import re
import subprocess
import sys
import tomllib

import pytest

from profile_codelet.codelets.direct.defaults import usable_tiles
from profile_codelet.codelets.direct.tiles import tiles_of
from profile_codelet.codelets.passes import Pass
from tests.support.programs import run_compiler
from tests.support.tools import ROOT

NATIVE = ROOT / "codelets" / "native"
REGISTERS = {"avx512": "zmm", "avx2": "ymm"}
STEPS_PER_TURN = (4,)

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64 compilers")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assemble(compiler, isa, source="conv.c"):
    manifest = tomllib.loads((NATIVE / "extensions.toml").read_text())
    flags = next(e["flags"] for e in manifest["extension"] if e["name"] == f"conv_{isa}")
    return run_compiler(compiler, NATIVE / source, "-O3", "-fPIC", *flags, "-S")


def function_in(assembly, symbol):
    return assembly.partition(f"\n{symbol}:")[2].partition(".cfi_endproc")[0]


def assert_unspilled(assembly, tile, fma, steps=STEPS_PER_TURN):
    """Some stretch without a jump holds all FMAs of the unrolled loop, and no vector's spill."""
    stretches = re.split(r"\n\.L\w+:|\n\s+(?:j\w+|b\.?[a-z]{2})\s", assembly)
    loop = max(stretches, key=lambda stretch: len(re.findall(fma, stretch)))
    assert len(re.findall(fma, loop)) / (tile.rows * tile.columns) in steps, tile
    stores = re.findall(r"vmov\w+\s+%[xyz]mm\d+, .*\(.*|st[rp]\s+q.*", loop)
    reloads = re.findall(r".*\(%rsp\).*mm.*|ld[rp]\s+q.*\[sp.*", loop)
    assert stores + reloads == [], tile


@pytest.mark.parametrize("isa", REGISTERS)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_c_inner_loops_are_full_width_fmas_without_spills(compiler, isa):
    assembly = assemble(compiler, isa)
    for conv_pass in Pass:
        for tile in usable_tiles(conv_pass, isa).values():
            function = function_in(assembly, f"{conv_pass.codelet_name}.{tile.name}")
            assert_unspilled(function, tile, rf"vfmadd\d+ps.*%{REGISTERS[isa]}")


@pytest.mark.parametrize("isa", REGISTERS)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_product_of_whole_calls_is_too(compiler, isa):
    tile = tiles_of(isa)[0]
    function = function_in(assemble(compiler, isa, "nchw/strips.c"), f"nchw_multiply.{tile.name}")
    assert_unspilled(function, tile, rf"vfmadd\d+ps.*%{REGISTERS[isa]}", steps=(2, 4, 8))


def test_generic_inner_loop_is_neon_fmas_without_spills(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    tile = tiles_of("generic")[0]
    assembly = assemble("aarch64-linux-gnu-gcc", "generic")
    function = function_in(assembly, f"cache_block_conv_bp.{tile.name}")
    assert_unspilled(function, tile, r"fmla\s+v\d+\.4s")


@pytest.mark.parametrize(("isa", "cpu"), [("avx512", "skylake-avx512"), ("avx2", "haswell")])
def test_numba_inner_loops_are_full_width_fmas_without_spills(isa, cpu):
    code = f"""
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.direct.tiles import tiles_of
from profile_codelet.codelets.direct.jit.conv import compile_kernel
for conv_pass in Pass.BACKWARD_DATA, Pass.BACKWARD_WEIGHTS:
    kernel = compile_kernel(conv_pass, tiles_of("{isa}")[0])
    print(kernel.inspect_asm(kernel.signatures[0]), end="\\0")"""
    env = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ""}
    backward_data, backward_weights, _ = output_of(sys.executable, "-c", code, env=env).split("\0")
    for assembly in backward_data, backward_weights:
        assert_unspilled(assembly, tiles_of(isa)[0], rf"vfmadd\d+ps.*%{REGISTERS[isa]}")
