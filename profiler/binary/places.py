"""Gives each loop of a function its source range, from DWARF and from the source's outline."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from profile_codelet.profiler.binary.forest import Cycle
from profile_codelet.profiler.binary.function_source import FunctionSource
from profile_codelet.profiler.binary.loop_source import MOST_STRAY_SHARE, LoopLines, LoopLocator
from profile_codelet.profiler.binary.loop_statement import (
    Nesting,
    array_statement,
    choose_statement,
)
from profile_codelet.profiler.binary.outline.files import Outlines
from profile_codelet.profiler.binary.outline.statements import LoopStatement, Outline
from profile_codelet.profiler.binary.shared_loops import SharedLoops
from profile_codelet.profiler.model.code import SourceRange
from profile_codelet.profiler.objfile.names import is_openmp_body

_REGION_GAP_LINES = 10
"""Comments and blank lines leave smaller gaps within one region."""
_NUMBA_PARALLEL_BODY = "__numba_parfor_gufunc"
_PASTED_BY_NUMBA = "inlined"
"""The agent's name for all that `inline="always"` pastes in: Numba keeps only its lines."""


class LoopPlace(NamedTuple):
    """Loops with one `origin` stand on the same line of the same inlined copy of a function."""

    source: SourceRange
    origin: object
    is_alone_on_line: bool  # The source is known to have no other loop there.


class LoopPlaces:
    """`shared` is for a function that is an OpenMP region."""

    def __init__(
        self,
        source: FunctionSource,
        locator: LoopLocator,
        shared: SharedLoops | None,
        outlines: Outlines,
        short_name: Callable[[str], str],
    ) -> None:
        self._source, self._locator, self._shared = source, locator, shared
        self._outlines, self._short_name = outlines, short_name
        self._first_line = cache(source.first_line)
        self._producer = source.producer() or ""
        self._has_openmp = bool(shared) or "-fopenmp" in self._producer.split()
        self._lines: dict[int, LoopLines] = {}
        self._places: dict[int, LoopPlace] = {}

    def find(self, cycles: Sequence[Cycle]) -> dict[int, LoopPlace]:
        """By header."""
        self._read_lines(cycles, None)
        self._place(cycles, [])
        return self._places

    def _read_lines(self, cycles: Sequence[Cycle], parent: Cycle | None) -> None:
        for cycle in cycles:
            directive = self._shared.directive(cycle, parent) if self._shared else None
            if lines := self._locator.locate(cycle, directive):
                self._lines[cycle.header] = lines
            self._read_lines(cycle.children, cycle)

    def _place(
        self, cycles: Sequence[Cycle], around: list[tuple[LoopLines, LoopStatement]]
    ) -> None:
        for cycle in cycles:
            if (lines := self._lines.get(cycle.header)) is None:
                self._place(cycle.children, around)
                continue
            outline, statement = self._outlines.of(lines.file), None
            if outline:
                outer = [it for of, it in around if _share_frame(of, lines)]
                inner = [self._lines[it.header] for it in self._children_in_frame(cycle, lines)]
                nesting = Nesting(outer, inner, bool(cycle.children), self._has_openmp)
                statement = choose_statement(lines, outline, self._first_line(lines.frame), nesting)
            self._places[cycle.header] = self._place_of(lines, outline, statement)
            self._place(cycle.children, [*around, (lines, statement)] if statement else around)

    def _children_in_frame(self, cycle: Cycle, lines: LoopLines) -> Iterable[Cycle]:
        found = ((it, self._lines.get(it.header)) for it in cycle.children)
        return (child for child, of in found if of and _share_frame(of, lines))

    def _place_of(
        self, lines: LoopLines, outline: Outline | None, statement: LoopStatement | None
    ) -> LoopPlace:
        if statement:
            line, extent = statement.line, range(statement.first, statement.last + 1)
        elif outline and (array := array_statement(lines, outline)):
            line, extent = array.start, array
        else:
            line, extent = lines.statement, _likely_extent(lines)
        numbers = sorted({line, *(number for number in lines.sizes if number in extent)})
        scattered = any(after - before > _REGION_GAP_LINES for before, after in pairwise(numbers))
        inlined_from = self._inlined_from(lines)
        return LoopPlace(
            SourceRange(lines.file, line, numbers[0], numbers[-1], scattered, inlined_from),
            origin=lines.in_library or (lines.frame, lines.file, line),
            is_alone_on_line=bool(outline and statement and outline.is_alone_on_line(statement)),
        )

    def _inlined_from(self, lines: LoopLines) -> str | None:
        symbol = self._source.inlined_symbol(lines.frame[-1]) if lines.frame else None
        if symbol == _PASTED_BY_NUMBA and self._producer.startswith("Numba"):
            return self._outlines.python_function(lines.file, lines.statement)
        # The body of a parallel region is inlined into a wrapper, which is shown under its name.
        if symbol is None or is_openmp_body(symbol) or _NUMBA_PARALLEL_BODY in symbol:
            return None
        return self._short_name(symbol)


def _share_frame(first: LoopLines, second: LoopLines) -> bool:
    return first.frame == second.frame and first.file == second.file


def _likely_extent(lines: LoopLines) -> range:
    """A little code from before the statement was moved here. Much of it is a `do`'s body."""
    before = sum(size for number, size in lines.sizes.items() if number < lines.statement)
    is_stray = before <= MOST_STRAY_SHARE * sum(lines.sizes.values())
    return range(lines.statement if is_stray else 0, max(lines.sizes, default=0) + 1)
