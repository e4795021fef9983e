"""Cycles from the probe's timings, on the made-up core of tests/support/core_timings.py."""

import subprocess
from dataclasses import replace

import pytest

from profile_codelet.profiler.analysis.cost.loop import LoopBody, analyse_loops
from profile_codelet.profiler.analysis.cost.pace import CHAIN_LIMIT, PEAK_LIMIT, WINDOW_LIMIT
from profile_codelet.profiler.model.cost import McaCost
from profile_codelet.profiler.model.diagnosis import LoopAnalysis
from profile_codelet.reports.sections.loop_cost import cost_facts
from tests.support.assembly import assemble
from tests.support.core_timings import TIMINGS, ceilings_with

END = "; dec %rcx; jne top"


def cost_of(text, ceilings=None, architecture="x86_64"):
    body = LoopBody(assemble(text, architecture))
    ceilings = ceilings or ceilings_with()
    return analyse_loops([body], architecture, ceilings=ceilings, with_mca=False)[0]


def times(count, text):
    return ";".join(text.format(n=n, at=64 * n) for n in range(count))


def fmas(bank):
    return times(12, f"vfmadd231ps %{bank}14, %{bank}15, %{bank}{{n}}")


ADDS = times(12, "vaddps %ymm14, %ymm15, %ymm13")
MULTIPLIES = times(12, "vmulps %ymm14, %ymm15, %ymm13")
SHUFFLES = times(12, "vshufps $1, %ymm14, %ymm15, %ymm13")


@pytest.mark.parametrize(
    ("text", "cycles", "limit"),
    [
        (fmas("ymm"), 6, "FMAs on vector units 0, 1"),
        (fmas("zmm"), 12, "FMAs on vector units 0, 1"),
        (f"{fmas('ymm')}; {ADDS}", 6, "FMAs on vector units 0, 1"),
        (f"{fmas('ymm')}; {MULTIPLIES}", 12, "FMAs on vector units 0, 1"),
        (f"{MULTIPLIES}; {SHUFFLES}", 8, "multiplies on vector units 0, 1, 2"),
        (f"{MULTIPLIES}; {SHUFFLES}; {ADDS}", 9, "multiplies on vector units 0, 1, 2, 3"),
        (times(4, "vpermps %ymm14, %ymm15, %ymm13"), 8, "shuffles on vector units 1, 2"),
        (times(3, "vdivps %ymm14, %ymm15, %ymm13"), 9, "divider"),
        (times(12, "mov {at}(%rdi), %rax"), 4, "load units"),
        (times(12, "vbroadcastss {at}(%rdi), %ymm0"), 6, "vector load units"),
        (times(12, "vmovaps %zmm0, {at}(%rdi)"), 24, "vector store units"),
        (times(6, "mov {at}(%rdi), %rax; mov %rdx, {at}(%rsi)"), 4, "loads and stores together"),
        (times(23, "mov %rdx, %rax"), 4, "instruction dispatch"),
        (times(11, "lea 1(%rdx), %rax"), 3, "integer units"),
        ("jmp 1f; nop; 1: jmp 2f; nop; 2: nop", 5, "taken branches"),
        ("vaddps (%rdi), %ymm0, %ymm0", 2, CHAIN_LIMIT),
        ("vfmadd231ps %ymm1, %ymm2, %ymm0", 4, CHAIN_LIMIT),
        ("vfmadd213ps %ymm1, %ymm2, %ymm0", 5, CHAIN_LIMIT),
        ("vaddss (%rdi), %xmm1, %xmm0; vmovss %xmm0, (%rdi)", 9 + 2, CHAIN_LIMIT),
        ("imul (%rdi), %rax; mov %rax, (%rdi); mov $3, %eax", 0 + 3, CHAIN_LIMIT),
        ("vmovq %xmm0, %rax; vmovq %rax, %xmm0", 6, CHAIN_LIMIT),
        ("mov (%rax), %rax", 4, CHAIN_LIMIT),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_limit_and_its_cycles(text, cycles, limit):
    cost = cost_of(text + END)
    assert (cost.cycles, cost.limit) == (pytest.approx(cycles), limit)
    assert cost.is_measured


def test_what_a_change_would_cost_is_from_the_same_timings():
    divide = cost_of("vdivps %ymm1, %ymm0, %ymm0" + END)
    assert (divide.cycles, divide.undivided_cycles) == (11, 3)
    cleared = "vpcmpeqd %ymm4, %ymm4, %ymm3; vxorps %xmm0, %xmm0, %xmm0;"
    gather = cost_of(cleared + "vgatherdps %ymm3, (%rdi, %ymm1, 4), %ymm0" + END)
    assert (gather.cycles, gather.limit, gather.ungathered_cycles) == (10, "gathers", 1)
    spill = cost_of("vaddps (%rsp), %ymm1, %ymm0; vmovups %ymm0, (%rsp)" + END)
    assert (spill.cycles, spill.unspilled_cycles) == (11, 2)


@pytest.mark.parametrize(("window", "cycles"), [(10, 150), (30, 90), (400, 30)])
def test_long_iterations_overlap_as_far_as_the_window_reaches(window, cycles):
    chain = "vmovaps %ymm1, %ymm0;" + times(60, "vmulps %ymm2, %ymm0, %ymm0")
    cost = cost_of(chain + END, ceilings_with(replace(TIMINGS, window_instructions=window)))
    assert cost.cycles == pytest.approx(cycles, rel=0.05)
    assert (cost.throughput_cycles, cost.limit == WINDOW_LIMIT) == (30, cycles > 30)


def test_a_mask_that_is_set_anew_ties_no_gather_to_the_one_before():
    text = "kmovw %k1, %k2; vxorps %xmm0, %xmm0, %xmm0; vgatherdps (%rdi, %ymm1, 4), %ymm0{%k2}"
    cost = cost_of(text + END)
    assert (cost.cycles, cost.limit) == (10, "gathers")


@pytest.mark.parametrize(("skipped", "fetched", "cycles"), [(0, 8, 1), (60, 8, 2), (60, None, 1)])
def test_a_loop_across_two_blocks_of_code(skipped, fetched, cycles):
    moved = assemble("nop;" * skipped + "1: add %rdx, %rax; add %rdx, %rbx; dec %rcx; jne 1b")
    ceilings = ceilings_with(replace(TIMINGS, fetch_instructions=fetched))
    body = LoopBody(moved[skipped:])
    assert analyse_loops([body], "x86_64", ceilings=ceilings, with_mca=False)[0].cycles == cycles


@pytest.mark.parametrize("timings", [TIMINGS, None])
@pytest.mark.parametrize(
    "text", [fmas("zmm").replace("ps", "pd"), f"{fmas('ymm')}; {ADDS}"], ids=["wide", "with adds"]
)
def test_no_estimate_is_above_the_peak(text, timings):
    ceilings = ceilings_with(timings, flops_per_cycle=(4, 16, 32, 32))
    cost = cost_of(text + END, ceilings)
    least = min(cost.cycles, cost.throughput_cycles, cost.unspilled_cycles, cost.undivided_cycles)
    gflops = cost.mix.flops / least * ceilings.clock_ghz
    assert gflops <= ceilings.peak_gflops(cost.mix.element_bits) * (1 + 1e-9)


def test_the_peak_is_named_where_it_sets_the_pace():
    cost = cost_of(fmas("zmm") + END, ceilings_with(None, flops_per_cycle=(4, 16, 32, 32)))
    assert (cost.cycles, cost.limit, cost.is_measured) == (12, PEAK_LIMIT, False)


def test_vectors_wider_than_any_that_were_timed_go_through_in_parts():
    narrow = tuple(it for it in TIMINGS.instructions if it.vector_bits <= 128)
    assert cost_of(ADDS + END, ceilings_with(replace(TIMINGS, instructions=narrow))).cycles == 12


def test_a_kind_that_was_not_timed_is_a_generic_core_s():
    cost = cost_of("vsqrtps %ymm0, %ymm0" + END)
    assert (cost.cycles, cost.is_measured) == (18, True)


def test_aarch64_takes_only_its_own_timings_and_a_pair_is_two_loads():
    text = times(6, "ldp q0, q1, [x0, {at}]") + "; subs x2, x2, 1; b.ne top"
    assert not cost_of(text, architecture="aarch64").is_measured
    own = ceilings_with(replace(TIMINGS, architecture="aarch64"))
    assert cost_of(text, own, "aarch64").cycles == 6


def test_no_process_is_started_without_llvm_mca_s_opinion(monkeypatch):
    body = LoopBody(assemble(ADDS + END))
    monkeypatch.delattr(subprocess, "Popen")
    (cost,) = analyse_loops([body], "x86_64", ceilings=ceilings_with(), with_mca=False)
    assert (cost.cycles, cost.mca, cost.no_mca_reason) == (6, None, None)


def test_a_report_says_where_the_timings_came_from_and_why_llvm_mca_is_silent():
    def facts(cost):
        return dict(cost_facts(LoopAnalysis(0, 0, 50, 100, cost), None).items)

    measured = replace(cost_of(ADDS + END), no_mca_reason="it is switched off")
    assert facts(measured)["Timings"].startswith("measured")
    assert facts(measured)["llvm-mca"] == "no answer: it is switched off"
    assert "generic core" in facts(replace(measured, is_measured=False))["Timings"]
    released = replace(measured, is_measured=None, mca=McaCost("znver3", 6, "Zn3FPP0"))
    assert "llvm-mca's tables" in facts(released)["Timings"]
    assert "its model znver3" in facts(released)["llvm-mca"]
    generic = replace(measured, mca=McaCost("generic", 6, "SBPort1"))
    assert "too old for this CPU" in facts(generic)["llvm-mca"]
