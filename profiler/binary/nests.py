"""Turns the cycles of a function's graph into the model's loops."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from profile_codelet.profiler.binary.blocks import joined, spans_of
from profile_codelet.profiler.binary.control_flow import FlowGraph
from profile_codelet.profiler.binary.forest import Cycle, find_cycles
from profile_codelet.profiler.binary.irreducible import join_chains
from profile_codelet.profiler.binary.loop_parts import Part
from profile_codelet.profiler.model.addresses import LinkAddress
from profile_codelet.profiler.model.code import AddressRange, Loop, SourceRange

Origins = tuple[Mapping[int, SourceRange], Mapping[int, Part]]
"""What each cycle is in the source, by its header."""


def loop_nests(
    graph: FlowGraph, ids: Iterator[int], origins_of: Callable[[Sequence[Cycle]], Origins]
) -> tuple[Loop, ...]:
    """Outer loops take their ids first. The links of an irreducible chain leave theirs unused."""
    cycles = find_cycles(graph.successors, graph.roots)
    id_of = {cycle.header: next(ids) for outermost in cycles for cycle in outermost.walk()}
    join_chains(cycles, graph.successors)
    sources, parts = origins_of(cycles)

    def loop(cycle: Cycle) -> Loop:
        part = parts.get(cycle.header)
        return Loop(
            id=id_of[cycle.header],
            header=LinkAddress(graph.blocks[cycle.header].start),
            ranges=_own_ranges(cycle, graph),
            children=tuple(map(loop, cycle.children)),
            source=sources.get(cycle.header),
            irreducible=cycle.irreducible,
            part=part.kind if part else None,
            part_of=id_of[part.main] if part else None,
        )

    return tuple(map(loop, cycles))


def _own_ranges(cycle: Cycle, graph: FlowGraph) -> tuple[AddressRange, ...]:
    spans = joined(sorted(spans_of(graph.blocks, cycle.own_nodes())))
    return tuple((LinkAddress(start), LinkAddress(end)) for start, end in spans)
