"""Findings on how a loop walks through memory."""

from profile_codelet.profiler.analysis.cost.prediction import traffic_cycles
from profile_codelet.profiler.analysis.cost.streams import LINE_BYTES
from profile_codelet.profiler.analysis.findings.hot_loops import Advice, HotLoop
from profile_codelet.profiler.machine.ceilings import level_of
from profile_codelet.profiler.model.cost import LoopCost, Stream, cycles_text
from profile_codelet.profiler.model.diagnosis import Finding
from profile_codelet.profiler.model.machine import Level

_LEAST_WASTE = 4
"""Bytes moved for each byte used."""
_LEAST_WASTE_FAR_APART = 2
"""Where the step is known to skip whole lines, prefetchers make up for less."""
_ALIASING_STEP_BYTES = 1024
_TILE_FLOPS_PER_VALUE = 8
_LEAST_GATHER_SPEEDUP = 2.0
_USUAL_LAST_CACHE = Level("L3", None, 50, 15, 16, 12, 6)
"""Stands in for the probe's figures."""

_INTERCHANGE: Advice = {
    "c": "Swap the loops so that the innermost one runs along the last index, or store the data "
    "so that what it reads lies side by side (transposed, or one array per field).",
    "fortran": "Swap the loops so that the innermost one runs along the first index, or store "
    "the array transposed; declare dummy arrays contiguous.",
    "rust": "Swap the loops so that the innermost one walks a slice in order, or store the data "
    "so that what it reads lies side by side (transposed, or one Vec per field).",
    "numba": "Swap the loops so that the innermost one runs along the last index (the first, for "
    "Fortran order), or pass np.ascontiguousarray of the transposed or sliced array.",
}
_UNGATHER: Advice = {
    "c": "If the elements can lie side by side, store them so: one array per field, or sorted in "
    "the order of use.",
    "numba": "An index that could be negative makes Numba gather: index with the variable of a "
    "range from 0, slicing the array first. Else store the elements in the order of use.",
}
_FLATTEN: Advice = {
    "c": "Keep the items in an array, in the order of their visits, or follow several independent "
    "chains in the same loop so that their loads overlap."
}


def wasteful_streams(loop: HotLoop) -> list[Stream]:
    """Those that use little of the lines they bring in, if that can hold the loop back."""
    streams, mix = list(filter(_wastes_lines, loop.cost.streams)), loop.cost.mix
    values = sum(max(1, 8 * stream.access_bytes // (mix.element_bits or 64)) for stream in streams)
    # A register tile picks values from far apart, but does much work on each.
    if not loop.is_scalar and mix.flops >= _TILE_FLOPS_PER_VALUE * values:
        return []
    waiting = traffic_cycles(streams, _last_cache(loop))
    return streams if waiting >= loop.cost.throughput_cycles else []


def _wastes_lines(stream: Stream) -> bool:
    if stream.pattern not in ("strided", "runtime_stride"):
        return False
    far_apart = abs(stream.stride_bytes or 0) > stream.moved_bytes
    least = _LEAST_WASTE_FAR_APART if far_apart else _LEAST_WASTE
    return stream.moved_bytes >= least * stream.used_bytes


def stride(loop: HotLoop) -> Finding | None:
    streams = wasteful_streams(loop)
    if not streams or loop.cost.mix.calls:
        return None
    worst = max(streams, key=lambda stream: (stream.pattern == "strided", stream.moved_bytes))
    level, bound, caveat = _last_cache(loop), loop.entry.figures.bound, None
    if bound in ("cache", "memory", "memory_latency") and (before := loop.measured.cycles):
        # The probe's scattered loads overlap and have huge pages, so they miss most of this cost.
        if bound != "cache" and loop.program.ceilings:
            level = level_of(loop.program.ceilings, -1)
    else:
        before = max(loop.cost.cycles, traffic_cycles(loop.cost.streams, level))
        caveat = (
            f"The estimate assumes data in {level.name}: the gain is larger from memory, and "
            f"smaller from L1{' or with a short step' if worst.stride_bytes is None else ''}."
        )
    title, evidence = "Stride wastes cache lines", _evidence_of_waste(loop, worst)
    speedup = before / _cycles_in_order(loop.cost, level)
    return loop.finding("stride", title, evidence, _INTERCHANGE, speedup, caveat)


def _cycles_in_order(cost: LoopCost, level: Level) -> float:
    used_bytes = sum(stream.used_bytes for stream in cost.streams)
    cycles = max(cost.throughput_cycles, used_bytes / level.read_bytes_per_cycle)
    if cost.chain and cost.chain.kind in ("recurrence", "chase"):
        return max(cycles, cost.chain.cycles)
    return cycles


def _evidence_of_waste(loop: HotLoop, worst: Stream) -> str:
    access = loop.quoted(worst.addresses[0])
    share = f"{worst.used_bytes:,} of every {worst.moved_bytes:,} bytes that the caches bring in"
    if worst.stride_bytes is None:
        return (
            f"{access} moves by a step that is set at run time, such as the length of a row. "
            f"If that is a cache line or more, the loop uses {share}."
        )
    evidence = f"{access} moves {abs(worst.stride_bytes):,} bytes per iteration and uses {share}."
    lines = max(1, worst.moved_bytes // LINE_BYTES)  # An unrolled loop takes several steps.
    if worst.stride_bytes % (lines * _ALIASING_STEP_BYTES):
        return evidence
    return f"{evidence} Such a round step also crowds those lines into a few sets of each cache."


def gather(loop: HotLoop) -> Finding | None:
    cost = loop.cost
    speedup = cost.cycles / cost.ungathered_cycles
    if not cost.mix.gathers or speedup < _LEAST_GATHER_SPEEDUP:
        return None
    evidence = (
        f"It gathers or scatters {cost.mix.gathers} of its vectors lane by lane: an estimated "
        f"{cycles_text(cost.cycles)} cycles per iteration, against "
        f"{cycles_text(cost.ungathered_cycles)} with plain loads and stores."
    )
    return loop.core_finding("gather", "Gathers in the loop", evidence, _UNGATHER, speedup)


def pointer_chase(loop: HotLoop) -> Finding | None:
    cost, chain = loop.cost, loop.cost.chain
    chased = [stream for stream in cost.streams if stream.pattern == "chase"]
    if chain is None or not chased or cost.mix.calls or chain.cycles < 2 * cost.throughput_cycles:
        return None
    # The stream also holds the loads of the item's other fields.
    link = next(address for address in chased[0].addresses if address in chain.addresses)
    evidence = (
        f"{loop.quoted(link)} loads what the next iteration's address is made from, so no loads "
        f"overlap: an estimated {cycles_text(chain.cycles)} cycles each even in L1."
    )
    speedup = cost.cycles / cost.throughput_cycles
    return loop.finding("pointer_chase", "Pointer chase", evidence, _FLATTEN, speedup)


def _last_cache(loop: HotLoop) -> Level:
    ceilings = loop.program.ceilings
    return level_of(ceilings, -2) if ceilings and len(ceilings.levels) > 2 else _USUAL_LAST_CACHE
