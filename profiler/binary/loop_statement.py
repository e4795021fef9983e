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
    return _Choice(lines, outline, first_line, nesting).statement()


class _Choice:
    """Among the statements that hold most of the loop's code.

    `free` ones lie inside what the loop around it was made from. An inner loop has no other
    statement than the one that it has `needed`, and the rest of the free ones are `spare`.
    """

    def __init__(
        self, lines: LoopLines, outline: Outline, first_line: int, nesting: Nesting
    ) -> None:
        self._lines, self._outline, self._nesting = lines, outline, nesting
        self._shares = _shares(lines, outline)
        self._holding = [it for it in _holding(self._shares) if it.first >= first_line]
        taken = set(nesting.outer[-1].outward()) if nesting.outer else set()
        self._free = [it for it in self._holding if it not in taken]
        self._needed = {_needed_by(child, outline) for child in nesting.inner}
        self._spare = [it for it in self._free if it not in self._needed]

    def statement(self) -> LoopStatement | None:
        candidates = _named(self._lines, self._outline)
        named = next((it for it in candidates if it in self._spare), next(iter(candidates), None))
        if named not in self._spare and (outer := _fetching_chunks(self._nesting)) in self._holding:
            return outer
        if named and named in self._free:
            return self._unless_inner_loops(self._outward_from(named))
        # One statement can be two nested cycles, and loops can be interchanged.
        is_plausible = named in self._holding or not self._free
        has_rival = any(_may_lack_line(it, self._outline) for it in self._spare)
        return named if named and is_plausible and not has_rival else self._by_body()

    def _outward_from(self, named: LoopStatement) -> LoopStatement:
        """The branch of an outer loop may have the line of one that is in it, or was unrolled."""
        for around in self._free[: self._free.index(named)]:
            is_inner_loops = named in self._needed and not around.is_short
            does_more = self._shares[named] < (1 - MOST_STRAY_SHARE) * self._shares[around]
            is_outer = self._nesting.has_inner or named.is_short or does_more
            if (
                is_inner_loops
                or (around.directive and is_outer)
                or named.collapsed_into() is around
            ):
                return around
        return named

    def _by_body(self) -> LoopStatement | None:
        """The outermost that no machine loop around this one stands for."""
        lines, outline, free = self._lines, self._outline, self._free
        if not free or (not self._nesting.has_inner and array_statement(lines, outline)):
            return None
        chosen = next((it for it in free if not it.is_short), free[-1])
        return None if _may_be_macro(lines, chosen, outline) else self._unless_inner_loops(chosen)

    def _unless_inner_loops(self, chosen: LoopStatement) -> LoopStatement:
        """A cycle between a `simd` loop and the loop around that is a part of the outer one."""
        is_one_cycle = chosen.directive and not chosen.directive.in_chunks
        outer = self._nesting.outer
        return outer[-1] if outer and is_one_cycle and chosen in self._needed else chosen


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
        if number in statement.control
        or number < statement.first
        or (outline.branches_at_ends and number == statement.last)
    ]


def _is_all_directive(lines: LoopLines, outline: Outline) -> bool:
    """Such as the loop that adds a thread's result to a `reduction`."""
    around = outline.around(min(lines.sizes, default=0))
    return bool(around) and max(lines.sizes) < around[0].first


def _may_lack_line(statement: LoopStatement, outline: Outline) -> bool:
    is_usual = outline.is_fortran or outline.branches_at_ends
    return is_usual or statement.collapsed_into().directive is not None
