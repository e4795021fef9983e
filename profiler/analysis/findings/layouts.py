"""Loops in Numba and Cython that stay scalar for what those compilers don't know, or check."""

import re
from collections.abc import Sequence

from profile_codelet.profiler.analysis.findings import cython, safety
from profile_codelet.profiler.analysis.findings.cython import Step
from profile_codelet.profiler.analysis.findings.hot_loop import RULE_OF_THUMB, HotLoop
from profile_codelet.profiler.model.diagnosis import Finding

_ITERATES_AN_ARRAY = re.compile(r"\bfor\s.+\sin\s+(?![\w.]*range\()")
_ANY_LAYOUT = re.compile(r"\w+\[:(, ?:)*\]")
_LANE_EFFICIENCY, _MOST_LANES = 0.5, 8
_INSTRUCTIONS_PER_TEST, _TIME_OF_A_SPARED_INSTRUCTION = 2, 0.6

REORDER_IN_NUMBA = Step(
    "it adds up in order",
    "Let Numba reorder the sum: @njit(fastmath={'reassoc', 'contract'}).",
    safety.REORDERED,
)


def has_unknown_steps(loop: HotLoop) -> bool:
    """Whether it was compiled for arrays of any layout."""
    is_unknown = any(it.pattern == "runtime_stride" for it in loop.cost.streams)
    return is_unknown and loop.language in ("numba", "cython")


def has_sum(loop: HotLoop) -> bool:
    tie, chain = loop.dependence, loop.cost.chain
    is_reduction = tie.has_reduction if tie else chain is not None and chain.kind == "reduction"
    return is_reduction and bool(loop.cost.mix.flops)


def steps_to_vectors(loop: HotLoop) -> list[Step]:
    """All that a loop over contiguous data needs, in Numba or Cython."""
    if loop.language == "cython":
        is_strided = has_unknown_steps(loop)
        steps = [cython.contiguity(loop) if is_strided else None, cython.unchecking(loop)]
        return list(filter(None, [*steps, cython.building(loop, has_sum(loop))]))
    may_reorder = re.search("fastmath=True|reassoc", loop.heading)
    reordering = [REORDER_IN_NUMBA] if has_sum(loop) and not may_reorder else []
    return [_contiguity_in_numba(loop)] * has_unknown_steps(loop) + reordering


def joined(steps: Sequence[Step]) -> tuple[str, str | None]:
    """The advice and its check."""
    checks = dict.fromkeys(it.check for it in steps if it.check)
    return " ".join(it.advice for it in steps), " ".join(checks) or None


def hidden_layout(loop: HotLoop) -> Finding | None:
    """The run shows that the elements lie side by side, and the compiler did not know."""
    if not (has_unknown_steps(loop) and could_be_vectorised(loop) and _is_in_order(loop)):
        return None
    return _vectorising(loop, "layout", "Compiled for arrays of any layout")


def cython_checks(loop: HotLoop) -> Finding | None:
    step = cython.unchecking(loop) if loop.language == "cython" else None
    if step is None or loop.cost.mix.calls:
        return None
    kind, title = "cython_checks", "Cython's checks in the loop"
    if could_be_vectorised(loop) and _is_in_order(loop) and not _has_own_branch(loop):
        return _vectorising(loop, kind, title)
    mix = loop.cost.mix
    spared = _INSTRUCTIONS_PER_TEST * (mix.branches - 1 - _has_own_branch(loop))
    speedup = 1 / (1 - _TIME_OF_A_SPARED_INSTRUCTION * min(1, spared / mix.instructions))
    evidence = f"{step.evidence}. {mix.branches} of its {mix.instructions} instructions branch."
    return loop.core_finding(kind, title, evidence, step.advice, speedup, RULE_OF_THUMB, step.check)


def could_be_vectorised(loop: HotLoop) -> bool:
    tie, mix = loop.dependence, loop.cost.mix
    is_free = tie is not None and not tie.is_seen and tie.kind != "indexed_write"
    return loop.is_scalar and is_free and not (mix.calls or mix.integer_divides)


def _is_in_order(loop: HotLoop) -> bool:
    arrays = loop.measured.body.arrays
    return bool(arrays) and all(it.pattern == "contiguous" or not it.moved_bytes for it in arrays)


def _has_own_branch(loop: HotLoop) -> bool:
    source = loop.entry.row.source
    text = loop.program.source_text(source.file, source.line + 1, source.last) if source else "if"
    return bool(re.search(r"\b(if|elif|while|break)\b", text))


def _vectorising(loop: HotLoop, kind: str, title: str) -> Finding | None:
    if loop.cost.mix.branches > 1 and _has_own_branch(loop):
        return None
    # An unrolled loop does several elements in a trip.
    elements = (loop.entry.trips or 2 * loop.lanes) * max(
        it.used_bytes * 8 / (loop.cost.mix.element_bits or 64) for it in loop.measured.body.arrays
    )
    if loop.entry.trips and elements < 4 * loop.lanes:
        return None
    steps = steps_to_vectors(loop)
    causes = ", and ".join(it.evidence for it in steps)
    evidence = f"It is scalar, though this run's arrays were contiguous: {causes}."
    speedup = max(1.5, min(loop.lanes, _MOST_LANES) * _LANE_EFFICIENCY)
    advice, check = joined(steps)
    return loop.core_finding(kind, title, evidence, advice, speedup, check=check)


def _contiguity_in_numba(loop: HotLoop) -> Step:
    evidence = "Numba does not know that its elements lie side by side"
    advice, check = [], None
    if _ITERATES_AN_ARRAY.search(loop.program.directives(loop.entry).rpartition("\n")[2]):
        advice.append("Index a contiguous array with range(len(a)), in place of iterating it.")
    decorators = re.split(r"^\s*def\s", loop.heading, maxsplit=1, flags=re.MULTILINE)[0]
    if declared := _ANY_LAYOUT.search(decorators.rpartition("@")[2]):
        advice.append(f"In the signature, write {declared[0][:-1]}:1] for {declared[0]}.")
        check = "An array that is not contiguous is then refused: pass np.ascontiguousarray of it."
    general = (
        "A slice such as a[:, 1:-1] has any layout. Pass the whole contiguous array and index it "
        "directly, or pass np.ascontiguousarray of the slice, made once."
    )
    return Step(evidence, " ".join(advice) or general, check)
