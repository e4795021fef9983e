"""aarch64 loops can be analysed on any machine."""

import random

import pytest

from profile_codelet.profiler.analysis.cost.loop import LoopBody, analyse_loops
from profile_codelet.profiler.model.code import Instruction
from tests.support import assembly
from tests.support.tools import require

CLOSE = "; cmp x0, x9; b.ne top"


def cost_of(text, model=None):
    return assembly.cost_of(text + CLOSE, "aarch64", model)


@pytest.mark.usefixtures("without_mca")
@pytest.mark.parametrize(
    ("text", "counts", "strides", "chain"),
    [
        ("ldr s1, [x0], #4; fadd s0, s0, s1", (1, 0, 4, 0), [4], "reduction"),
        ("ldr d1, [x0, #8]!; fmadd d0, d0, d2, d1", (2, 0, 8, 0), [8], "recurrence"),
        ("ldp q1, q2, [x0], #32; fmla v0.4s, v1.4s, v2.s[1]", (8, 128, 32, 0), [32], "reduction"),
        (
            "ldr q1, [x1, x0]; fmul v1.2d, v1.2d, v2.2d; str q1, [x2, x0]; add x0, x0, #16",
            (2, 128, 16, 16),
            [16, 16],
            "counter",
        ),
        (
            "ld1 {v0.4s, v1.4s}, [x0], #32; ld1r {v2.4s}, [x1]; fsub v3.2s, v0.2s, v1.2s",
            (2, 64, 36, 0),
            [32],
            "counter",
        ),
        (
            "ldrb w1, [x2, w0, sxtw]; strh w1, [x3, x0, lsl #1]; add x0, x0, #1",
            (0, 0, 1, 2),
            [1, 2],
            "counter",
        ),
        (
            "ld1w {z1.s}, p0/z, [x1, x0, lsl #2]; fmla z0.s, p0/m, z1.s, z1.s; incw x0",
            (8, 128, 16, 0),
            [16],
            "reduction",
        ),
        # capstone leaves the steps of these two out of their operands.
        ("ld2 {v0.s, v1.s}[1], [x0], #8", (0, 0, 8, 0), [8], "counter"),
        (
            "ld1d {z1.d}, p0/z, [x0]; ld1d {z2.d}, p0/z, [x0, #1, mul vl]; addvl x0, x0, #2",
            (0, 128, 32, 0),
            [32],
            "counter",
        ),
        ("ldr s1, [x0]; add x0, x0, x5, lsl #2", (0, 0, 4, 0), [None], "counter"),
        ("ldr x0, [x0, #8]", (0, 0, 8, 0), [None], "chase"),
    ],
)
def test_mix_streams_and_chain(text, counts, strides, chain):
    cost = cost_of(text)
    assert (
        cost.mix.flops,
        cost.mix.vector_bits,
        cost.mix.load_bytes,
        cost.mix.store_bytes,
    ) == counts
    assert [stream.stride_bytes for stream in cost.streams] == strides
    assert cost.chain.kind == chain


@pytest.mark.usefixtures("without_mca")
def test_hazards():
    mix = cost_of(
        "str q0, [sp, #16]; ldr x3, [x29, #24]; fdiv d1, d2, d3; sdiv w1, w2, w3; bl top;"
        "ld1w {z0.s}, p0/z, [x19, z1.s, sxtw #2]"
    ).mix
    assert (mix.spill_stores, mix.spill_loads, mix.gathers) == (1, 1, 1)
    assert (mix.divides, mix.calls) == (2, 1)


@pytest.mark.usefixtures("without_mca")
def test_a_literal_is_no_spill():
    mix = cost_of("ldr d1, top; fmul d0, d0, d1").mix
    assert (mix.load_bytes, mix.spill_loads) == (8, 0)


def test_llvm_mca_reads_the_text():
    require("llvm-mca")
    cost = cost_of("ldr s1, [x0], #4; fadd s0, s0, s1; adrp x4, top; cbz x5, top", "cortex-a72")
    assert cost.mca.model == "cortex-a72"
    assert cost.mca.cycles == pytest.approx(5, rel=0.1)  # Its latency for the add.


@pytest.mark.usefixtures("without_mca")
def test_any_bytes_can_be_analysed():
    for seed in range(40):
        generator = random.Random(seed)
        instructions = [
            Instruction(4 * n, generator.randbytes(4), "", None, None) for n in range(200)
        ]
        assert analyse_loops([LoopBody(instructions)], "aarch64")[0].cycles >= 1
