"""Findings on scalar loops that could fill a vector's lanes."""

import re
from typing import NamedTuple

from profile_codelet.profiler.analysis.findings import chains, layouts, safety, stalls, trips
from profile_codelet.profiler.analysis.findings.hot_loop import HotLoop
from profile_codelet.profiler.analysis.findings.missing_options import missing_options
from profile_codelet.profiler.analysis.findings.program import Advice
from profile_codelet.profiler.analysis.findings.strides import wasteful_arrays
from profile_codelet.profiler.isa.branches import Flow
from profile_codelet.profiler.model.diagnosis import Finding
from profile_codelet.profiler.remarks.flags import remarks_flag

_LANE_EFFICIENCY = 0.5
"""Loads, stores and the ends of the loop keep a vector loop from gaining all its lanes."""
_BEST_LANE_EFFICIENCY = 0.75
_LOOP_END = 4
"""The last instructions of a path, which only step and test the counter."""
_MOST_LANES = 8
_LEAST_SPEEDUP = 1.4
_MOST_INSTRUCTIONS = 250
"""Compilers give up on longer loops, and their vectors would spill."""
_SIMD_DIRECTIVE = re.compile(r"\b(simd|ivdep)\b", re.IGNORECASE)

_PROMISE_INDEPENDENCE: Advice = {"c": "#pragma omp simd", "fortran": "!$omp simd"}
_PLAIN_INDEXING: Advice = {
    "rust": "Iterate over zipped slices, so that no bounds are checked in the loop, and build with "
    "-C opt-level=3 -C target-cpu=native.",
    "numba": "Index contiguous arrays with the variable of a range from 0, slicing them first if "
    "need be.",
}
_UNBRANCH: Advice = {
    "c": "Turn the branch into a choice between two values, with all that they need loaded first.",
    "rust": "Move the branch out of the loop; iterators over zipped slices check no bounds.",
}
_STILL_SCALAR = (
    " Where a loop stays scalar, turn its branch into a choice between two values, with all that "
    "they need loaded first."
)
_NO_ZERO_CHECK = "Set error_model='numpy', so that divides need no check for zero."
_LENGTHEN = "Reorder the loops so that the innermost is a long one over contiguous elements."


class _Remedy(NamedTuple):
    sign: str
    advice: str
    check: str | None


def obstacle(loop: HotLoop) -> str | None:
    """What stands in the way of vectorising a scalar loop as it is, as a clause."""
    mix, tie = loop.cost.mix, loop.dependence
    patterns = {it.pattern for it in loop.measured.body.arrays or loop.cost.streams}
    if tie and (tie.is_seen or tie.kind == "indexed_write"):
        return safety.TIES[tie.kind]
    if mix.calls or mix.integer_divides:
        return "it makes calls" if mix.calls else "it divides integers"
    if patterns & {"indirect", "chase", "irregular"}:
        return "it reads through an index"
    if "runtime_stride" in patterns:
        return "its elements may lie far apart"
    if wasteful_arrays(loop) or _skips_far(loop):
        return "its elements lie far apart"
    if mix.instructions > _MOST_INSTRUCTIONS:
        return "its body is long"
    if _vector_speedup(loop) < _LEAST_SPEEDUP:
        return "its branches may skip much work that vectors would have to do"
    return None if patterns or (tie and tie.has_reduction) else "it walks no array"


def _skips_far(loop: HotLoop) -> bool:
    arrays = loop.measured.body.arrays
    return any(abs(it.stride_bytes or 0) > 2 * it.used_bytes + 32 for it in arrays)


def scalar(loop: HotLoop) -> Finding | None:
    mix, tie = loop.cost.mix, loop.dependence
    if not loop.is_scalar or stalls.branches(loop) or trips.is_remainder(loop):
        return None
    if not mix.flops and (mix.branches > 1 or mix.element_bits > 32):
        return None
    if chains.reduction(loop):
        return None
    if tie and tie.kind == "fixed_element" and chains.is_in_order(loop) and not mix.calls:
        remedy: _Remedy | None = _hoisting(loop)
    else:
        remedy = None if obstacle(loop) else _remedy(loop)
    if remedy is None:
        return None
    work = "floating-point arithmetic" if mix.flops else "loads and stores"
    evidence = (
        f"{mix.vectorised_pct:.0f}% of its {work} is vectorised; a vector holds {loop.lanes} of "
        f"its elements.{remedy.sign}{compilers_reason(loop)}"
    )
    speedup = _vector_speedup(loop)
    return loop.core_finding(
        "scalar", "Not vectorised", evidence, remedy.advice, speedup, check=remedy.check
    )


def _vector_speedup(loop: HotLoop) -> float:
    """Vectors do both sides of every branch, and so all the work that a scalar loop skips."""
    lanes, mix = min(loop.lanes, _MOST_LANES), loop.cost.mix
    speedup = max(1.5, lanes * _LANE_EFFICIENCY)
    if mix.branches == 1:
        return speedup
    if not loop.measured.cycles and _may_skip_its_path(loop):
        return 1.0
    now_cycles = loop.measured.cycles or loop.cost.cycles
    return min(speedup, now_cycles * lanes * _BEST_LANE_EFFICIENCY / loop.cycles_of_all_sides)


def _may_skip_its_path(loop: HotLoop) -> bool:
    """Without a count we can't tell how often it does, as a rare side may have most samples."""
    path = loop.cost.path
    return any(
        it.branch.target in (*path[index + 2 :], path[0])
        for index, it in enumerate(loop.operations[:-1])
        if it.branch and it.branch.flow is Flow.CONDITIONAL and index < len(path) - _LOOP_END
    )


def _hoisting(loop: HotLoop) -> _Remedy:
    assert loop.dependence
    advice = (
        "Load that element into a local variable before the loop, or split the loop at the "
        f"iteration that stores it. {missing_options(loop, False).advice}"
    )
    return _Remedy(
        f" It has a dependence: {loop.quoted(loop.dependence.instruction)} reads the same element "
        "in every iteration, and one iteration stores to it.",
        advice.strip(),
        "A local copy is right only if later iterations don't need the newly stored value.",
    )


def _remedy(loop: HotLoop) -> _Remedy | None:
    mix, tie, has_sum = loop.cost.mix, loop.dependence, layouts.has_sum(loop)
    has_branch = mix.branches > 1
    if trips.is_short(loop):
        return _lengthening(loop)
    sign = " It has a branch inside." if has_branch else " It adds up in order." * has_sum
    if not loop.takes_c_options:
        return _without_options(loop, sign, has_sum)
    is_refused = any(it.cause == "reduction" for it in loop.remarks)
    needs_fast_math = has_sum or is_refused or (has_branch and mix.flops > 0)
    missing = missing_options(loop, needs_fast_math)
    if missing.are_enough:
        advice = missing.advice + _STILL_SCALAR * has_branch
        return _Remedy(sign, advice, missing.check)
    if has_branch:
        advice = f"{loop.worded(_UNBRANCH)} {missing.advice}".strip()
        return _Remedy(sign, advice, "Both sides then run: neither may read out of bounds.")
    is_promised = _SIMD_DIRECTIVE.search(loop.program.directives(loop.entry))
    if is_promised and loop.options.obeys_simd_directives:
        return None
    if any(it.cause == "dependence" for it in loop.remarks) and not (tie and tie.is_free):
        return None
    steps = [] if is_promised else [f"put {loop.worded(_PROMISE_INDEPENDENCE)} on the loop"]
    steps += [] if loop.options.obeys_simd_directives else ["add -fopenmp-simd"]
    advice = f"Tell the compiler that the iterations are independent: {', and '.join(steps)}."
    return _Remedy(sign, f"{advice} {missing.advice}".strip(), safety.independence_check(tie))


def _without_options(loop: HotLoop, sign: str, has_sum: bool) -> _Remedy | None:
    mix = loop.cost.mix
    if mix.branches > 1:
        is_zero_check = loop.language == "numba" and mix.divides > mix.square_roots
        if is_zero_check and "error_model" not in loop.heading:
            return _Remedy(sign, _NO_ZERO_CHECK, "A divide by zero then gives inf, and no error.")
        return _Remedy(sign, loop.worded(_UNBRANCH), None)
    if has_sum:
        return _Remedy(sign, *chains.reordering(loop))
    if loop.language == "cython":
        advice, check = layouts.joined(layouts.steps_to_vectors(loop))
        return _Remedy(sign, advice, check) if advice else None
    return _Remedy(sign, _PLAIN_INDEXING[loop.language], None)


def _lengthening(loop: HotLoop) -> _Remedy | None:
    """Only where the nest has a long loop to put inside, and nothing ties the order."""
    outer = loop.program.outer(loop.entry)
    while outer and not (outer.dependence and outer.dependence.allows_swap is False):
        if outer.trips is None or outer.trips >= 2 * loop.lanes:
            count = f"only {loop.entry.trips:.3g}" if loop.entry.trips else "few"
            return _Remedy(
                f" It has {count} trips.", _LENGTHEN, safety.swap_check(outer.dependence)
            )
        outer = loop.program.outer(outer)
    return None


def across_outer_loop(loop: HotLoop) -> Finding | None:
    """Where all outer iterations read the same data, that data is one value for all lanes."""
    mix, tie, arrays = loop.cost.mix, loop.dependence, loop.measured.body.arrays
    streamed = [it for it in arrays if it.stride_bytes]
    if not (loop.is_scalar and mix.flops and streamed) or mix.calls:
        return None
    is_shared = all(it.reuse_bytes for it in streamed) and not any(it.stores for it in arrays)
    if not is_shared or wasteful_arrays(loop):
        return None
    outer, hindrance = chains.free_outer_loop(loop), obstacle(loop)
    if outer is None or hindrance is None or (outer.trips or 0) < loop.lanes:
        return None
    if chains.recurrence(loop) or _vector_speedup(loop) < _LEAST_SPEEDUP:
        return None
    is_free = outer.dependence is not None and outer.dependence.is_free
    evidence = (
        f"It is scalar, and {hindrance}. Every iteration of {outer.name} reads the same data "
        f"here, and a vector holds {loop.lanes} of its elements.{compilers_reason(loop)}"
    )
    advice = (
        f"Vectorise across {outer.name}: take {4 * loop.lanes} or more of its iterations at a "
        "time, and loop over those innermost, each with its own element of a small array."
    )
    missing = missing_options(loop, mix.branches > 1 or (tie is not None and tie.has_reduction))
    advice = f"{advice} {missing.advice}".strip()
    check = (
        f"{safety.independence_check(outer.dependence, outer.name)} {missing.check or ''}".strip()
    )
    title = f"Not vectorised; the outer loop {'is' if is_free else 'may be'} independent"
    speedup, simpler = _vector_speedup(loop), chains.reduction(loop)
    if simpler and simpler.estimated_gain_pct >= loop.gain_pct(speedup / _LEAST_SPEEDUP):
        return None
    return loop.core_finding("outer_loop", title, evidence, advice, speedup, check=check)


def compilers_reason(loop: HotLoop) -> str:
    """A sentence after a space: why it left the loop scalar, or how to make it tell."""
    if loop.function.remarks is None:
        flag = remarks_flag(loop.function.function.producer)
        is_asked = flag is None or flag in loop.options.words
        return "" if is_asked else f" With {flag}, the compiler's reason is shown here."
    reason = next((it for it in loop.remarks if not it.is_vectorised), None)
    if reason is None:
        return " The compiler made a vector version too, which did not run." * bool(loop.remarks)
    return f' The compiler says: "{reason.text}".'
