"""Loop ids: unique in a module, and the same whichever functions are analysed.

A small module's loops are counted from 0 in address order, which takes the graphs of all its
functions. In a larger one each function owns the ids that its place in the code gives it.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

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
        self._code_ranges, self._cold_parts, self._graphs = code_ranges, cold_parts, graphs
        self._code_bytes = sum(end - start for start, end in code_ranges)

    def ids(self, parts: Sequence[Extent]) -> Iterator[int]:
        """At least as many as the function has loops."""
        if self._code_bytes <= DENSE_UP_TO_BYTES:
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
        if self._code_bytes <= DENSE_UP_TO_BYTES:
            return sum(map(len, self._dense_ids.values()))
        return 2 * self._code_bytes

    @cached_property
    def _dense_ids(self) -> dict[int, range]:
        ids, total = {}, 0
        for parts in self._cold_parts.whole_functions():
            graph = self._graphs.build(parts)
            loops = sum(cycle.count() for cycle in find_cycles(graph.successors, graph.roots))
            ids[parts[0].start] = range(total, total + loops)
            total += loops
        return ids

    def _code_before(self, address: int) -> int:
        return sum(min(end, address) - start for start, end in self._code_ranges if start < address)


def _slot(offset: int) -> int:
    return -(-offset // _BYTES_PER_ID)
