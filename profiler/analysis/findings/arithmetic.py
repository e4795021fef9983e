"""Findings on slow arithmetic: sums that wait for themselves, and divides."""

from profile_codelet.profiler.analysis.findings.hot_loops import Advice, HotLoop
from profile_codelet.profiler.analysis.findings.memory import wasteful_streams
from profile_codelet.profiler.model.cost import cycles_text
from profile_codelet.profiler.model.diagnosis import Finding

_LEAST_SPEEDUP = 1.4
_LEAST_VECTOR_SPEEDUP = 1.9
"""A vector sum is already near what the caches can feed it."""

REORDER: Advice = {
    "c": "Let the compiler reorder the sum: #pragma omp simd reduction(+:sum) with "
    "-fopenmp-simd, or -O3 -ffast-math; or keep several partial sums. Rounding will change.",
    "fortran": "Let the compiler reorder the sum: !$omp simd reduction(+:total) with "
    "-fopenmp-simd, or -O3 -ffast-math. Rounding will change.",
    "rust": "Keep several partial sums: go through chunks_exact(16) with an array of 16 "
    "accumulators, and add those up at the end. Rounding will change.",
    "numba": "Let the compiler reorder the sum: @njit(fastmath={'reassoc', 'contract'}). "
    "Rounding will change.",
}
_IN_A_REGISTER = "Accumulate in a local variable, and store it after the loop. "
_MORE_ACCUMULATORS: Advice = {
    "c": "Keep four or more vector accumulators, as an array of partial sums; Clang does so by "
    "itself.",
    "rust": "Make the array of partial sums four times as long.",
    "numba": "Work on several rows, or several parts of the array, at once, each with its own sum.",
}
_FLOAT_DIVIDE: Advice = {
    "c": "If the divisor is the same throughout, multiply by its reciprocal, taken before the loop "
    "(-freciprocal-math does so; the last bit may change). Else share one divide among terms.",
    "rust": "If the divisor is the same throughout, multiply by its recip(), taken before the "
    "loop (the last bit may change). Else share one divide among terms.",
    "numba": "If the divisor is the same throughout, multiply by its reciprocal, taken before the "
    "loop (fastmath={'arcp'} does so; the last bit may change). Else share one divide among terms.",
}
_INTEGER_DIVIDE: Advice = {
    "c": "Make the divisor a compile-time constant or a power of two, or replace the divide or "
    "remainder of an index by a counter that wraps round."
}
_SQUARE_ROOT: Advice = {
    "c": "Compare squares where the root itself is not needed, or use single precision if it is "
    "accurate enough."
}


def reduction(loop: HotLoop) -> Finding | None:
    cost, chain = loop.cost, loop.cost.chain
    if chain is None or chain.kind != "reduction" or cost.mix.calls:
        return None
    # Spills and strides have findings of their own, whose mends come first.
    if not set(cost.spills).isdisjoint(chain.addresses) or wasteful_streams(loop):
        return None
    least = _LEAST_SPEEDUP if loop.is_scalar else _LEAST_VECTOR_SPEEDUP
    if chain.cycles < least * cost.throughput_cycles:
        return None
    speedup = cost.cycles / cost.throughput_cycles
    link = loop.quoted(max(chain.addresses, key=lambda address: loop.body.heat[address]))
    evidence = (
        f"Each iteration waits an estimated {cycles_text(chain.cycles)} cycles for the one before "
        f"({link}{', through memory' if chain.through_memory else ''}), "
        f"while its instructions need only {cycles_text(cost.throughput_cycles)}."
    )
    kind, title, advice = "reduction", "Scalar reduction bound by latency", REORDER
    if not loop.is_scalar:
        kind, title, advice = "accumulators", "Too few vector accumulators", _MORE_ACCUMULATORS
    elif all(stream.pattern == "contiguous" for stream in cost.streams):
        speedup = max(speedup, loop.lanes)
    if chain.through_memory:
        advice = {language: _IN_A_REGISTER + text for language, text in advice.items()}
    return loop.core_finding(kind, title, evidence, advice, speedup)


def divide(loop: HotLoop) -> Finding | None:
    cost, mix = loop.cost, loop.cost.mix
    speedup = cost.cycles / cost.undivided_cycles
    if not mix.divides or speedup < _LEAST_SPEEDUP:
        return None
    name, count, advice = "divide", mix.divides - mix.square_roots, _FLOAT_DIVIDE
    if mix.integer_divides:
        name, count, advice = "integer divide", mix.integer_divides, _INTEGER_DIVIDE
    elif not count:
        name, count, advice = "square root", mix.square_roots, _SQUARE_ROOT
    evidence = (
        f"With {count} {name}{'s' * (count > 1)}, an iteration takes an estimated "
        f"{cycles_text(cost.cycles)} cycles; with multiplies instead it would take "
        f"{cycles_text(cost.undivided_cycles)}."
    )
    title = f"{name.capitalize()} in the loop"
    return loop.core_finding("divide", title, evidence, advice, speedup)
