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


def choose_statement(
    lines: LoopLines, outline: Outline, first_line: int, nesting: Nesting
) -> LoopStatement | None:
    """None for a loop of a macro, a library, a `goto` or an array statement.

    Loops before `first_line` are around the lambda or the OpenMP region, and not in it.
    """
    if lines.in_library or _is_all_directive(lines, outline):
        return None
    shares = _shares(lines, outline)
    holding = [it for it, share in shares.items() if share > 0.5 and it.first >= first_line]
    holding.sort(key=lambda it: len(list(it.outward())))
    taken = set(nesting.outer[-1].outward()) if nesting.outer else set()
    free = [it for it in holding if it not in taken]
    candidates = _named(lines, outline)
    named = next((it for it in candidates if it in free), next(iter(candidates), None))
    inner = [it for child in nesting.inner for it in _named(child, outline)[:1]]

    if outer := _repeated(nesting, holding, free, named, inner):
        return outer
    if named in free:
        for around in free[: free.index(named)]:
            is_inner_loops = named in inner and not around.is_short
            does_more = around.directive and shares[named] < (1 - MOST_STRAY_SHARE) * shares[around]
            if is_inner_loops or does_more or named.collapsed_into() is around:
                return around
        return named
    # One statement can be two nested cycles, and loops can be interchanged.
    is_believed = (named in holding or not free) and not any(
        _may_lack_line(it, outline) for it in free
    )
    return named if named and is_believed else _by_body(lines, outline, free, nesting)


def _repeated(
    nesting: Nesting,
    holding: list[LoopStatement],
    free: list[LoopStatement],
    named: LoopStatement | None,
    inner: list[LoopStatement],
) -> LoopStatement | None:
    """The statement of the loop around it, if that one only fetches OpenMP's chunks for it."""
    if not nesting.outer or (outer := nesting.outer[-1]) not in holding:
        return None
    if not (outer.directive and outer.directive.in_chunks) or nesting.outer.count(outer) > 1:
        return None
    return outer if named not in free or named in inner else None


def _by_body(
    lines: LoopLines, outline: Outline, free: list[LoopStatement], nesting: Nesting
) -> LoopStatement | None:
    """The outermost that no machine loop around this one stands for."""
    if not nesting.has_inner and array_statement(lines, outline):
        return None
    candidates = [it for it in free if not it.is_short] or free[-1:]
    if not candidates:
        return None
    is_no_macro = not lines.has_one_column or sum(map(candidates[0].holds, lines.sizes)) > 1
    return candidates[0] if is_no_macro or _may_lack_line(candidates[0], outline) else None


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
