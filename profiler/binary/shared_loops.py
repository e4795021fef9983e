"""Finds the directive of a loop that OpenMP shares out among threads.

gcc gives such a loop's branches no line, nor does clang once it is vectorised, so they seem to
stand in its body. The test before it, of whether this thread has a share, has the directive's line.
"""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

from profile_codelet.profiler.binary.control_flow import FlowGraph
from profile_codelet.profiler.binary.forest import Cycle
from profile_codelet.profiler.binary.function_source import FunctionSource, SourcePosition
from profile_codelet.profiler.isa.branches import Flow

_DIVIDES_WORK = re.compile(r"^[isu]?div |<(omp_get_num_threads|GOMP_loop_\w*start|__kmpc_\w+_init)")
_FETCHES_CHUNK = re.compile(r"<(GOMP_loop_\w+|__kmpc_dispatch)_next")
_AWAITS_TEAM = re.compile(r"<GOMP_(barrier|loop_end)")
# A vectorised loop has tests of its own after the one that is looked for.
_BLOCKS_BEFORE = 8


class SharedLoops:
    """For one outlined body. `texts` disassembles the code between two addresses."""

    def __init__(
        self, graph: FlowGraph, source: FunctionSource, texts: Callable[[int, int], Iterator[str]]
    ) -> None:
        self._graph, self._source, self._texts = graph, source, texts

    def directive(self, cycle: Cycle, parent: Cycle | None) -> SourcePosition | None:
        """None for a loop that is not shared out."""
        if parent and any(self._has(node, _FETCHES_CHUNK) for node in parent.own_nodes()):
            cycle = parent
        for test, bypass in self._tests_before(cycle):
            position = self._source.position_at(self._graph.blocks[test].end - 1)
            if position in self._dividing_positions or self._has(bypass, _AWAITS_TEAM):
                return position
        return None

    def _tests_before(self, cycle: Cycle) -> Iterator[tuple[int, int]]:
        """The conditional branches on the one way to the loop, and where else each leads."""
        node, before = cycle.header, self._predecessors[cycle.header] - cycle.nodes
        for _ in range(_BLOCKS_BEFORE):
            if len(before) != 1:
                return
            (previous,) = before
            branch = self._graph.blocks[previous].branch
            if branch and branch.flow is Flow.CONDITIONAL:
                yield from ((previous, to) for to in self._graph.successors[previous] if to != node)
            node, before = previous, self._predecessors[previous]

    def _has(self, node: int, pattern: re.Pattern[str]) -> bool:
        block = self._graph.blocks[node]
        return any(map(pattern.search, self._texts(block.start, block.end)))

    @cached_property
    def _dividing_positions(self) -> set[SourcePosition]:
        return {
            position
            for block in self._graph.blocks
            for start, end, position in self._source.runs(block.start, block.end)
            if any(map(_DIVIDES_WORK.search, self._texts(start, end)))
        }

    @cached_property
    def _predecessors(self) -> list[set[int]]:
        """Without the padding that runs into a block."""
        predecessors: list[set[int]] = [set() for _ in self._graph.blocks]
        pending = [0]
        while pending:
            node = pending.pop()
            for successor in self._graph.successors[node]:
                if not predecessors[successor]:
                    pending.append(successor)
                predecessors[successor].add(node)
        return predecessors
