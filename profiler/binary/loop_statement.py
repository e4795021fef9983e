"""Chooses the statement of the source that a machine loop was made from.

The line of a loop's branch decides if it is a loop statement's. But compilers give no line to the
control that they make up, for OpenMP and for vectors. Such a branch has the line of whatever
code precedes it: one in the body, or an inner loop's.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from profile_codelet.profiler.binary.loop_source import MOST_STRAY_SHARE, LoopLines
from profile_codelet.profiler.binary.outline.statements import LoopStatement, Outline


class Nesting(NamedTuple):
    """The machine loops around and inside one, as far as they are in its frame."""

    outer: Sequence[LoopStatement]  # What those around it were made from, outermost first.
    inner: Sequence[LoopLines]  # Its children.
    has_inner: bool  # In whatever frame.
    has_openmp: bool  # The compiler heeded the directives.


def choose_statement(
    lines: LoopLines, outline: Outline, first_line: int, nesting: Nesting
) -> LoopStatement | None:
    """None for a loop of a macro, a library, a `goto` or an array statement.

    Loops before `first_line` are around the lambda or the OpenMP region, and not in it.
    """
    if lines.in_library or _is_all_directive(lines, outline):
        return None
    shares = _shares(lines, outline)
    holding = [it for it in _holding(shares) if it.first >= first_line]
    taken = set(nesting.outer[-1].outward()) if nesting.outer else set()
    free = [it for it in holding if it not in taken]
    needed = {_needed_by(child, outline) for child in nesting.inner}
    spare = [it for it in free if it not in needed]
    candidates = _named(lines, outline)
    named = next((it for it in candidates if it in spare), next(iter(candidates), None))

    if named not in spare and (outer := _fetching_chunks(nesting)) in holding:
        return outer
    if named and named in free:
        for around in free[: free.index(named)]:
            is_inner_loops = named in needed and not around.is_short
            does_more = shares[named] < (1 - MOST_STRAY_SHARE) * shares[around]
            is_shared = around.directive and (nesting.has_inner or named.is_short or does_more)
            if is_inner_loops or is_shared or named.collapsed_into() is around:
                return around
        # The cycle between a `simd` loop and the loop around it is a part of that one.
        is_between = named in needed and named.directive and not named.directive.in_chunks
        return nesting.outer[-1] if is_between and nesting.outer else named
    # One statement can be two nested cycles, and loops can be interchanged.
    is_plausible = named in holding or not free
    if named and is_plausible and not any(_may_lack_line(it, outline) for it in spare):
        return named
    if not nesting.has_inner and array_statement(lines, outline):
        return None
    # The outermost that no machine loop around this one stands for.
    chosen = next((it for it in free if not it.is_short), free[-1] if free else None)
    return chosen if chosen and not _may_be_macro(lines, chosen, outline) else None


def _fetching_chunks(nesting: Nesting) -> LoopStatement | None:
    """The statement of the loop around, if that one only fetches OpenMP's chunks for it."""
    if not (nesting.has_openmp and nesting.outer):
        return None
    outer = nesting.outer[-1]
    in_chunks = outer.directive and outer.directive.in_chunks
    return outer if in_chunks and nesting.outer.count(outer) == 1 else None


def _needed_by(inner: LoopLines, outline: Outline) -> LoopStatement | None:
    """The statement without which an inner loop would have none."""
    if named := _named(inner, outline):
        return named[0]
    if inner.in_library or array_statement(inner, outline):
        return None
    holding = [it for it in _holding(_shares(inner, outline)) if not it.is_short]
    return holding[-1] if holding and not _may_be_macro(inner, holding[-1], outline) else None


def _may_be_macro(lines: LoopLines, around: LoopStatement, outline: Outline) -> bool:
    has_one_line = sum(map(around.holds, lines.sizes)) == 1
    return has_one_line and lines.has_one_column and not _may_lack_line(around, outline)


def _holding(shares: dict[LoopStatement, float]) -> list[LoopStatement]:
    """Those that hold most of the code, outermost first."""
    holding = (statement for statement, share in shares.items() if share > 0.5)
    return sorted(holding, key=lambda statement: len(list(statement.outward())))


def array_statement(lines: LoopLines, outline: Outline) -> range | None:
    """The one that most of a loop's code is from."""
    sizes: Counter[range] = Counter()
    for number, size in lines.sizes.items():
        if statement := outline.array_statements.get(number):
            sizes[statement] += size
    total = sum(lines.sizes.values())
    return next((it for it, size in sizes.items() if 2 * size > total), None)


def _shares(lines: LoopLines, outline: Outline) -> dict[LoopStatement, float]:
    """Of the code that each statement holds."""
    shares: dict[LoopStatement, float] = {}
    total = sum(lines.sizes.values())
    for number, size in lines.sizes.items():
        for statement in outline.around(number):
            shares[statement] = shares.get(statement, 0.0) + size / total
    return shares


def _named(lines: LoopLines, outline: Outline) -> list[LoopStatement]:
    """The statements whose directive or control has one of the loop's branches, surest first."""
    numbers = (
        [] if lines.in_library else [*filter(None, [lines.directive]), *sorted(lines.branches)]
    )
    return [
        statement
        for number in numbers
        for statement in reversed(outline.around(number))
        if number in statement.control or number < statement.first
    ]


def _is_all_directive(lines: LoopLines, outline: Outline) -> bool:
    """Such as the loop that adds a thread's result to a `reduction`."""
    around = outline.around(min(lines.sizes, default=0))
    return bool(around) and max(lines.sizes) < around[0].first


def _may_lack_line(statement: LoopStatement, outline: Outline) -> bool:
    return outline.is_fortran or statement.collapsed_into().directive is not None
