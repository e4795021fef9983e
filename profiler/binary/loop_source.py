"""Where DWARF puts a loop.

Its line is that of the branch that closes or leaves it, in the innermost inline frame that holds
the whole loop, moving outward while that frame is a library's.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from profile_codelet.profiler.binary.blocks import Block, spans_of
from profile_codelet.profiler.binary.control_flow import FlowGraph
from profile_codelet.profiler.binary.extents import Extents
from profile_codelet.profiler.binary.forest import Cycle
from profile_codelet.profiler.binary.function_source import (
    FunctionSource,
    InlinedCall,
    SourceLine,
    SourcePosition,
    SourceRun,
)
from profile_codelet.profiler.isa.branches import JUMPS, Flow
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.objfile.library_sources import is_library_source

MOST_STRAY_SHARE = 0.25
"""Of a loop's code, that the compiler may have moved into it."""

_Code = dict[SourcePosition, list[SourceRun]]
_Lines = dict[int, list[SourcePosition]]
_Calls = tuple[InlinedCall, ...]


class LoopLines(NamedTuple):
    """What DWARF says of a loop, as lines of one file in one inline frame."""

    frame: _Calls
    file: str
    statement: int
    sizes: dict[int, int]  # The bytes of its code in each line, inner loops included.
    branches: set[int]  # Of the conditional branches that close or leave it.
    has_one_column: bool  # In its statement's line, as the loop of a macro has.
    directive: int | None
    in_library: tuple[_Calls, SourceLine] | None  # Where it stands, if the frame only calls it.


class LoopLocator:
    """For the loops of one function.

    A compiler puts copies and spills wherever they are needed, under the lines of declarations
    and callers. Such code neither widens a loop's frame nor moves its first line.
    """

    def __init__(
        self, graph: FlowGraph, source: FunctionSource, extents: Extents, isa: InstructionSet
    ) -> None:
        self._graph, self._source, self._extents, self._isa = graph, source, extents, isa
        self._is_gcc = (source.producer() or "").startswith("GNU")
        returns = (it.end - 1 for it in graph.blocks if it.branch and it.branch.flow is Flow.RETURN)
        self._at_braces = {source.opening(), *map(source.position_at, returns)}

    def locate(self, cycle: Cycle, directive: SourcePosition | None) -> LoopLines | None:
        """A `directive` stands for the statement of a loop whose branches have no line."""
        if not (code := self._code(cycle)):
            return None
        deciding, jumping = (
            self._last_positions(it, code) for it in self._controlling_blocks(cycle)
        )
        holder = self._holder(code, [directive] if directive else deciding or jumping or list(code))
        file, lines = _main_file(code, holder)
        in_library = None
        if holder and is_library_source(file):
            in_library = holder, SourceLine(file, min(_lines(deciding, holder)[file] or lines))
        while holder and is_library_source(file):
            holder = holder[:-1]
            file, lines = _main_file(code, holder)
        if not lines:
            return None
        branches = set(_lines(deciding, holder)[file])
        directed = set(_lines([directive] if directive else [], holder)[file])
        # A loop's statement comes before the `break`s in its body.
        statement = min({*(branches or _lines(jumping, holder)[file] or lines), *directed})
        sizes = {
            number: _size(code, positions)
            for number, positions in lines.items()
            if number >= statement or any(self._does_work(code[it]) for it in positions)
        }
        runs = (run for position in lines.get(statement, ()) for run in code[position])
        has_one_column = self._has_one_column(runs, statement)
        directive_line = min(directed, default=None)
        return LoopLines(
            holder, file, statement, sizes, branches, has_one_column, directive_line, in_library
        )

    def _code(self, cycle: Cycle) -> _Code:
        """Without a little in other inline frames that only seems to have a position.

        gcc lets code without a line continue the row before it, or puts it at a function's brace.
        """
        code: _Code = defaultdict(list)
        placed = set()
        for start, end in spans_of(self._graph.blocks, cycle.nodes):
            before = self._source.position_at(start - 1)
            for run in self._source.runs(start, end):
                code[position := run[2]].append(run)
                is_continued = run[0] == start and position == before
                if not is_continued and (position.calls or position not in self._at_braces):
                    placed.add(position)
        frames = {position.calls for position in placed}
        strays = [position for position in code if position.calls not in frames]
        if self._is_gcc and strays and 2 * _size(code, strays) < _size(code, code):
            return {it: runs for it, runs in code.items() if it.calls in frames}
        return code

    def _has_one_column(self, runs: Iterable[SourceRun], line: int) -> bool:
        columns: set[int] = set()
        for start, end, _ in runs:
            columns.update(column for at, column in self._source.columns(start, end) if at == line)
            if len(columns) > 1:
                return False
        return True

    def _controlling_blocks(self, cycle: Cycle) -> tuple[list[Block], list[Block]]:
        """Those that close or leave it by a conditional branch, and by another.

        A way out to `abort` or to an exception's next handler is not how the loop ends.
        """
        deciding: list[Block] = []
        jumping: list[Block] = []
        for node in cycle.own_nodes():
            block, following = self._graph.blocks[node], self._graph.successors[node]
            if (branch := block.branch) is None or branch.flow not in JUMPS:
                continue
            exits = (to for to in following if to not in cycle.nodes)
            if cycle.header in following or not all(map(self._is_dead_end, exits)):
                (deciding if branch.flow is Flow.CONDITIONAL else jumping).append(block)
        return deciding, jumping

    def _last_positions(self, blocks: list[Block], code: _Code) -> list[SourcePosition]:
        """A branch without a line takes that of the comparison before it."""
        runs = (run for block in blocks for run in self._source.runs(block.start, block.end)[-1:])
        return [position for _, _, position in runs if position in code]

    def _is_dead_end(self, node: int) -> bool:
        branch = self._graph.blocks[node].branch
        return branch is not None and branch.flow is Flow.TRAP

    def _holder(self, code: _Code, branches: list[SourcePosition]) -> _Calls:
        holder = branches[0].calls
        for position in branches:
            holder = _common_calls(holder, position.calls)
        for position, runs in code.items():
            if position.calls[: len(holder)] != holder and self._does_work(runs):
                holder = _common_calls(holder, position.calls)
        return holder

    def _does_work(self, runs: list[SourceRun]) -> bool:
        return not all(self._isa.only_moves(self._extents.code(*run[:2])) for run in runs)


def _size(code: _Code, positions: Iterable[SourcePosition]) -> int:
    return sum(end - start for position in positions for start, end, _ in code[position])


def _common_calls(first: _Calls, second: _Calls) -> _Calls:
    while second[: len(first)] != first:
        first = first[:-1]
    return first


def _lines(positions: Iterable[SourcePosition], holder: _Calls) -> dict[str, _Lines]:
    """The positions by the file and line at which they stand in the holder's frame."""
    frame = len(holder)
    files: dict[str, _Lines] = defaultdict(lambda: defaultdict(list))
    for position in positions:
        calls = position.calls
        line = calls[frame].site if frame < len(calls) else position.line
        if line and calls[:frame] == holder:
            files[line.file][line.number].append(position)
    return files


def _main_file(code: _Code, holder: _Calls) -> tuple[str, _Lines]:
    """A frame's lines can lie in several files: by `#include`, or where DWARF omits inlining."""
    files = _lines(code, holder)

    def rank(file: str) -> tuple[bool, int]:
        return not holder and is_library_source(file), -sum(map(len, files[file].values()))

    file = min(files, key=rank, default="")
    return file, files[file]
