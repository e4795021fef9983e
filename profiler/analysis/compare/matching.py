"""Joins the forests of several runs, so that each row stands for one loop of the source."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product

from profile_codelet.profiler.analysis.compare.likeness import (
    ENOUGH_LIKENESS,
    Portrait,
    likeness,
    portraits,
)
from profile_codelet.profiler.analysis.rows import sampled_forest
from profile_codelet.profiler.analysis.tree import Node, walk
from profile_codelet.profiler.model.profile import Trace

# From the surest sign that two functions are one to the weakest. A program may have been renamed.
FUNCTION_IDENTITIES: tuple[Callable[[Node], object], ...] = (
    lambda node: (node.module, node.function.full_name, node.function.ranges),
    lambda node: (node.module, node.function.full_name, node.function.file),
    lambda node: (node.module, node.function.full_name),
    lambda node: node.function.full_name,
    lambda node: node.function.name,
)
# In a function with hundreds of loops, only those this near in order are held against each other.
MOST_LOOP_DRIFT = 40

Portraits = dict[Node, Portrait]


def matched_forest(traces: Sequence[Trace]) -> list[Node]:
    forests = [sampled_forest(trace, run) for run, trace in enumerate(traces)]
    homes = {root.function.name: root for forest in forests for root in forest if root.children}
    joined: list[Node] = []
    known: Portraits = {}
    for trace, forest in zip(traces, forests, strict=True):
        _undo_inlining(forest, homes)
        for root in forest:
            _fold_versions(root)
            known.update(portraits(root, trace.code.sources))
        twins = _twin_functions(joined, forest)
        for root, twin in list(twins.items()):
            twins.update(_best_pairs(_loop_candidates(twin, root, known)))
        for root in forest:
            _graft(root, joined, twins)
    return joined


def _undo_inlining(forest: list[Node], homes: Mapping[str, Node]) -> None:
    """Moves inlined loops to the function that they were written in, if any run has a row for it.

    Builds differ in what they inline, and this gives their trees one shape.
    """
    roots = {root.function.name: root for root in forest}

    def visit(parent: Node, owner: str) -> None:
        for node in list(parent.children):
            source = node.loop.source if node.loop else None
            name = source.inlined_from if source else None
            if name is None or name == owner or name not in homes:
                visit(node, owner)
                continue
            if name not in roots:
                roots[name] = Node(homes[name].module, homes[name].function, None, {})
                forest.append(roots[name])
            parent.children.remove(node)
            roots[name].children.append(node)
            visit(node, name)

    for root in list(forest):
        visit(root, root.function.name)


def _fold_versions(parent: Node) -> None:
    """Makes one row of a loop's vector body, remainder and other copies."""

    def statement(node: Node) -> object:
        source = node.loop.source if node.loop else None
        return (source.file, source.line) if source else node

    versions: dict[object, Node] = {statement(parent): parent}
    pending, parent.children = parent.children, []
    while pending:
        node = pending.pop(0)
        first = versions.setdefault(statement(node), node)
        if first is node:
            parent.children.append(node)
            continue
        if first is parent:
            pending += node.children
            node.children = []
        first.absorb(node)
    for child in parent.children:
        _fold_versions(child)


def _twin_functions(old: Sequence[Node], new: Sequence[Node]) -> dict[Node, Node]:
    twins: dict[Node, Node] = {}
    for identity in FUNCTION_IDENTITIES:
        taken = set(twins.values())
        free: dict[object, list[Node]] = {}
        for root in old:
            if root not in taken:
                free.setdefault(identity(root), []).append(root)
        for root in new:
            if root not in twins and free.get(identity(root)):
                twins[root] = free[identity(root)].pop(0)
    return twins


def _loop_candidates(old: Node, new: Node, known: Portraits) -> Iterator[tuple[float, Node, Node]]:
    for before, after in product(walk(old.children), list(walk(new.children))):
        if abs(known[before].ordinal - known[after].ordinal) <= MOST_LOOP_DRIFT:
            score = likeness(known[before], known[after])
            if score >= ENOUGH_LIKENESS:
                yield score, before, after


def _best_pairs(candidates: Iterator[tuple[float, Node, Node]]) -> dict[Node, Node]:
    twins: dict[Node, Node] = {}
    taken: set[Node] = set()
    for _, before, after in sorted(candidates, key=lambda candidate: -candidate[0]):
        if after not in twins and before not in taken:
            twins[after] = before
            taken.add(before)
    return twins


def _graft(node: Node, siblings: list[Node], twins: dict[Node, Node]) -> None:
    """Adds a run's node to its twin; one without a twin goes among the siblings."""
    children, node.children = node.children, []
    if node in twins:
        twins[node].absorb(node)
    else:
        siblings.append(node)
    for child in children:
        _graft(child, twins.get(node, node).children, twins)
