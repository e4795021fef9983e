"""Findings on values that live on the stack instead of in registers."""

import re

from profile_codelet.profiler.analysis.findings.hot_loops import Advice, HotLoop
from profile_codelet.profiler.model.cost import cycles_text
from profile_codelet.profiler.model.diagnosis import Finding

_LEAST_SPEEDUP = 1.2
_LEAST_SPILL_STORES = 2
"""Reloads alone are cheap, and one store is usually a counter."""
_UNOPTIMISED_SPEEDUP = 3.0
"""A rule of thumb: the code that an optimiser would make cannot be seen in code that had none."""
_UNOPTIMISED_STACK_SHARE = 0.3
_UNOPTIMISED_MOST_REGISTERS = 10
_REGISTER = re.compile(r"\b(?:[xyz]mm(\d+)|[re]([abcd]x|[sd]i)|r(\d+)[dwb]?|[xwsdqv](\d+))\b")

_FEWER_VALUES: Advice = {
    "c": "Keep fewer values alive at once: make the tile or the unrolling smaller, or split the "
    "loop in two."
}
_OPTIMISE: Advice = {
    "c": "Build with -O2 or -O3; -g can stay.",
    "rust": "Build with cargo build --release (or rustc -O); debug = true can stay.",
    "numba": "Remove debug=True, and unset NUMBA_OPT.",
}


def spills(loop: HotLoop) -> Finding | None:
    cost, mix = loop.cost, loop.cost.mix
    speedup = cost.cycles / cost.unspilled_cycles
    # Registers are saved round a call whatever the pressure on them.
    if mix.spill_stores < _LEAST_SPILL_STORES or mix.calls or speedup < _LEAST_SPEEDUP:
        return None
    evidence = (
        f"Each iteration stores to the stack {mix.spill_stores} times and loads from it "
        f"{mix.spill_loads} times, in {mix.instructions} instructions: an estimated "
        f"{cycles_text(cost.cycles)} cycles, against {cycles_text(cost.unspilled_cycles)} without."
    )
    return loop.core_finding("spills", "Registers spill", evidence, _FEWER_VALUES, speedup)


def unoptimised(loop: HotLoop) -> Finding | None:
    mix = loop.cost.mix
    accesses = mix.spill_loads + mix.spill_stores
    levels = re.findall(r"(?<!\S)-O(\S*)", loop.function.function.producer or "")
    if (levels and levels[-1] != "0") or not mix.spill_stores:
        return None
    # Few compilers record their flags, so the code is the evidence: all on the stack, with
    # registers to spare.
    registers = {
        match for entry in loop.body.instructions for match in _REGISTER.findall(entry.text)
    }
    if accesses < _UNOPTIMISED_STACK_SHARE * mix.instructions or (
        len(registers) > _UNOPTIMISED_MOST_REGISTERS
    ):
        return None
    evidence = (
        f"Its variables live on the stack ({accesses} accesses in {mix.instructions} instructions) "
        "though registers are free, as in code built with -O0."
    )
    caveat = "The estimate is a rule of thumb, and less holds if the loop is waiting on memory."
    title = "Built without optimisation"
    return loop.core_finding(
        "unoptimised", title, evidence, _OPTIMISE, _UNOPTIMISED_SPEEDUP, caveat
    )
