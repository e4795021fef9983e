"""Where in the source a loop stands.

Its line is that of the branch that closes or leaves it, in the innermost inline frame that holds
the whole loop, moving outward while that frame is a library's.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from profile_codelet.profiler.binary.control_flow import FlowGraph
from profile_codelet.profiler.binary.extents import Extents
from profile_codelet.profiler.binary.forest import Cycle
from profile_codelet.profiler.binary.function_source import (
    FunctionSource,
    InlinedCall,
    SourcePosition,
)
from profile_codelet.profiler.isa.branches import JUMPS, Flow
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.model.code import SourceRange
from profile_codelet.profiler.objfile.source_files import is_library_source

_REGION_GAP_LINES = 10
"""Comments and blank lines leave smaller gaps within one region."""

_Code = dict[SourcePosition, list[tuple[int, int]]]
_Calls = tuple[InlinedCall, ...]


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

    def locate(self, cycle: Cycle, directive: SourcePosition | None) -> SourceRange | None:
        """A `directive` stands for the statement of a loop whose branches have no line."""
        code: _Code = defaultdict(list)
        for node in sorted(cycle.nodes):
            for start, end, position in self._source.runs(*self._graph.blocks[node][:2]):
                code[position].append((start, end))
        if not code:
            return None
        deciding, jumping = self._controlling_branches(cycle)
        holder = self._holder(code, [directive] if directive else deciding or jumping or list(code))
        while holder and is_library_source(_main_file(code, holder)):
            holder = holder[:-1]
        file = _main_file(code, holder)
        lines = _lines(code, holder, file)
        if not lines:
            return None
        # A loop's statement comes before the `break`s in its body.
        statement = min(_lines(deciding, holder, file) or _lines(jumping, holder, file) or lines)
        statement = min([statement, *_lines([directive] if directive else [], holder, file)])
        lines.setdefault(statement, [])
        numbers = sorted(
            number
            for number, positions in lines.items()
            if number >= statement or any(self._does_work(code[p]) for p in positions)
        )
        scattered = any(after - before > _REGION_GAP_LINES for before, after in pairwise(numbers))
        symbol = self._source.inlined_symbol(holder[-1]) if holder else None
        inlined_from = self._short_name(symbol) if symbol else None
        return SourceRange(file, statement, numbers[0], numbers[-1], scattered, inlined_from)

    def _controlling_branches(
        self, cycle: Cycle
    ) -> tuple[list[SourcePosition], list[SourcePosition]]:
        """The positions of the conditional branches that close or leave it, and of the others.

        A way out to `abort` or to an exception's next handler is not how the loop ends.
        """
        deciding: list[SourcePosition] = []
        jumping: list[SourcePosition] = []
        for node in cycle.own_nodes():
            start, end, branch = self._graph.blocks[node]
            following = self._graph.successors[node]
            if branch is None or branch.flow not in JUMPS:
                continue
            exits = (to for to in following if to not in cycle.nodes)
            if cycle.header in following or not all(map(self._is_dead_end, exits)):
                # A branch without a line takes that of the comparison before it.
                last = [position for _, _, position in self._source.runs(start, end)][-1:]
                (deciding if branch.flow is Flow.CONDITIONAL else jumping).extend(last)
        return deciding, jumping

    def _is_dead_end(self, node: int) -> bool:
        branch = self._graph.blocks[node].branch
        return branch is not None and branch.flow is Flow.TRAP

    def _holder(self, code: _Code, branches: list[SourcePosition]) -> _Calls:
        holder = branches[0].calls
        for position in branches:
            holder = _common_calls(holder, position.calls)
        for position, ranges in code.items():
            if position.calls[: len(holder)] != holder and self._does_work(ranges):
                holder = _common_calls(holder, position.calls)
        return holder

    def _does_work(self, ranges: list[tuple[int, int]]) -> bool:
        return not all(self._isa.only_moves(self._extents.code(*span)) for span in ranges)


def _common_calls(first: _Calls, second: _Calls) -> _Calls:
    while second[: len(first)] != first:
        first = first[:-1]
    return first


def _seen_from(
    positions: Iterable[SourcePosition], holder: _Calls
) -> Iterator[tuple[str, int, SourcePosition]]:
    frame = len(holder)
    for position in positions:
        if position.calls[:frame] == holder and (line := position.in_frame(frame)):
            yield line.file, line.number, position


def _lines(
    positions: Iterable[SourcePosition], holder: _Calls, file: str
) -> dict[int, list[SourcePosition]]:
    lines = defaultdict(list)
    for path, number, position in _seen_from(positions, holder):
        if path == file:
            lines[number].append(position)
    return lines


def _main_file(code: _Code, holder: _Calls) -> str:
    """A frame's lines can lie in several files: by `#include`, or where DWARF omits inlining."""
    counts = Counter(file for file, _, _ in _seen_from(code, holder))
    files = [file for file, _ in counts.most_common()]
    if not holder:
        files.sort(key=is_library_source)
    return files[0] if files else ""
