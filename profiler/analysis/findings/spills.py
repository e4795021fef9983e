"""The finding on a register tile that is too large."""

from profile_codelet.profiler.analysis.findings.hot_loop import HotLoop
from profile_codelet.profiler.model.cost import cycles_text
from profile_codelet.profiler.model.diagnosis import Finding

_LEAST_SPEEDUP = 1.2
_LEAST_SPILL_STORES = 2
"""Reloads alone are cheap, and one store is usually a counter."""

_FEWER_VALUES = "Keep fewer sums at once: make the tile or the unrolling smaller."


def spills(loop: HotLoop) -> Finding | None:
    """A long formula spills too, but nothing short of rewriting it mends that."""
    cost, mix, chain = loop.cost, loop.cost.mix, loop.cost.chain
    speedup = loop.speedup_to(cost.unspilled_cycles)
    # Registers are saved round a call whatever the pressure on them.
    if mix.spill_stores < _LEAST_SPILL_STORES or mix.calls or speedup < _LEAST_SPEEDUP:
        return None
    if chain is None or chain.kind != "reduction" or set(cost.spills).isdisjoint(chain.addresses):
        return None
    evidence = (
        f"Each iteration stores to the stack {mix.spill_stores} times and loads from it "
        f"{mix.spill_loads} times, in {mix.instructions} instructions: an estimated "
        f"{cycles_text(cost.cycles)} cycles, against {cycles_text(cost.unspilled_cycles)} without."
    )
    return loop.core_finding("spills", "Registers spill", evidence, _FEWER_VALUES, speedup)
