"""Findings on accesses that are not side by side."""

import math

from profile_codelet.profiler.analysis.bounds.supply import level_holding
from profile_codelet.profiler.analysis.cost.prediction import traffic_cycles
from profile_codelet.profiler.analysis.cost.streams import LINE_BYTES
from profile_codelet.profiler.analysis.findings import cython, layouts, safety
from profile_codelet.profiler.analysis.findings.hot_loop import LEAST_SPEEDUP, HotLoop
from profile_codelet.profiler.analysis.findings.missing_options import missing_options
from profile_codelet.profiler.analysis.findings.program import Advice
from profile_codelet.profiler.machine.ceilings import level_of
from profile_codelet.profiler.model.cost import cycles_text
from profile_codelet.profiler.model.diagnosis import Finding
from profile_codelet.profiler.model.machine import Level
from profile_codelet.profiler.model.work import ArrayAccess

_LEAST_WASTE = 4
"""Bytes moved for each byte used."""
_LEAST_WASTE_FAR_APART = 2
"""Where the step skips whole lines, prefetchers make up for less."""
_ALIASING_STEP_BYTES = 1024
_TILE_FLOPS_PER_BYTE = 2
_TILE = 8
_SLOWER_THAN_THE_CORE = 1.6
_LEAST_GATHER_SPEEDUP = _VECTOR_SPEEDUP = 2.0
_USUAL_LAST_CACHE = Level("L3", None, 50, 15, 16, 12, 6)
"""Stands in for the probe's figures."""

_SWAP: Advice = {
    "c": "Swap the loops so that the innermost one runs along the last index.",
    "fortran": "Swap the loops so that the innermost one runs along the first index.",
    "rust": "Swap the loops so that the innermost one walks a slice in order.",
    "numba": "Swap the loops so that the innermost one runs along the last index (the first, for "
    "Fortran order).",
}
_RELAY: Advice = {
    "c": "Unless other hot loops need the present layout, store the data so that what this one "
    "reads lies side by side: transposed, or one array per field.",
    "numba": "Pass np.ascontiguousarray of the transposed or sliced array, made only once.",
    "cython": "Pass np.ascontiguousarray of the transposed or sliced array, made only once.",
}
_COPY = "Read from a transposed copy, made once before the nest."
_UNCHANGED = "The array must not change while the copy is in use."
_ONLY_SCRATCH = (
    "All iterations of the outer loop store to the same elements. Make sure that those are only "
    "scratch space, and that none uses what another one stores."
)
_UNGATHER: Advice = {
    "c": "If the elements can lie side by side, store them so: one array per field, or sorted in "
    "the order of use.",
    "numba": "An index that could be negative makes Numba gather: index with the variable of a "
    "range from 0, slicing the array first. Else store the elements in the order of use.",
}


def wasteful_arrays(loop: HotLoop) -> list[ArrayAccess]:
    """Those that use little of the lines they bring in, if that holds the loop back."""
    measured, cost = loop.measured, loop.cost
    wasteful = list(filter(_wastes_lines, measured.body.arrays or _arrays_in_the_code(loop)))
    # A register tile picks values from far apart, but does much work on each.
    used_bytes = sum(it.used_bytes for it in wasteful)
    if not wasteful or (not loop.is_scalar and cost.mix.flops >= _TILE_FLOPS_PER_BYTE * used_bytes):
        return []
    if measured.cycles:
        waits = loop.bound in ("cache", "memory", "memory_latency")
        waits |= layouts.has_unknown_steps(loop) and layouts.could_be_vectorised(loop)
        is_held = waits or measured.cycles > _SLOWER_THAN_THE_CORE * cost.cycles
    else:
        is_held = loop.bound is None and _waiting_cycles(loop) >= cost.throughput_cycles
    return wasteful if is_held else []


def _arrays_in_the_code(loop: HotLoop) -> list[ArrayAccess]:
    """For want of a measurement. A step that is set at run time may be of any length."""
    return [
        ArrayAccess(
            "strided",
            it.stride_bytes,
            it.used_bytes,
            it.moved_bytes,
            it.loads,
            it.stores,
            None,
            instructions=it.addresses,
        )
        for it in loop.cost.streams
        if it.pattern == "strided"
    ]


def _wastes_lines(array: ArrayAccess) -> bool:
    if array.pattern != "strided" or array.stride_bytes is None:
        return False
    far_apart = abs(array.stride_bytes) > array.moved_bytes
    least = _LEAST_WASTE_FAR_APART if far_apart else _LEAST_WASTE
    return array.moved_bytes >= least * array.used_bytes


def stride(loop: HotLoop) -> Finding | None:
    arrays = wasteful_arrays(loop)
    if not arrays or loop.cost.mix.calls:
        return None
    before, caveat = loop.measured.cycles, None
    if not before:
        before = max(loop.cost.cycles, _waiting_cycles(loop))
        caveat = (
            f"The estimate assumes data in {_last_cache(loop).name}: the gain is larger from "
            "memory, and smaller from L1."
        )
    speedup = before / _cycles_in_order(loop)
    if speedup < LEAST_SPEEDUP:
        return None
    evidence = _evidence_of_waste(loop, max(arrays, key=lambda it: it.moved_bytes))
    advice, check = _remedy(loop, arrays)
    if _needs_its_layout_known(loop) and (steps := layouts.steps_to_vectors(loop)):
        # In Numba the copy itself has a known layout, unless a signature hides it.
        steps = [it for it in steps if it.check]
        more, more_check = layouts.joined(steps)
        advice, check = (
            f"{advice} {more}".strip(),
            " ".join(filter(None, [check, more_check])) or None,
        )
    if _would_be_vectorised(loop) and (missing := missing_options(loop, False)).are_enough:
        advice += f" {missing.advice}"
    title = "Stride wastes cache lines"
    return loop.finding("stride", title, evidence, advice, speedup, caveat, check)


def _remedy(loop: HotLoop, wasteful: list[ArrayAccess]) -> tuple[str, str | None]:
    """The advice and its check. Another layout comes last: other loops may need the present one."""
    outer, arrays = loop.program.outer(loop.entry), loop.measured.body.arrays
    tie, relay = outer.dependence if outer else None, loop.worded(_RELAY)
    if loop.language == "cython" and cython.walks_last_axis(loop):
        return relay, None
    # An array of structures has no neighbours that the outer loop would come back for.
    if outer is None or (arrays and not any(it.reuse_bytes for it in wasteful)):
        return relay, None
    tile = f"Tile: do {_TILE} iterations of {outer.name} side by side in this loop"
    in_order = [it for it in arrays if it.pattern == "contiguous"]
    if tie and tie.kind in ("same_elements", "local_array"):
        if any(it.loads and it.stores for it in in_order) and not any(it.stores for it in wasteful):
            return f"{_COPY} A swap would make this loop a sum, which waits for itself.", _UNCHANGED
        if not tie.allows_swap:
            return f"{tile}, each with its own copy of what they now share.", _ONLY_SCRATCH
    if tie and tie.allows_swap is False:
        return f"{relay} Don't swap the loops: {safety.TIES[tie.kind]}.", None
    pass_bytes = sum(it.moved_bytes for it in arrays) * (loop.entry.trips or math.inf)
    if all((it.reuse_bytes or math.inf) <= 2 * pass_bytes for it in in_order):
        return loop.worded(_SWAP), safety.swap_check(tie)
    return f"{tile}. A swap would only move the stride to its other arrays.", safety.swap_check(tie)


def _cycles_in_order(loop: HotLoop) -> float:
    """The data then comes from the level that holds all of it."""
    measured, level = loop.measured, _last_cache(loop)
    footprint_bytes = measured.work.footprint_bytes
    if loop.program.ceilings and footprint_bytes:
        level = level_of(
            loop.program.ceilings, level_holding(measured.levels, footprint_bytes, True)
        )
    moving = [it for it in measured.body.arrays if _wastes_lines(it) or it.reuse_bytes is None]
    used_bytes = sum(it.used_bytes for it in moving or loop.cost.streams)
    data_cycles = used_bytes / level.read_bytes_per_cycle
    core_cycles = loop.cost.cycles / (_VECTOR_SPEEDUP if _would_be_vectorised(loop) else 1)
    if _needs_its_layout_known(loop):
        core_cycles = loop.cost.cycles / loop.lanes
    return math.hypot(data_cycles, core_cycles)


def _needs_its_layout_known(loop: HotLoop) -> bool:
    """Whether the mend is a contiguous copy, for which Numba or Cython will then vectorise."""
    if not (layouts.has_unknown_steps(loop) and layouts.could_be_vectorised(loop)):
        return False
    return (
        cython.walks_last_axis(loop) and _remedy(loop, wasteful_arrays(loop))[0] == _RELAY["numba"]
    )


def _would_be_vectorised(loop: HotLoop) -> bool:
    """Once its elements lie side by side."""
    is_plain = loop.is_scalar and loop.cost.mix.branches == 1 and loop.cost.mix.flops > 0
    return is_plain and loop.dependence is not None and loop.dependence.kind == "none"


def _evidence_of_waste(loop: HotLoop, worst: ArrayAccess) -> str:
    step_bytes = abs(worst.stride_bytes or 0)
    evidence = (
        f"{loop.quoted(loop.hottest_of(worst.instructions))} moves {step_bytes:,} bytes per "
        f"iteration and uses {worst.used_bytes:,.0f} of every {worst.moved_bytes:,.0f} bytes that "
        "the caches bring in."
    )
    lines = max(1, round(worst.moved_bytes / LINE_BYTES))  # An unrolled loop takes several steps.
    if step_bytes % (lines * _ALIASING_STEP_BYTES):
        return evidence
    return f"{evidence} Such a round step also crowds those lines into a few sets of each cache."


def gather(loop: HotLoop) -> Finding | None:
    cost = loop.cost
    speedup = loop.speedup_to(cost.ungathered_cycles)
    if not cost.mix.gathers or speedup < _LEAST_GATHER_SPEEDUP or _only_copies(loop):
        return None
    evidence = (
        f"It gathers or scatters {cost.mix.gathers} of its vectors lane by lane: an estimated "
        f"{cycles_text(cost.cycles)} cycles per iteration, against "
        f"{cycles_text(cost.ungathered_cycles)} with plain loads and stores."
    )
    return loop.core_finding("gather", "Gathers in the loop", evidence, _UNGATHER, speedup)


def _only_copies(loop: HotLoop) -> bool:
    """Such a loop is what puts the elements side by side."""
    stores_in_order = any(it.stores and it.pattern == "contiguous" for it in loop.cost.streams)
    return stores_in_order and not loop.cost.mix.flops


def _waiting_cycles(loop: HotLoop) -> float:
    return traffic_cycles(loop.cost.streams, _last_cache(loop))


def _last_cache(loop: HotLoop) -> Level:
    ceilings = loop.program.ceilings
    return level_of(ceilings, -2) if ceilings and len(ceilings.levels) > 2 else _USUAL_LAST_CACHE
