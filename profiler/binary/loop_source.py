"""Where in the source a loop stands.

Its line is that of the branch that closes or leaves it, in the innermost inline frame that holds
the whole loop, moving outward while that frame is a library's.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

from profile_codelet.profiler.binary.blocks import spans_of
from profile_codelet.profiler.binary.control_flow import FlowGraph
from profile_codelet.profiler.binary.extents import Extents
from profile_codelet.profiler.binary.forest import Cycle
from profile_codelet.profiler.binary.function_source import (
    FunctionSource,
    InlinedCall,
    SourcePosition,
    SourceRun,
)
from profile_codelet.profiler.isa.branches import JUMPS, Flow
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.model.code import SourceRange
from profile_codelet.profiler.objfile.source_files import is_library_source

_REGION_GAP_LINES = 10
"""Comments and blank lines leave smaller gaps within one region."""

_Code = dict[SourcePosition, list[SourceRun]]
_Lines = dict[int, list[SourcePosition]]
_Calls = tuple[InlinedCall, ...]


class LoopPlace(NamedTuple):
    """Loops with one `origin` stand on the same line of the same inlined copy of a function."""

    source: SourceRange
    origin: object
    is_alone_on_line: bool = False


class LoopLocator:
    """For the loops of one function.

    A compiler puts copies and spills wherever they are needed, under the lines of declarations
    and callers. Such code neither widens a loop's frame nor moves its first line.
    """

    def __init__(
        self,
        graph: FlowGraph,
        source: FunctionSource,
        extents: Extents,
        isa: InstructionSet,
        short_name: Callable[[str], str],
    ) -> None:
        self._graph, self._source, self._extents, self._isa = graph, source, extents, isa
        self._short_name = short_name

    def locate(self, cycle: Cycle, directive: SourcePosition | None) -> LoopPlace | None:
        """A `directive` stands for the statement of a loop whose branches have no line."""
        code: _Code = defaultdict(list)
        for span in spans_of(self._graph.blocks, cycle.nodes):
            for run in self._source.runs(*span):
                code[run[2]].append(run)
        if not code:
            return None
        deciding, jumping = self._controlling_branches(cycle)
        holder = self._holder(code, [directive] if directive else deciding or jumping or list(code))
        file, lines = _main_file(code, holder)
        innermost = holder
        while holder and is_library_source(file):
            holder = holder[:-1]
            file, lines = _main_file(code, holder)
        if not lines:
            return None
        # A loop's statement comes before the `break`s in its body.
        statement = min(_lines(deciding, holder)[file] or _lines(jumping, holder)[file] or lines)
        statement = min([statement, *_lines([directive] if directive else [], holder)[file]])
        lines.setdefault(statement, [])
        numbers = sorted(
            number
            for number, positions in lines.items()
            if number >= statement or any(self._does_work(code[p]) for p in positions)
        )
        scattered = any(after - before > _REGION_GAP_LINES for before, after in pairwise(numbers))
        symbol = self._source.inlined_symbol(holder[-1]) if holder else None
        inlined_from = self._short_name(symbol) if symbol else None
        source = SourceRange(file, statement, numbers[0], numbers[-1], scattered, inlined_from)
        return LoopPlace(source, (innermost, file, statement))

    def _controlling_branches(
        self, cycle: Cycle
    ) -> tuple[list[SourcePosition], list[SourcePosition]]:
        """The positions of the conditional branches that close or leave it, and of the others.

        A way out to `abort` or to an exception's next handler is not how the loop ends.
        """
        deciding: list[SourcePosition] = []
        jumping: list[SourcePosition] = []
        for node in cycle.own_nodes():
            block, following = self._graph.blocks[node], self._graph.successors[node]
            if (branch := block.branch) is None or branch.flow not in JUMPS:
                continue
            exits = (to for to in following if to not in cycle.nodes)
            if cycle.header in following or not all(map(self._is_dead_end, exits)):
                # A branch without a line takes that of the comparison before it.
                last = [
                    position for _, _, position in self._source.runs(block.start, block.end)[-1:]
                ]
                (deciding if branch.flow is Flow.CONDITIONAL else jumping).extend(last)
        return deciding, jumping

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
