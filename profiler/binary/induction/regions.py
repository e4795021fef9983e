"""A function as nested acyclic graphs: one for each loop's iteration, and one for a call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from profile_codelet.profiler.binary.control_flow import FlowGraph
from profile_codelet.profiler.binary.forest import Cycle, find_cycles
from profile_codelet.profiler.binary.irreducible import join_chains, restart_edges
from profile_codelet.profiler.isa.branches import Flow
from profile_codelet.profiler.model.code import Loop

AGAIN, LEAVE = -1, -2
"""Where an edge leads that starts the next iteration, or leaves the region."""


@dataclass(eq=False)
class Region:
    """A node is one of its own blocks, or an inner loop under the number of its header.

    `scope` has the `bit` of this loop and of those around it. The whole function has neither.
    """

    loop: Loop | None
    parent: "Region | None"
    header: int
    blocks: set[int]
    bit: int = 0
    scope: int = 0
    children: dict[int, "Region"] = field(default_factory=dict)
    order: list[int] = field(default_factory=list)  # Each node before its successors.
    successors: dict[int, list[int]] = field(default_factory=dict)
    exits: list[tuple[int, int]] = field(default_factory=list)  # Edges between blocks.

    def outward(self) -> Iterator["Region"]:
        region: Region | None = self
        while region:
            yield region
            region = region.parent

    def walk(self) -> Iterator["Region"]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def own_blocks(self) -> list[int]:
        return [node for node in self.order if node not in self.children]


class Regions:
    """`doomed` blocks lead only to a trap or a call that never returns, so they seldom run.

    An irreducible loop may start an iteration at one of its `restarts` and not at its header.
    In `graph` those edges lead to the header too, so that an iteration has no cycle.
    """

    def __init__(self, graph: FlowGraph, loops: Sequence[Loop]) -> None:
        cycles = find_cycles(graph.successors, graph.roots)
        join_chains(cycles, graph.successors)
        successors = list(graph.successors)
        self.restarts: set[int] = set()
        for cycle in (it for outermost in cycles for it in outermost.walk() if it.irreducible):
            for block, start in restart_edges(cycle, graph.successors):
                successors[block] = [
                    cycle.header if it == start else it for it in successors[block]
                ]
                self.restarts.add(start)
        self.graph = replace(graph, successors=successors)
        self.whole = Region(None, None, 0, set(range(len(graph.blocks))))
        self.owners = [self.whole] * len(graph.blocks)
        self._count = 0
        self._add(self.whole, cycles, loops)
        for region in reversed(list(self.whole.walk())):
            self._link(region)
        self.doomed = _doomed(graph)

    def node(self, region: Region, block: int) -> int:
        """The node of a region that an edge to this block leads to."""
        if block not in region.blocks:
            return LEAVE
        if region.loop and block == region.header:
            return AGAIN
        return self.holder(region, block)

    def holder(self, region: Region, block: int) -> int:
        """The node of a region that one of its blocks lies in."""
        owner = self.owners[block]
        while owner is not region:
            assert owner.parent
            block, owner = owner.header, owner.parent
        return block

    def _add(self, parent: Region, cycles: Sequence[Cycle], loops: Sequence[Loop]) -> None:
        for cycle, loop in zip(cycles, loops, strict=True):
            bit, self._count = 1 << self._count, self._count + 1
            region = Region(loop, parent, cycle.header, cycle.nodes, bit, parent.scope | bit)
            parent.children[cycle.header] = region
            for block in cycle.nodes:
                self.owners[block] = region
            self._add(region, cycle.children, loop.children)

    def _link(self, region: Region) -> None:
        """Its children are linked already."""
        first = self.holder(region, region.header)
        pending = [(first, iter(self._follow(region, first)))]
        while pending:
            _, following = pending[-1]
            later = next((it for it in following if it >= 0 and it not in region.successors), None)
            if later is None:
                region.order.append(pending.pop()[0])
            else:
                pending.append((later, iter(self._follow(region, later))))
        region.order.reverse()

    def _follow(self, region: Region, node: int) -> list[int]:
        child = region.children.get(node)
        edges = child.exits if child else [(node, to) for to in self.graph.successors[node]]
        region.exits += (edge for edge in edges if edge[1] not in region.blocks)
        nodes = list(dict.fromkeys(self.node(region, to) for _, to in edges))
        region.successors[node] = nodes or [LEAVE]
        return nodes


def _doomed(graph: FlowGraph) -> set[int]:
    predecessors: list[list[int]] = [[] for _ in graph.blocks]
    for block, following in enumerate(graph.successors):
        for successor in following:
            predecessors[successor].append(block)
    doomed = {n for n, it in enumerate(graph.blocks) if it.branch and it.branch.flow is Flow.TRAP}
    pending = list(doomed)
    while pending:
        for block in predecessors[pending.pop()]:
            if block not in doomed and doomed.issuperset(graph.successors[block]):
                doomed.add(block)
                pending.append(block)
    return doomed
