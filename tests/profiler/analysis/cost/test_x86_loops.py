"""What is read from x86-64 loops with no help from llvm-mca."""

import random

import pytest

from profile_codelet.profiler.analysis.cost.loop import LoopBody, analyse_loops
from profile_codelet.profiler.model.code import Instruction
from tests.support.assembly import assemble, cost_of

iced = pytest.importorskip("iced_x86", reason="iced-x86 is installed on x86-64 only")
pytestmark = pytest.mark.usefixtures("without_mca")

CLOSE = "; cmp %rax, %r15; jne top"
NEXT = "; inc %rax" + CLOSE


@pytest.mark.parametrize(
    ("text", "flops", "vector_bits", "loaded", "stored"),
    [
        ("addss (%rdi,%rax,4), %xmm0", 1, 0, 4, 0),
        ("mulpd (%rdi,%rax,8), %xmm0", 2, 128, 16, 0),
        ("vfmadd231ps (%rdi,%rax,4), %ymm1, %ymm0; vmovups %ymm0, (%rsi,%rax,4)", 16, 256, 32, 32),
        ("vfnmsub213pd (%rdi,%rax,8){1to8}, %zmm1, %zmm0", 16, 512, 8, 0),
        ("vbroadcastss (%rdi,%rax,4), %ymm1; vsubps %ymm1, %ymm2, %ymm3", 8, 256, 4, 0),
        ("vpaddd (%rdi,%rax,4), %ymm1, %ymm0", 0, 256, 32, 0),
        ("addl $1, (%rdi,%rax,4); lea 8(%rdi), %rcx; nopw (%rax)", 0, 0, 4, 4),
        ("fldl (%rdi,%rax,8); fmul %st(1), %st; fstpl (%rsi,%rax,8)", 1, 0, 8, 8),
        ("vgatherdpd %ymm2, (%rdi,%xmm1,8), %ymm0", 0, 256, 32, 0),
        ("vgatherqps %xmm2, (%rdi,%ymm1,4), %xmm0", 0, 128, 16, 0),
    ],
)
def test_counts(text, flops, vector_bits, loaded, stored):
    mix = cost_of(text + NEXT).mix
    assert (mix.flops, mix.vector_bits) == (flops, vector_bits)
    assert (mix.load_bytes, mix.store_bytes) == (loaded, stored)


def test_ratio_is_the_packed_share_of_the_arithmetic():
    mix = cost_of(
        "addps %xmm1, %xmm0; " + "mulss %xmm1, %xmm2; " * 3 + "xorps %xmm3, %xmm3" + NEXT
    ).mix
    assert (mix.vectorised_pct, mix.legacy_sse) == (25, True)


def test_hazards():
    mix = cost_of(
        "vmovaps %ymm0, 32(%rsp); vaddps -64(%rbp), %ymm1, %ymm1; vmovss 8(%rbp), %xmm4;"
        "vmovss (%rsp,%rbx,4), %xmm5; vdivsd %xmm1, %xmm2, %xmm3; sqrtss %xmm1, %xmm3; idiv %r12;"
        "vgatherdps %ymm2, (%r13,%ymm1,4), %ymm0; call *%r14; inc %rbx; jne top"
    ).mix
    assert (mix.spill_stores, mix.spill_loads, mix.gathers, mix.calls) == (1, 1, 1, 1)
    assert (mix.divides, mix.square_roots, mix.integer_divides) == (3, 1, 1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("movss (%rdi,%rax,4), %xmm0; inc %rax", [("contiguous", 4, 4, 4)]),
        ("movsd (%rax), %xmm0; sub $8, %rax", [("contiguous", -8, 8, 8)]),
        ("movslq %eax, %rcx; mov (%rdi,%rcx,4), %edx; add $-1, %eax", [("contiguous", -4, 4, 4)]),
        (
            "movups (%rax), %xmm0; movups 16(%rax), %xmm1; add $32, %rax",
            [("contiguous", 32, 32, 32)],
        ),
        ("movss -4(%rax), %xmm0; addss 4(%rax), %xmm0; add $4, %rax", [("contiguous", 4, 4, 4)]),
        ("movss (%rax), %xmm0; add $32, %rax", [("strided", 32, 4, 32)]),
        (
            "movss (%rax), %xmm0; addss 4096(%rax), %xmm0; add $8192, %rax",
            [("strided", 8192, 8, 128)],
        ),
        (
            "mov %rax, %rcx; shl $10, %rcx; mov (%rdi,%rcx), %edx; inc %rax",
            [("strided", 1024, 4, 64)],
        ),
        ("movss (%rax), %xmm0; add %rsi, %rax", [("runtime_stride", None, 4, 64)]),
        (
            "mov %rax, %rcx; imul %rsi, %rcx; mov (%rdi,%rcx,8), %rdx; inc %rax",
            [("runtime_stride", None, 8, 64)],
        ),
        (
            "mov -8(%rbp), %rcx; mov (%rdi,%rcx,4), %edx; addq $1, -8(%rbp)",
            [("contiguous", 4, 4, 4)],
        ),
        (
            "mov (%rax), %ecx; mov (%rdi,%rcx,8), %rdx; add $4, %rax",
            [("contiguous", 4, 4, 4), ("indirect", None, 8, 64)],
        ),
        (
            "mov %rax, %rcx; sar $63, %rcx; and %rsi, %rcx; add %rax, %rcx;"
            "mov (%rdi,%rcx,4), %edx; inc %rax",
            [("contiguous", 4, 4, 4)],
        ),
        (
            "lea (%rax,%rsi), %rcx; test %rax, %rax; cmovns %rax, %rcx;"
            "mov (%rdi,%rcx,4), %edx; inc %rax",
            [("contiguous", 4, 4, 4)],
        ),
        ("mov (%rax), %rax", [("chase", None, 8, 64)]),
        (
            "mov %rax, %rcx; and %rsi, %rcx; mov (%rdi,%rcx), %edx; inc %rax",
            [("irregular", None, 4, 64)],
        ),
        ("movss 16(%rip), %xmm0; movss (%rdi), %xmm1; inc %rax", []),
    ],
)
def test_streams(text, expected):
    streams = cost_of(text + CLOSE).streams
    assert [(s.pattern, s.stride_bytes, s.used_bytes, s.moved_bytes) for s in streams] == expected


@pytest.mark.parametrize(
    ("text", "kind", "cycles", "through_memory"),
    [
        ("movss (%rdi,%rax,4), %xmm0; divss %xmm1, %xmm0", "counter", 1, False),
        ("addss (%rdi,%rax,4), %xmm0", "reduction", 3, False),
        ("addss (%rdi,%rax,4), %xmm0; addss (%rsi,%rax,4), %xmm0", "reduction", 6, False),
        ("addss (%rdi,%rax,4), %xmm0; addss (%rsi,%rax,4), %xmm1", "reduction", 3, False),
        ("vfmadd231ps (%rdi,%rax,4), %ymm1, %ymm0", "reduction", 4, False),
        ("addss (%rdi,%rax,4), %xmm0; movss %xmm0, (%rsi)", "reduction", 3, False),
        (
            "movss (%rsi), %xmm0; addss (%rdi,%rax,4), %xmm0; movss %xmm0, (%rsi)",
            "reduction",
            11,
            True,
        ),
        ("vfmadd213ps (%rdi,%rax,4), %ymm1, %ymm0", "recurrence", 4, False),
        ("mulsd %xmm1, %xmm0; addsd %xmm2, %xmm0", "recurrence", 7, False),
        ("addss (%rdi,%rax,4), %xmm0; movss %xmm0, (%rsi,%rax,4)", "recurrence", 3, False),
        (
            "movss (%rdi,%rax,4), %xmm0; addss %xmm1, %xmm0; movss %xmm0, 4(%rdi,%rax,4)",
            "recurrence",
            11,
            True,
        ),
        ("xorps %xmm0, %xmm0; addss (%rdi,%rax,4), %xmm0", "counter", 1, False),
        ("movaps %xmm0, %xmm1; addss %xmm2, %xmm0; subss %xmm1, %xmm0", "recurrence", 6, False),
        ("mov %ecx, %edx; shl $5, %ecx; sub %edx, %ecx", "recurrence", 2, False),
        ("mov (%rdi,%rcx,8), %rcx", "chase", 5, False),
    ],
)
def test_chains(text, kind, cycles, through_memory):
    chain = cost_of(text + NEXT).chain
    assert (chain.kind, chain.cycles, chain.through_memory) == (kind, cycles, through_memory)


BRANCHY = (
    "test %rsi, %rsi; je other; divss %xmm1, %xmm0; jmp join;"
    "other: addss %xmm1, %xmm2; join: js end; call *%rbx; end: inc %r12; jne top"
)


@pytest.mark.parametrize(
    ("hot", "divides", "calls"), [("divss", 1, 0), ("addss", 0, 0), ("call", 0, 1)]
)
def test_samples_pick_the_path(hot, divides, calls):
    instructions = assemble(BRANCHY)
    heat = {entry.address: 100.0 if hot in entry.text else 0.1 for entry in instructions}
    mix = analyse_loops([LoopBody(instructions, heat=heat)], "x86_64")[0].mix
    assert (mix.divides, mix.calls) == (divides, calls)


def test_the_path_goes_through_a_jump_table_to_the_hot_case():
    instructions = assemble("jmp *%rax; divss %xmm1, %xmm0; jmp top; addss %xmm1, %xmm0; jmp top")
    addresses = [entry.address for entry in instructions]
    cost = analyse_loops([LoopBody(instructions, heat={addresses[3]: 1.0})], "x86_64")[0]
    assert list(cost.path) == addresses[:1] + addresses[3:]


def test_path_starts_at_a_header_in_the_middle():
    instructions = assemble("inc %rax; addss %xmm1, %xmm0; cmp %rax, %rsi; jne top")
    addresses = [entry.address for entry in instructions]
    cost = analyse_loops([LoopBody(instructions, addresses[2])], "x86_64")[0]
    assert list(cost.path) == addresses[2:] + addresses[:2]


def test_any_bytes_can_be_analysed():
    for seed in range(40):
        code = random.Random(seed).randbytes(400)
        instructions = [
            Instruction(raw.ip, code[raw.ip : raw.next_ip], "", None, None)
            for raw in iced.Decoder(64, code)
        ]
        cost = analyse_loops([LoopBody(instructions)], "x86_64")[0]
        assert cost.cycles >= 1
        assert set(cost.path) <= {entry.address for entry in instructions}
