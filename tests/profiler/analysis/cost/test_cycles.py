"""Cycles on a generic core, llvm-mca's beside them, and with the probe's memory figures added."""

import re
from dataclasses import replace

import pytest

from profile_codelet.profiler.analysis.cost.loop import LoopBody, analyse_loops
from profile_codelet.profiler.analysis.cost.mca import PROGRAM_VARIABLE
from profile_codelet.profiler.analysis.cost.prediction import predict, predict_work
from profile_codelet.profiler.model.cost import cycles_text
from profile_codelet.profiler.model.machine import Cpu, Level, Machine
from tests.support.assembly import assemble, cost_of
from tests.support.tools import require

SUM = "addss (%rdi), %xmm0; add $4, %rdi; cmp %rdi, %rsi; jne top"
MACHINE = Machine(
    Cpu("made up", "x86_64", 256, "AVX2", True, 1),
    clock_ghz=3,
    levels=(Level("L1", 2**15, 4, 1.3, 64, 32, 0.5), Level("Memory", None, 300, 100, 8, 4, 20)),
    peaks=(),
)


@pytest.mark.parametrize(("model", "add_latency"), [("skylake", 4), ("haswell", 3)])
def test_llvm_mca_s_answer_stands_beside_ours_and_changes_nothing(model, add_latency):
    require("llvm-mca")
    cost = cost_of(SUM, mca_model=model)
    assert (cost.mca.model, cost.no_mca_reason) == (model, None)
    assert cost.mca.cycles == pytest.approx(add_latency, rel=0.05)
    (alone,) = analyse_loops([LoopBody(assemble(SUM))], "x86_64", with_mca=False)
    assert replace(cost, mca=None) == alone
    assert (alone.cycles, alone.limit, alone.is_measured) == (3, "dependency chain", False)


def test_llvm_mca_s_busiest_resource():
    require("llvm-mca")
    cost = cost_of("vdivpd %ymm1, %ymm2, %ymm0; dec %rax; jne top", mca_model="skylake")
    assert cost.mca.busiest_resource == "SKLFPDivider"


@pytest.mark.parametrize(
    ("cycles", "text"), [(1, "1"), (3.04, "3"), (6.5, "6.5"), (1234.5, "1234")]
)
def test_cycles_in_words(cycles, text):
    assert cycles_text(cycles) == text


def test_an_instruction_that_the_model_lacks_spoils_only_its_loop():
    require("llvm-mca")
    bodies = [LoopBody(assemble(text)) for text in ("vaddps %zmm0, %zmm1, %zmm2; jne top", SUM)]
    wide, plain = analyse_loops(bodies, "x86_64", mca_model="znver3")
    assert (wide.mca, wide.mix.flops) == (None, 16)
    assert re.match(r"version \d+ is too old for an instruction.* znver3 ", wide.no_mca_reason)
    assert plain.mca.model == "znver3"


def test_a_cpu_that_llvm_mca_does_not_know_is_named():
    require("llvm-mca")
    assert "too old to have a model of znver99" in cost_of(SUM, mca_model="znver99").no_mca_reason


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (None, "not installed"),
        ("", "switched off"),
        ("false", "does not answer as llvm-mca does"),
        ("echo", "does not answer as llvm-mca does"),
        ("no-such-program", "names no program"),
    ],
)
def test_the_reason_for_no_answer(monkeypatch, tmp_path, program, reason):
    body = LoopBody(assemble(SUM))
    monkeypatch.setenv(PROGRAM_VARIABLE, program or "")
    if program is None:
        monkeypatch.delenv(PROGRAM_VARIABLE)
        monkeypatch.setenv("PATH", str(tmp_path))
    (cost,) = analyse_loops([body], "x86_64", mca_model="skylake")
    assert (cost.mca, cost.cycles) == (None, 3)
    assert reason in cost.no_mca_reason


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
@pytest.mark.parametrize(("arrays", "cycles"), [(1, 32 / 8), (2, 64 / 12), (3, 96 / 12)])
def test_streams_side_by_side_share_the_rate_of_several(arrays, cycles):
    first, memory = MACHINE.levels
    machine = replace(MACHINE, levels=(first, replace(memory, streams_bytes_per_cycle=12)))
    loads = "".join(f"vmovups (%r{8 + n}, %rax), %ymm0;" for n in range(arrays))
    cost = cost_of(loads + "add $32, %rax; jne top")
    assert predict(cost, machine, 2**30).cycles == pytest.approx(cycles)


def test_blocked_work_is_bound_by_the_core_or_by_its_data():
    assert predict_work(1e9, MACHINE, 2**20).cycles == 1e9
    assert predict_work(1e3, MACHINE, 2**20).cycles == 2**20 / 8
