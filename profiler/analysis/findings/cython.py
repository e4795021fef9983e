"""What keeps a loop in Cython slow, as the generated C shows it, and the cure in Cython's terms."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from profile_codelet.profiler.analysis.findings import safety
from profile_codelet.profiler.analysis.findings.hot_loop import RULE_OF_THUMB, HotLoop
from profile_codelet.profiler.model.code import CythonLine
from profile_codelet.profiler.model.diagnosis import Finding

_REASSOCIATE = "-fassociative-math -fno-signed-zeros -fno-trapping-math"
_UNCHECKED = {
    "boundscheck": "no index is out of bounds",
    "wraparound": "no index is negative",
    "cdivision": "no divisor is zero, and no integer that is divided is negative",
}
_COSTS = {
    "boundscheck": "tests each index against the bounds",
    "wraparound": "tests for negative indices",
    "cdivision": "tests each divisor",
}
_SAVED_BY_TYPES = 0.8
_LOOP_VARIABLE = re.compile(r"\bfor\s+(\w+)\s")


class Step(NamedTuple):
    """One of the changes that a loop needs. The evidence is a clause."""

    evidence: str
    advice: str
    check: str | None = None


def lines_of(loop: HotLoop) -> list[CythonLine]:
    places = {(it.file, it.line) for it in loop.body.instructions}
    if source := loop.entry.row.source:
        places |= {(source.file, line) for line in range(source.first, source.last + 1)}
    return [it for it in loop.function.cython if (it.file, it.line) in places]


def contiguity(loop: HotLoop) -> Step:
    names = list(
        dict.fromkeys(f"`{name}`" for line in lines_of(loop) for name in line.strided_arrays)
    )
    return Step(
        "Cython does not know that its elements lie side by side",
        f"Declare {' and '.join(names) or 'the arrays'} contiguous: double[:, ::1] in place of "
        "double[:, :], and double[::1] in place of double[:].",
        "An array that is not contiguous is then refused: pass np.ascontiguousarray of it.",
    )


def walks_last_axis(loop: HotLoop) -> bool:
    """By its source. Its arrays can then be strided only because of how they were passed."""
    source = loop.entry.row.source
    text = loop.program.source_text(source.file, source.line, source.last) if source else ""
    variable = _LOOP_VARIABLE.search(text)
    return bool(variable) and not re.search(rf"\[[^\]]*\b{variable and variable[1]}\b[^\]]*,", text)


def unchecking(loop: HotLoop) -> Step | None:
    """Only if tests are left in the loop: the C compiler moves some out."""
    costs = {cost for line in lines_of(loop) for cost in line.costs}
    names = [name for name in _UNCHECKED if name in costs]
    if not names or loop.cost.mix.branches == 1:
        return None
    directives = ", ".join(f"@cython.{name}({name == 'cdivision'})" for name in names)
    return Step(
        f"Cython {' and '.join(_COSTS[name] for name in names)}",
        f"After `cimport cython`, put {directives} on the function.",
        f"Make sure that {' and '.join(_UNCHECKED[name] for name in names)}, or it will crash or "
        "be silently wrong.",
    )


def building(loop: HotLoop, has_sum: bool) -> Step | None:
    """The options for the C compiler that a vector loop still needs."""
    reorders = has_sum and not loop.options.may_reorder
    wanted = {"-O3": loop.options.lacks_o3, "-march=native": loop.lacks_avx, _REASSOCIATE: reorders}
    if not (flags := " ".join(filter(wanted.get, wanted))):
        return None
    return Step(
        "it adds up in order" if reorders else "the C compiler was not asked for wide vectors",
        f"{'Allow reassociation: at' if reorders else 'At'} the top of the .pyx file, write "
        f"`# distutils: extra_compile_args = {flags}`.",
        safety.REORDERED if reorders else safety.FUSED if loop.lacks_avx else None,
    )


def python_objects(loop: HotLoop) -> Finding | None:
    lines = [str(it.line) for it in lines_of(loop) if "objects" in it.costs]
    if not (lines and loop.cost.mix.calls) or (loop.entry.trips or 2) < 2:
        return None
    own_pct = loop.program.own_share_pct(loop.entry)
    share_pct = own_pct * (1 + _callees_pct(loop) / (loop.entry.figures.coverage_pct or 1))
    return Finding(
        "python_objects",
        loop.analysis.function,
        loop.analysis.loop,
        "Cython works on Python objects",
        f"The C for line {', '.join(lines)} calls the interpreter for arithmetic or indexing. With "
        f"those calls the loop takes about {share_pct:.0f}% of the time.",
        "Give every variable on those lines a C type, as in `cdef double total` and `cdef "
        "Py_ssize_t i`, and take arrays as memoryviews, double[::1].",
        _SAVED_BY_TYPES * share_pct,
        RULE_OF_THUMB,
        "C integers overflow where Python's grow.",
    )


def _callees_pct(loop: HotLoop) -> float:
    """Without stacks: the loop's part of what else ran beneath the Python lines that call it."""
    figures = loop.entry.figures
    if figures.with_calls_pct is not None:
        return figures.with_calls_pct - figures.inclusive_pct
    return sum(_interpreter_parts(loop))


def _interpreter_parts(loop: HotLoop) -> Iterator[float]:
    python = loop.program.run.python
    for line in python.lines if python else ():
        in_loop_pct = sum(it.share_pct for it in line.rows if it.row == loop.entry.row.id)
        if in_loop_pct:
            yield line.interpreter_pct * in_loop_pct / line.native_pct
