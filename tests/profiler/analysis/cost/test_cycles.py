"""Cycles from llvm-mca's models, and with the probe's memory figures added."""

import pytest

from profile_codelet.profiler.analysis.cost.loop import LoopBody, analyse_loops
from profile_codelet.profiler.analysis.cost.mca import PROGRAM_VARIABLE
from profile_codelet.profiler.analysis.cost.prediction import predict, predict_work
from profile_codelet.profiler.model.cost import cycles_text
from profile_codelet.profiler.model.machine import Cpu, Level, Machine
from tests.support.assembly import assemble, cost_of
from tests.support.tools import require

SUM = "addss (%rdi), %xmm0; add $4, %rdi; cmp %rdi, %rsi; jne top"
TILE = "".join(f"vfmadd231ps %ymm14, %ymm15, %ymm{n};" for n in range(12)) + "dec %rax; jne top"
MACHINE = Machine(
    Cpu("made up", "x86_64", 256, "AVX2", True, 1),
    clock_ghz=3,
    levels=(Level("L1", 2**15, 4, 1.3, 64, 32, 0.5), Level("Memory", None, 300, 100, 8, 4, 20)),
    peaks=(),
)


@pytest.mark.parametrize(("model", "add_latency"), [("skylake", 4), ("haswell", 3), ("znver3", 3)])
def test_a_sum_takes_the_add_latency_of_the_model(model, add_latency):
    require("llvm-mca")
    cost = cost_of(SUM, mca_model=model)
    assert (cost.mca.model, cost.limit) == (model, "dependency chain")
    assert cost.chain.cycles == add_latency
    assert cost.mca.cycles == pytest.approx(add_latency, rel=0.05)


@pytest.mark.parametrize("model", ["skylake", "znver3"])
def test_two_fmas_per_cycle(model):
    require("llvm-mca")
    assert cost_of(TILE, mca_model=model).cycles == pytest.approx(6, rel=0.1)


@pytest.mark.parametrize(
    ("text", "cycles"),
    [
        ("".join(f"vbroadcastss (%rdi), %ymm{n};" for n in range(4)) + TILE, 6),
        ("mov %esi, %eax; xor %edx, %edx; div %ecx; jne top", 6.5),
    ],
)
def test_faults_of_the_zen_model_are_mended(text, cycles):
    require("llvm-mca")
    assert cost_of(text, mca_model="znver3").cycles == pytest.approx(cycles, rel=0.1)


@pytest.mark.parametrize(
    ("access", "cycles", "limit"),
    [
        ("vmovaps {}(%rdi), %ymm0;", 6, "load units"),
        ("mov {}(%rdi), %rax;", 6, "load units"),
        ("vmovaps %ymm0, {}(%rdi);", 12, "store units"),
        ("mov %rax, {}(%rdi);", 12, "store units"),
    ],
)
def test_zen_2_makes_two_loads_or_one_store_per_cycle(access, cycles, limit):
    require("llvm-mca")
    accesses = "".join(access.format(32 * n) for n in range(12))
    cost = cost_of(accesses + "dec %rcx; jne top", mca_model="znver2")
    assert (cost.cycles, cost.limit) == (cycles, limit)


@pytest.mark.parametrize("model", ["haswell", "skylake", "znver2", "znver3"])
def test_spilled_fmas_would_be_shared_among_the_pipes_like_the_others(model):
    require("llvm-mca")
    spilled = "".join(
        f"vbroadcastss (%rdi), %ymm13; vfmadd213ps {slot}(%rsp), %ymm15, %ymm13;"
        f"vmovaps %ymm13, {slot}(%rsp);"
        for slot in range(0, 32 * 12, 32)
    )
    # Two pipes need 12 cycles for the 24. llvm-mca's own split is a little uneven.
    assert 11.9 < cost_of(spilled + TILE, mca_model=model).unspilled_cycles < 15


def test_a_load_beside_a_chain_is_no_link_of_it():
    require("llvm-mca")
    horner = "mulsd %xmm1, %xmm0; addsd (%rdi), %xmm0; add $8, %rdi; jne top"
    assert cost_of(horner, mca_model="znver3").cycles == 3 + 3


def test_adds_from_memory_are_limited_by_their_loads():
    require("llvm-mca")
    adds = "".join(f"addsd {8 * n}(%rdi), %xmm0;" for n in (1, 2))
    cost = cost_of(f"movsd (%rdi), %xmm0; {adds} movsd %xmm0, (%rsi); jne top", mca_model="znver3")
    assert cost.limit.startswith("loads and stores on ")


@pytest.mark.parametrize(
    ("cycles", "text"), [(1, "1"), (3.04, "3"), (6.5, "6.5"), (1234.5, "1234")]
)
def test_cycles_in_words(cycles, text):
    assert cycles_text(cycles) == text


def test_divides_are_limited_by_the_divider():
    require("llvm-mca")
    cost = cost_of("vdivpd %ymm1, %ymm2, %ymm0; dec %rax; jne top", mca_model="skylake")
    assert cost.limit.startswith("divides on SKL")
    assert cost.cycles > 4 * cost.undivided_cycles


def test_an_instruction_that_the_model_lacks_spoils_only_its_loop():
    require("llvm-mca")
    bodies = [LoopBody(assemble(text)) for text in ("vaddps %zmm0, %zmm1, %zmm2; jne top", SUM)]
    wide, plain = analyse_loops(bodies, "x86_64", mca_model="znver3")
    assert (wide.mca, wide.mix.flops) == (None, 16)
    assert plain.mca.model == "znver3"


@pytest.mark.parametrize("program", ["", "false", "echo", "no-such-program"])
def test_a_missing_or_broken_llvm_mca_leaves_the_generic_core(monkeypatch, program):
    monkeypatch.setenv(PROGRAM_VARIABLE, program)
    cost = cost_of(SUM)
    assert (cost.mca, cost.cycles) == (None, 3)


@pytest.mark.usefixtures("without_mca")
@pytest.mark.parametrize(
    ("text", "in_l1", "in_memory"),
    [
        ("mov (%rax), %rax", 4, 300),
        ("vmovups (%rax), %ymm0; add $32, %rax", 1, 32 / 8),
        ("vmovups %ymm0, (%rax); add $32, %rax", 1, 32 / 4),
        ("movss (%rax), %xmm0; add $4096, %rax", 1, 20),
        ("addss (%rax), %xmm0; add $4, %rax", 3, 3),
    ],
)
def test_memory_figures(text, in_l1, in_memory):
    cost = cost_of(text + "; jne top")
    assert predict(cost, MACHINE, 2**12).cycles == in_l1
    assert predict(cost, MACHINE, 2**30).cycles == in_memory


@pytest.mark.usefixtures("without_mca")
def test_blocked_work_is_bound_by_the_core_or_by_its_data():
    cost = cost_of(TILE)
    assert predict_work(cost, MACHINE, 32e9, 2**20).cycles == pytest.approx(1e9)
    assert predict_work(cost, MACHINE, 32e3, 2**20).cycles == 2**20 / 8
