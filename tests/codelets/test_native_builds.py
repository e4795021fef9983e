"""The C kernels outside Python: under sanitizers, from clang, and for aarch64 under qemu."""

import os
import platform
import random
import struct
import subprocess

import numpy as np
import pytest

from profile_codelet.codelets import host, reference, requests
from profile_codelet.codelets.direct.convolution import BlockedConvolution
from profile_codelet.codelets.direct.defaults import usable_tiles
from profile_codelet.codelets.direct.design import BlockedDesign
from profile_codelet.codelets.direct.tiles import LANES
from profile_codelet.codelets.passes import Pass
from tests.codelets.sweep import AWKWARD_SHAPES, random_shape
from tests.support import task_cases
from tests.support.programs import build
from tests.support.remote_tasks import tasks_run_by
from tests.support.tools import ROOT, require

NATIVE = ROOT / "codelets" / "native"
SANITIZE = ("-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")


def build_replay(isa, *flags, compiler="gcc"):
    sources = NATIVE / "conv.c", NATIVE / "naive.c", *sorted(NATIVE.glob("nchw/*.c"))
    flags = *flags, f"-I{NATIVE}", f"-DLANES={LANES[isa]}"
    return build("codelets/replay.c", *sources, "-Wno-psabi", *flags, compiler=compiler)


def blocked_cases(isa):
    """For each kernel and shape: its arrays, how to unpack the target, and the right result."""
    rng = random.Random(isa)
    for conv_pass in Pass:
        for tile in usable_tiles(conv_pass, isa).values():
            for shape in [*rng.sample(AWKWARD_SHAPES, 3), random_shape(rng), random_shape(rng)]:
                design = BlockedDesign(
                    conv_pass, shape, tile, *(rng.randint(1, 50) for _ in range(4))
                )
                operands = requests.random_operands(conv_pass, shape)
                packed = BlockedConvolution(design, None, 1, *operands)
                packed.target.fill(np.nan)
                *tables, step = packed.pieces.shares[0][0]
                symbol = f"{conv_pass.codelet_name}.{tile.name}\0".encode()
                arrays = symbol, packed.scalars, packed.vectors, packed.target, *tables
                expected = conv_pass.expected(*operands, shape)
                yield [*arrays, np.array([step])], design.target.unpack, expected


def naive_cases():
    for shape in AWKWARD_SHAPES:
        dy, w = requests.random_operands(Pass.BACKWARD_DATA, shape)
        dx = np.full(shape.input_dims, np.nan, np.float32)
        numbers = np.array([shape.batch * shape.in_channels, *shape.sizes])
        arrays = [b"naive_conv_bp\0", dy, w, dx, *[b""] * 5, numbers]
        yield arrays, np.copy, reference.backward_data(dy, w, shape)


def replay(command, cases):
    chunks = [bytes(array) for arrays, _, _ in cases for array in arrays]
    stream = b"".join(struct.pack("<q", len(chunk)) + chunk for chunk in chunks)
    # The leak checker needs ptrace, which containers often forbid.
    env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    return subprocess.run(command, input=stream, capture_output=True, env=env)


def assert_right(command, isa):
    cases = [*blocked_cases(isa), *naive_cases()]
    done = replay(command, cases)
    assert done.returncode == 0, done.stderr.decode()
    output = np.frombuffer(done.stdout, np.float32)
    for arrays, unpack, expected in cases:
        target, output = np.split(output, [arrays[3].size])
        reference.check_output(str(arrays[0]), unpack(target.reshape(arrays[3].shape)), expected)
    assert output.size == 0
    with tasks_run_by(command):
        kinds = task_cases.check_cases(isa, task_cases.direct_cases(isa, count=6))
    assert kinds == task_cases.DIRECT_KINDS


@pytest.mark.parametrize("isa", ["generic", "avx2", "avx512-emulated"])
def test_under_address_sanitizer(isa):
    assert_right([build_replay(isa, *SANITIZE)], isa)


def test_the_sanitizer_sees_an_operand_that_is_too_short():
    arrays, *rest = next(naive_cases())
    arrays[1] = b"\0"
    done = replay([build_replay("generic", *SANITIZE)], [(arrays, *rest)])
    assert b"heap-buffer-overflow" in done.stderr


def test_built_by_clang():
    if "avx2" not in host.supported_isas():
        pytest.skip("this CPU has no avx2")
    assert_right([build_replay("avx2", "-O3", "-mavx2", "-mfma", compiler="clang")], "avx2")


def test_generic_path_on_aarch64(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    program = build_replay("generic", "-O3", "-static", compiler="aarch64-linux-gnu-gcc")
    assert_right([require("qemu-aarch64"), program], "generic")
