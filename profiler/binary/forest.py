"""The loop forest of a directed graph.

A loop is a strongly connected set of nodes. Without the edges back to its header, what stays
strongly connected are its inner loops. In a reducible graph these are the natural loops, those
with one header counted as one, as compilers count them. A loop with several entries is
irreducible; one of the entries serves as its header.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

MAX_DEPTH = 48
"""Loops nested deeper count as part of the loop at this depth."""

_ENTRIES_COMPARED = 8
_UNVISITED = -1

Graph = Sequence[Sequence[int]]
"""The successors of each node."""


@dataclass
class Cycle:
    """`nodes` includes those of the children, which are sorted by their lowest node.

    `entries` are the nodes that can be reached from outside it.
    """

    header: int
    nodes: set[int]
    entries: list[int]
    children: list["Cycle"] = field(default_factory=list)

    @property
    def irreducible(self) -> bool:
        return len(self.entries) > 1

    def own_nodes(self) -> list[int]:
        return sorted(self.nodes.difference(*(child.nodes for child in self.children)))

    def walk(self) -> Iterator["Cycle"]:
        """This cycle and all those inside it, outer ones first."""
        yield self
        for child in self.children:
            yield from child.walk()


def find_cycles(successors: Graph, roots: Iterable[int] = (0,)) -> list[Cycle]:
    """The outermost loops among the nodes that the roots reach.

    A later root adds only what the earlier ones leave unreached, and opens no way into their loops.
    """
    predecessors: list[list[int]] = [[] for _ in successors]
    reached: set[int] = set()
    cycles: list[Cycle] = []
    for root in roots:
        if root not in reached:
            region = _reach(root, successors, reached, predecessors)
            cycles += _cycles_in(region, root, successors, predecessors, depth=1)
    return sorted(cycles, key=lambda cycle: min(cycle.nodes))


def _reach(
    root: int, successors: Graph, reached: set[int], predecessors: list[list[int]]
) -> set[int]:
    region, pending = {root}, [root]
    while pending:
        node = pending.pop()
        for successor in successors[node]:
            if successor not in reached:
                predecessors[successor].append(node)
                if successor not in region:
                    region.add(successor)
                    pending.append(successor)
    reached |= region
    return region


def _cycles_in(
    region: set[int], root: int, successors: Graph, predecessors: Graph, depth: int
) -> list[Cycle]:
    cycles = []
    for nodes in _strong_components(region, successors):
        entries = [
            node
            for node in sorted(nodes)
            if node == root or not nodes.issuperset(predecessors[node])
        ]
        header = entries[0]
        if len(entries) > 1:
            # An entry on a short cycle heads an inner loop, which would vanish if it were chosen.
            header = max(
                entries[:_ENTRIES_COMPARED], key=lambda e: _shortest_cycle(e, nodes, successors)
            )
        cycle = Cycle(header, nodes, entries)
        if depth < MAX_DEPTH and len(nodes) > 1:
            cycle.children = _cycles_in(nodes - {header}, root, successors, predecessors, depth + 1)
        cycles.append(cycle)
    return sorted(cycles, key=lambda cycle: min(cycle.nodes))


def _shortest_cycle(start: int, nodes: set[int], successors: Graph) -> int:
    frontier, seen, length = {start}, set[int](), 0
    while start not in seen:
        frontier = {after for node in frontier for after in successors[node]} & nodes
        frontier -= seen
        seen |= frontier
        length += 1
    return length


def _strong_components(region: set[int], successors: Graph) -> Iterator[set[int]]:
    """Those that hold a cycle. Tarjan's algorithm, with a stack of its own for long functions."""
    done = len(region)
    low = dict.fromkeys(region, _UNVISITED)
    open_nodes: list[int] = []
    for start in region:
        if low[start] != _UNVISITED:
            continue
        low[start] = 0
        open_nodes.append(start)
        path = [(start, 0, iter(successors[start]))]
        while path:
            node, position, remaining = path[-1]
            for successor in remaining:
                reached = low.get(successor, done)
                if reached == _UNVISITED:
                    low[successor] = top = len(open_nodes)
                    path.append((successor, top, iter(successors[successor])))
                    open_nodes.append(successor)
                    break
                if reached < low[node]:
                    low[node] = reached
            else:
                path.pop()
                if low[node] < position:
                    parent = path[-1][0]
                    low[parent] = min(low[parent], low[node])
                elif open_nodes[-1] == node and node not in successors[node]:
                    low[open_nodes.pop()] = done
                else:
                    members = open_nodes[position:]
                    del open_nodes[position:]
                    low.update(dict.fromkeys(members, done))
                    yield set(members)
