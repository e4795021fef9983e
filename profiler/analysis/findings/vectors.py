"""Findings on loops that leave vector lanes unused."""

from collections.abc import Iterator

from profile_codelet.profiler.analysis.findings import arithmetic, memory
from profile_codelet.profiler.analysis.findings.hot_loops import Advice, HotLoop
from profile_codelet.profiler.model.diagnosis import Finding

_LANE_EFFICIENCY = 0.5
"""Loads, stores and the ends of the loop keep a vector loop from gaining all its lanes."""
_MOST_LANES = 8

_VECTORISE: Advice = {
    "c": "Build with -O3 -march=native and mark the pointers restrict, or put #pragma omp simd "
    "on the loop. -fopt-info-vec-missed (Clang: -Rpass-analysis=loop-vectorize) says why not.",
    "fortran": "Build with -O3 -march=native, or put !$omp simd on the loop. "
    "-fopt-info-vec-missed says why not.",
    "rust": "Iterate over zipped slices, so that no bounds are checked in the loop, and build with "
    "-C opt-level=3 -C target-cpu=native.",
    "numba": "Index contiguous arrays with the variable of a range from 0, slicing them first if "
    "need be, and set error_model='numpy' if the loop divides.",
}
_UNBRANCH: Advice = {
    "c": "Move the branch out of the loop, or turn it into a choice between two values.",
    "rust": "Move the branch out of the loop; iterators over zipped slices check no bounds.",
}
_NO_ERRNO: Advice = {"c": "Build with -O3 -fno-math-errno, so that square roots need no branch."}
_NO_ZERO_CHECK: Advice = {"c": "Set error_model='numpy', so that divides need no check for zero."}
_SEPARATE_FIELDS: Advice = {"c": "Store each field in an array of its own."}
_LENGTHEN: Advice = {
    "c": "Reorder the loops so that the innermost is a long one over contiguous elements, which "
    "the compiler can vectorise (-O3 -march=native).",
    "rust": "Reorder the loops so that the innermost is a long one over contiguous elements.",
    "numba": "Reorder the loops so that the innermost is a long one over contiguous elements.",
}
_WIDEN: Advice = {
    "c": "Build with -march=native, or -march=x86-64-v3 for any CPU with AVX2. Intrinsics and "
    "vector types of a fixed size must be widened by hand.",
    "fortran": "Build with -march=native, or -march=x86-64-v3 for any CPU with AVX2.",
    "rust": "Build with RUSTFLAGS='-C target-cpu=native'.",
    "numba": "Unset NUMBA_CPU_NAME, NUMBA_CPU_FEATURES and NUMBA_ENABLE_AVX, so that Numba "
    "compiles for this CPU.",
}
_SHORT_LOOP_OVERHEAD = 0.12
"""Entering a loop costs about one trip, so more than this suggests fewer than ten."""


def scalar(loop: HotLoop) -> Finding | None:
    mix = loop.cost.mix
    if not loop.is_scalar or mix.calls or mix.integer_divides or not _lanes_are_independent(loop):
        return None
    if not mix.flops and (mix.branches > 1 or mix.element_bits > 32):
        return None
    if arithmetic.reduction(loop) or memory.wasteful_streams(loop):
        return None
    work = "floating-point arithmetic" if mix.flops else "loads and stores"
    obstacles = list(_obstacles(loop))
    evidence = [
        f"{mix.vectorised_pct:.0f}% of its {work} is vectorised; a vector holds {loop.lanes} of "
        "its elements.",
        *(sign for sign, _ in obstacles),
    ]
    remedies = [remedy for _, remedy in obstacles] or [_VECTORISE]
    advice: Advice = {"c": " ".join(map(loop.in_its_language, remedies))}
    speedup = max(1.5, min(loop.lanes, _MOST_LANES) * _LANE_EFFICIENCY)
    return loop.core_finding("scalar", "Not vectorised", " ".join(evidence), advice, speedup)


def _obstacles(loop: HotLoop) -> Iterator[tuple[str, Advice]]:
    """The signs of what keeps the compiler from vectorising it, each with its remedy."""
    cost = loop.cost
    if (around := _share_of_outer_loops(loop)) > _SHORT_LOOP_OVERHEAD:
        yield f"The loops around it add {around:.0%} to its time, a sign of few trips.", _LENGTHEN
    elif cost.chain and cost.chain.kind == "reduction":
        yield "It adds up its terms in order.", arithmetic.REORDER
    if any(stream.pattern == "strided" for stream in cost.streams):
        yield "It skips bytes between elements.", _SEPARATE_FIELDS
    if cost.mix.branches > 1:
        yield "It has a branch inside.", _remedy_for_branch(loop)


def _remedy_for_branch(loop: HotLoop) -> Advice:
    """Some branches are the compiler's own, and can't be seen in the source."""
    mix = loop.cost.mix
    if loop.language == "c" and mix.square_roots:
        return _NO_ERRNO
    if loop.language == "numba" and mix.divides > mix.square_roots:
        return _NO_ZERO_CHECK
    return _UNBRANCH


def narrow_vectors(loop: HotLoop) -> Finding | None:
    mix, processor = loop.cost.mix, loop.program.processor
    if loop.is_scalar or not mix.legacy_sse or mix.calls or loop.usual_vector_bits <= 128:
        return None
    if memory.wasteful_streams(loop):
        return None
    chain = loop.cost.chain
    if chain and chain.kind in ("recurrence", "chase") and chain.cycles > loop.cost.cycles / 2:
        return None
    evidence = (
        f"It uses {mix.vector_bits}-bit SSE instructions, and this CPU has "
        f"{processor.vector_bits}-bit vectors."
    )
    advice = _WIDEN
    codelet = loop.program.run.trace.subject.codelet
    if codelet and codelet.facts.get("ISA") == "generic":
        advice = {"c": "Run with --isa auto."}
    speedup = loop.usual_vector_bits / mix.vector_bits
    return loop.core_finding("narrow_vectors", "Narrow vectors", evidence, advice, speedup)


def _lanes_are_independent(loop: HotLoop) -> bool:
    streams, chain = loop.cost.streams, loop.cost.chain
    in_order = all(stream.pattern in ("contiguous", "strided") for stream in streams)
    if chain and chain.kind != "counter":
        return in_order and chain.kind == "reduction"
    return in_order and bool(streams)


def _share_of_outer_loops(loop: HotLoop) -> float:
    """The own time of the two loops around it, over its own."""
    rows, row, around_pct = loop.program.profile.rows, loop.entry.row, 0.0
    for _ in range(min(2, row.depth - 1)):
        row = rows[row.parent or 0]
        around_pct += row.runs[0].coverage_pct if row.runs[0] else 0.0
    return around_pct / loop.entry.figures.coverage_pct
