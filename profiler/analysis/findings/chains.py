"""Findings on iterations that wait for one another: sums, and recurrences."""

from profile_codelet.profiler.analysis.cost.loop import CHAIN_LIMIT
from profile_codelet.profiler.analysis.findings import layouts, safety, trips
from profile_codelet.profiler.analysis.findings.arithmetic import (
    RECIPROCAL,
    needless_divides,
)
from profile_codelet.profiler.analysis.findings.hot_loop import HotLoop
from profile_codelet.profiler.analysis.findings.missing_options import missing_options
from profile_codelet.profiler.analysis.findings.program import Advice, MeasuredRow
from profile_codelet.profiler.analysis.findings.strides import wasteful_arrays
from profile_codelet.profiler.model.cost import Chain, cycles_text
from profile_codelet.profiler.model.diagnosis import Finding

_LEAST_SPEEDUP = 1.4
_LEAST_VECTOR_SPEEDUP = 1.9
"""A vector sum is already near what the caches can feed it."""
_CLEARLY_SLOWER = 1.3
_LEAST_TRIPS = 48
"""A core overlaps the sums of shorter loops by itself, and adding up the lanes costs as much."""
SIDE_BY_SIDE = 4

_PARTIAL_SUMS: Advice = {
    "c": "Keep four or more partial sums, and add them up after the loop.",
    "rust": "Keep several partial sums: go through chunks_exact(16) with an array of 16 "
    "accumulators, and add those up at the end.",
}
_SIMD_SUM: Advice = {
    "c": "#pragma omp simd reduction(+:sum)",
    "fortran": "!$omp simd reduction(+:total)",
}
_IN_A_REGISTER = "Accumulate in a local variable, and store it after the loop. "
_MORE_ACCUMULATORS: Advice = {
    "c": "Keep four or more vector accumulators, as an array of partial sums.",
    "rust": "Make the array of partial sums four times as long.",
    "numba": "Work on several rows, or several parts of the array, at once, each with its own sum.",
}


def reduction(loop: HotLoop) -> Finding | None:
    cost, chain = loop.cost, loop.cost.chain
    if chain is None or chain.kind != "reduction" or cost.mix.calls:
        return None
    # Spills and strides have findings of their own, whose mends come first.
    if not set(cost.spills).isdisjoint(chain.addresses) or wasteful_arrays(loop):
        return None
    least = _LEAST_SPEEDUP if loop.is_scalar else _LEAST_VECTOR_SPEEDUP
    if not _is_waiting(loop, least) or (loop.dependence and loop.dependence.is_seen):
        return None
    if loop.is_scalar and not _is_long(loop):
        return None
    speedup, check = loop.speedup_to(cost.throughput_cycles), safety.REORDERED
    kind, title = "reduction", "Scalar reduction bound by latency"
    if not loop.is_scalar:
        kind, title = "accumulators", "Too few vector accumulators"
        advice = loop.worded(_MORE_ACCUMULATORS)
    elif is_in_order(loop) and cost.mix.branches == 1:
        speedup, (advice, check) = max(speedup, loop.lanes), reordering(loop)
    else:
        advice = loop.worded(_PARTIAL_SUMS)
    advice = _IN_A_REGISTER * chain.through_memory + advice
    return loop.core_finding(kind, title, _evidence(loop, chain), advice, speedup, check=check)


def _is_long(loop: HotLoop) -> bool:
    """Sums through an index are mostly over the short rows of a sparse matrix."""
    if loop.entry.trips:
        return loop.entry.trips >= _LEAST_TRIPS
    is_indexed = any(it.pattern in ("indirect", "irregular") for it in loop.cost.streams)
    return not (is_indexed or trips.is_short(loop))


def is_in_order(loop: HotLoop) -> bool:
    """Whether all its arrays are walked element by element."""
    arrays = loop.measured.body.arrays or loop.cost.streams
    return all(it.pattern == "contiguous" for it in arrays)


def reordering(loop: HotLoop) -> tuple[str, str]:
    """The advice that lets a sum be vectorised, and its check."""
    statement = loop.program.directives(loop.entry)
    if loop.language in ("numba", "cython"):
        advice, check = layouts.joined(layouts.steps_to_vectors(loop))
        return advice or loop.worded(_PARTIAL_SUMS), check or safety.REORDERED
    options = loop.options
    has_directive = "simd" in statement
    is_allowed = options.may_reorder or (has_directive and options.obeys_simd_directives)
    missing = missing_options(loop, needs_fast_math=not is_allowed)
    if loop.language == "rust" or (is_allowed and not missing.are_enough):
        return loop.worded(_PARTIAL_SUMS), safety.REORDERED
    if is_allowed:
        return missing.advice, safety.REORDERED
    one_loop = "" if options.obeys_simd_directives else "-fopenmp-simd"
    if not has_directive:
        one_loop = " with ".join(filter(None, [loop.worded(_SIMD_SUM), one_loop]))
    advice = f"{missing.advice} In place of -ffast-math, {one_loop} reorders this sum alone."
    return advice, missing.check or safety.REORDERED


def recurrence(loop: HotLoop) -> Finding | None:
    cost, chain = loop.cost, loop.cost.chain
    if chain is None or chain.kind != "recurrence" or cost.mix.calls:
        return None
    if not _is_waiting(loop, _LEAST_SPEEDUP) or loop.bound not in ("dependency", "core", None):
        return None
    evidence = _evidence(loop, chain)
    if outer := free_outer_loop(loop):
        speedup = min(SIDE_BY_SIDE, loop.speedup_to(cost.throughput_cycles))
        advice = (
            f"Interleave: do {SIDE_BY_SIDE} or more iterations of {outer.name} side by side in "
            "this loop, each with its own variables; or interchange the two loops."
        )
        is_free = outer.dependence is not None and outer.dependence.is_free
        title = (
            f"Latency-bound recurrence; the outer loop {'is' if is_free else 'may be'} independent"
        )
        check = safety.independence_check(outer.dependence, outer.name)
        return loop.core_finding("outer_loop", title, evidence, advice, speedup, check=check)
    slow = [it for it in loop.operations if it.divisor and it.address in chain.addresses]
    needless = {it.address for it in needless_divides(loop) if it.kind == "divide"}
    if not slow or not needless.issuperset(it.address for it in slow):
        return None
    evidence += " A divide on that chain is by a value that stays the same."
    title, speedup = "Recurrence waits for a divide", loop.speedup_to(cost.undivided_cycles)
    advice, check = RECIPROCAL, safety.RECIPROCAL
    return loop.core_finding("recurrence", title, evidence, advice, speedup, check=check)


def free_outer_loop(loop: HotLoop) -> MeasuredRow | None:
    """The loop around it, if it has iterations to spare and no dependence was seen in it."""
    outer = loop.program.outer(loop.entry)
    tie = outer.dependence if outer else None
    if outer is None or tie is None or tie.is_seen or tie.kind == "call":
        return None
    return outer if (outer.trips or 0) >= SIDE_BY_SIDE else None


def _is_waiting(loop: HotLoop, least_ratio: float) -> bool:
    cost = loop.cost
    if cost.chain is None or cost.limit != CHAIN_LIMIT:
        return False
    # The core may overlap the chains of one entry and the next.
    if 0 < loop.measured.cycles < _CLEARLY_SLOWER * cost.throughput_cycles:
        return False
    return loop.measured.is_chained and cost.chain.cycles >= least_ratio * cost.throughput_cycles


def _evidence(loop: HotLoop, chain: Chain) -> str:
    measured = f", and takes {cycles_text(loop.measured.cycles)}" if loop.measured.cycles else ""
    return (
        f"Each iteration waits an estimated {cycles_text(chain.cycles)} cycles for the one before "
        f"({loop.quoted(loop.hottest_of(chain.addresses))}"
        f"{', through memory' if chain.through_memory else ''}){measured}; its instructions need "
        f"only {cycles_text(loop.cost.throughput_cycles)}."
    )
