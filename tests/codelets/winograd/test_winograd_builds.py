"""The C sources under the sanitizers, on aarch64, and as AVX-512 machine code."""

import platform
import re
import subprocess

import numpy as np
import pytest

from profile_codelet.codelets import reference
from profile_codelet.codelets.direct.tiles import Tile
from profile_codelet.codelets.host import EMULATED_AVX512
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.requests import random_operands
from profile_codelet.codelets.winograd.design import WinogradDesign
from profile_codelet.codelets.winograd.shares import shares_of
from tests.support import programs, task_cases
from tests.support.remote_tasks import tasks_run_by
from tests.support.tools import ROOT, require
from tests.support.winograd_cases import random_designs

NATIVE = ROOT / "codelets" / "winograd" / "native"
SOURCES = sorted(path for path in NATIVE.rglob("*.c") if path.name != "module.c")
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


def build_replay(*flags, compiler=None):
    return programs.build(
        "winograd/replay.c", f"-I{NATIVE}", *SOURCES, *flags, "-lm", compiler=compiler
    )


def packed_tightly(layout, images):
    """Without the gap after the last plane, so that a read past the image is one past the array."""
    used = (layout.planes - 1) * layout.plane_step + layout.pixels * layout.block
    return layout.pack(images)[:used]


def encode(design, threads):
    images, second = random_operands(design.conv_pass, design.shape)
    source = packed_tightly(design.source, images)
    second = packed_tightly(design.tiled, second) if design.for_weights else second
    target = np.full(design.target.size, np.nan, np.float32)
    counts = list(Pass).index(design.conv_pass), threads, source.size, second.size, target.size
    header = np.array([*design.fields, *counts], np.int64)
    arrays = header, np.array(shares_of(design, threads), np.int64), source, second, target
    return b"".join(array.tobytes() for array in arrays)


def check_replay(command, isa, count_per_tile):
    cases = list(random_designs(isa, count_per_tile))
    request = b"".join(encode(*case) for case in cases)
    environment = {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run(command, input=request, capture_output=True, env=environment)
    assert done.returncode == 0, done.stderr.decode()
    targets = np.frombuffer(done.stdout, np.float32)
    for design, _ in cases:
        target, targets = np.split(targets, [design.target.size])
        operands = random_operands(design.conv_pass, design.shape)
        expected = design.conv_pass.expected(*operands, design.shape)
        assert reference.check_output(str(design), design.target.unpack(target), expected) <= 1e-4
    assert targets.size == 0
    with tasks_run_by(command):
        kinds = task_cases.check_cases(isa, task_cases.winograd_cases(isa, count_per_tile))
    assert kinds == task_cases.WINOGRAD_KINDS


@pytest.mark.parametrize(("isa", "lanes"), [("generic", 4), (EMULATED_AVX512, 16)])
def test_the_sanitizers_find_nothing(isa, lanes):
    check_replay([build_replay(f"-DLANES={lanes}", "-O0", *SANITIZERS)], isa, count_per_tile=6)


def test_the_generic_path_is_right_on_aarch64(monkeypatch):
    monkeypatch.setattr(WinogradDesign, "registers", Tile(6, 4, 4))
    program = build_replay("-O2", "-static", compiler="aarch64-linux-gnu-gcc")
    check_replay([require("qemu-aarch64"), program], "generic", count_per_tile=4)


def test_clang_builds_it_right():
    check_replay([build_replay("-O2", compiler="clang")], "generic", count_per_tile=4)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a compiler for x86-64")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("register", "flags", "sums"),
    [("zmm", ["-DLANES=16", "-mavx512f"], 24), ("ymm", ["-DLANES=8", "-mavx2"], 12)],
)
def test_the_products_are_wide_fmas_with_no_spill(compiler, register, flags, sums):
    options = ["-O3", "-mfma", "-ffp-contract=fast", *flags, "-S"]
    assembly = programs.run_compiler(compiler, NATIVE / "multiply.c", *options)
    blocks = re.split(r"^\.L\w+:|^\tj\w+\t.*", assembly, flags=re.MULTILINE)
    products = [block for block in blocks if "vfmadd" in block]
    assert max(len(set(re.findall(rf"vfmadd.*%({register}\d+)", b))) for b in products) >= sums
    assert not re.search(rf"\(%rsp\).*%{register}|%{register}.*\(%rsp\)", "".join(products))
