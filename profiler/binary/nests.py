"""Turns the cycles of a function's graph into the model's loops."""

from collections.abc import Callable, Iterator

from profile_codelet.profiler.binary.blocks import joined, spans_of
from profile_codelet.profiler.binary.control_flow import FlowGraph
from profile_codelet.profiler.binary.forest import Cycle, find_cycles
from profile_codelet.profiler.model.addresses import LinkAddress
from profile_codelet.profiler.model.code import AddressRange, Loop, SourceRange

_SourceOf = Callable[[Cycle, Cycle | None], SourceRange | None]


def loop_nests(graph: FlowGraph, ids: Iterator[int], source_of: _SourceOf) -> tuple[Loop, ...]:
    """Outer loops take their ids first. `source_of` is given a cycle and the one around it."""
    cycles = find_cycles(graph.successors, graph.roots)
    return tuple(_loop(cycle, None, graph, ids, source_of) for cycle in cycles)


def _loop(
    cycle: Cycle, parent: Cycle | None, graph: FlowGraph, ids: Iterator[int], source_of: _SourceOf
) -> Loop:
    return Loop(
        id=next(ids),
        header=LinkAddress(graph.blocks[cycle.header].start),
        ranges=_own_ranges(cycle, graph),
        children=tuple(_loop(child, cycle, graph, ids, source_of) for child in cycle.children),
        source=source_of(cycle, parent),
        irreducible=cycle.irreducible,
    )


def _own_ranges(cycle: Cycle, graph: FlowGraph) -> tuple[AddressRange, ...]:
    spans = joined(sorted(spans_of(graph.blocks, cycle.own_nodes())))
    return tuple((LinkAddress(start), LinkAddress(end)) for start, end in spans)
