"""Loop ids: unique in a module, and the same whichever functions are analysed.

A small module's loops are counted from 0 in address order, which takes the graphs of all earlier
functions. In a larger one each function owns the ids that its place in the code gives it.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from profile_codelet.profiler.binary.cold_parts import ColdParts
from profile_codelet.profiler.binary.control_flow import FlowGraphs
from profile_codelet.profiler.binary.forest import find_cycles
from profile_codelet.profiler.objfile.code_symbols import Extent

DENSE_UP_TO_BYTES = 128 << 10
_BYTES_PER_ID = 16


class LoopNumbering:
    def __init__(
        self, code_ranges: Sequence[tuple[int, int]], cold_parts: ColdParts, graphs: FlowGraphs
    ) -> None:
        self._starts = [start for start, _ in code_ranges]
        self._bytes_before = [0, *accumulate(end - start for start, end in code_ranges)]
        self._code_bytes = self._bytes_before[-1]
        self._uncounted = _loop_counts(cold_parts, graphs)
        self._dense_ids: dict[int, range] = {}
        self._counted_loops = 0

    def ids(self, parts: Sequence[Extent]) -> Iterator[int]:
        """At least as many as the function has loops."""
        if self._code_bytes <= DENSE_UP_TO_BYTES:
            self._count_up_to(parts[0].start)
            yield from self._dense_ids.get(parts[0].start, ())
        spans = [(self._code_before(part.start), part.end - part.start) for part in parts]
        for start, size in spans:
            yield from range(_slot(start), _slot(start + size))
        # For code so dense that it has used up its share: a loop takes more than a byte.
        for start, size in spans:
            yield from range(self._code_bytes + start, self._code_bytes + start + size)

    @property
    def limit(self) -> int:
        """All ids are lower."""
        if self._code_bytes > DENSE_UP_TO_BYTES:
            return 2 * self._code_bytes
        self._count_up_to(None)
        return self._counted_loops

    def _count_up_to(self, entry: int | None) -> None:
        """A function's ids do not depend on the functions after it."""
        while entry not in self._dense_ids and (counted := next(self._uncounted, None)):
            start, loops = counted
            self._dense_ids[start] = range(self._counted_loops, self._counted_loops + loops)
            self._counted_loops += loops

    def _code_before(self, address: int) -> int:
        holder = bisect_right(self._starts, address) - 1
        return self._bytes_before[holder] + address - self._starts[holder]


def _loop_counts(cold_parts: ColdParts, graphs: FlowGraphs) -> Iterator[tuple[int, int]]:
    """Each function's entry and number of loops, in address order."""
    for parts in cold_parts.whole_functions():
        graph = graphs.build(parts)
        cycles = find_cycles(graph.successors, graph.roots)
        yield parts[0].start, sum(1 for cycle in cycles for _ in cycle.walk())


def _slot(offset: int) -> int:
    return -(-offset // _BYTES_PER_ID)
