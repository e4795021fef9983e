"""Makes one loop of an irreducible cycle that the forest has as a chain of nested ones.

Taking the header out of a cycle with several entries leaves the ways round that go through its
other entries. They are strongly connected again, though they are no inner loop.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from profile_codelet.profiler.binary.forest import Cycle, Graph


def join_chains(cycles: Sequence[Cycle], successors: Graph) -> None:
    """Changes the forest in place: a link's inner loops move to the loop that it is part of."""
    for cycle in cycles:
        if cycle.irreducible and (links := list(_links(cycle, successors))):
            headers = {link.header for link in links}
            inner = (child for holder in (cycle, *links) for child in holder.children)
            cycle.children = sorted(
                (child for child in inner if child.header not in headers),
                key=lambda child: min(child.nodes),
            )
        join_chains(cycle.children, successors)


def restart_edges(cycle: Cycle, successors: Graph) -> Iterator[tuple[int, int]]:
    """The edges that start another iteration of a joined loop without leading to its header.

    They are the back edges of a depth-first search. It takes the longest way to an exit first,
    so that an iteration ends with the loop's test.
    """
    holder = {node: child.header for child in cycle.children for node in child.nodes}
    edges = defaultdict(list)
    for node in sorted(cycle.nodes):
        for to in successors[node]:
            in_child = node in holder and holder[node] == holder.get(to)
            if to in cycle.nodes and to != cycle.header and not in_child:
                edges[holder.get(node, node)].append((node, to))
    steps = _steps_to_exit(cycle, successors)
    seen, path = {cycle.header}, {cycle.header: None}
    for leaving in edges.values():
        leaving.sort(key=lambda edge: steps.get(edge[1], 0))
    while path:
        if not (leaving := edges[next(reversed(path))]):
            path.popitem()
            continue
        node, to = leaving.pop()
        if (following := holder.get(to, to)) in path:
            yield node, to
        elif following not in seen:
            seen.add(following)
            path[following] = None


def _links(cycle: Cycle, successors: Graph) -> Iterator[Cycle]:
    """A link shares a way in and a way out with the cycle. An inner loop ends inside it."""
    for child in cycle.children:
        if child.irreducible and not child.nodes.isdisjoint(cycle.entries):
            deeper = list(_links(child, successors))
            nodes = (node for link in (child, *deeper) for node in link.own_nodes())
            if not all(cycle.nodes.issuperset(successors[node]) for node in nodes):
                yield child
                yield from deeper


def _steps_to_exit(cycle: Cycle, successors: Graph) -> dict[int, int]:
    predecessors = defaultdict(list)
    for node in cycle.nodes:
        for to in successors[node]:
            predecessors[to].append(node)
    queue = [node for node in cycle.nodes if not cycle.nodes.issuperset(successors[node])]
    steps = dict.fromkeys(queue, 0)
    for node in queue:
        for before in predecessors[node]:
            if before not in steps:
                steps[before] = steps[node] + 1
                queue.append(before)
    return steps
