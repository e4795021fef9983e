"""Moves loops to the function that they were written in, where builds put them in different ones.

Builds differ in what they inline, and in whether and how they number OpenMP regions. This gives
their trees one shape.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

from profile_codelet.profiler.analysis.tree import Node, walk
from profile_codelet.profiler.model.code import Function
from profile_codelet.profiler.objfile.names import without_region


def undo_inlining(forests: Sequence[list[Node]], is_one_build: bool) -> None:
    """A function that no run has a row for gets one only if the runs disagree about its loops."""
    rows = {root.function.name: root for forest in forests for root in forest}
    homes = {root.function.name: root for forest in forests for root in forest if root.children}
    scattered = {} if is_one_build else _scattered(forests)
    for name, loop in scattered.items():
        file = loop.loop.source.file if loop.loop and loop.loop.source else None
        made_up = Node(loop.module, Function(name, name, name, ranges=(), file=file), None, {})
        homes.setdefault(name, rows.get(name, made_up))
    for forest in forests:
        _move_home(forest, homes, set(scattered))


def _scattered(forests: Sequence[list[Node]]) -> dict[str, Node]:
    """The functions whose loops lie in other rows from run to run, each with one of them."""
    hosts: dict[str, list[set[str]]] = defaultdict(lambda: [set() for _ in forests])
    loops = {}
    for run, forest in enumerate(forests):
        for root in forest:
            for node in walk(root.children):
                name = _inlined_from(node) or without_region(root.function.name)
                hosts[name][run].add(root.function.name)
                loops[name] = node
    return {
        name: loops[name]
        for name, by_run in hosts.items()
        if any(_disagree(*pair) for pair in combinations(filter(None, by_run), 2))
    }


def _disagree(first: set[str], second: set[str]) -> bool:
    """A region that only one of the runs has may just have had no sample in the other."""
    if all(without_region(name) != name for name in first | second):
        return not (first <= second or second <= first)
    return first != second


def _move_home(forest: list[Node], homes: Mapping[str, Node], scattered: set[str]) -> None:
    roots = {root.function.name: root for root in forest}

    def visit(parent: Node, owner: str, written_in: str) -> None:
        moved = set()
        for node in list(parent.children):
            name = _inlined_from(node) or written_in
            if name == owner or name not in homes:
                visit(node, owner, written_in)
                continue
            if name not in roots:
                roots[name] = Node(homes[name].module, homes[name].function, None, {})
                forest.append(roots[name])
            moved.add(node)
            roots[name].children.append(node)
            visit(node, name, name)
        parent.children = [node for node in parent.children if node not in moved]

    for root in list(forest):
        name = root.function.name
        visit(root, name, without_region(name) if without_region(name) in scattered else name)


def _inlined_from(node: Node) -> str | None:
    return node.loop.source.inlined_from if node.loop and node.loop.source else None
