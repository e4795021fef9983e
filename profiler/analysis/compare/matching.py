"""Joins the forests of several runs, so that each row stands for one loop of the source."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from profile_codelet.profiler.analysis.compare.similarity import (
    LoopSignature,
    signatures,
    similar_pairs,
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

Signatures = dict[Node, LoopSignature]


def matched_forest(traces: Sequence[Trace]) -> list[Node]:
    forests = [sampled_forest(trace, run) for run, trace in enumerate(traces)]
    with_loops = {
        root.function.name: root for forest in forests for root in forest if root.children
    }
    joined: list[Node] = []
    known: Signatures = {}
    for trace, forest in zip(traces, forests, strict=True):
        _undo_inlining(forest, with_loops)
        for root in forest:
            _fold_versions(root)
            known.update(signatures(root, trace.code.sources))
        matches = _match_functions(joined, forest)
        for root, match in list(matches.items()):
            matches.update(_match_loops(match, root, known))
        for root in forest:
            _graft(root, joined, matches)
    return joined


def _undo_inlining(forest: list[Node], with_loops: Mapping[str, Node]) -> None:
    """Moves inlined loops to the function that they were written in, if any run has a row for it.

    Builds differ in what they inline, and this gives their trees one shape.
    """
    roots = {root.function.name: root for root in forest}

    def visit(parent: Node, owner: str) -> None:
        moved = set()
        for node in list(parent.children):
            source = node.loop.source if node.loop else None
            name = source.inlined_from if source else None
            if name is None or name == owner or name not in with_loops:
                visit(node, owner)
                continue
            if name not in roots:
                roots[name] = Node(with_loops[name].module, with_loops[name].function, None, {})
                forest.append(roots[name])
            moved.add(node)
            roots[name].children.append(node)
            visit(node, name)
        parent.children = [node for node in parent.children if node not in moved]

    for root in list(forest):
        visit(root, root.function.name)


def _fold_versions(parent: Node) -> None:
    """Makes one row of a loop's vector body, remainder and other copies."""

    def statement(node: Node) -> object:
        source = node.loop.source if node.loop else None
        return (source.file, source.line) if source else node

    versions: dict[object, Node] = {statement(parent): parent}
    pending, parent.children = deque(parent.children), []
    while pending:
        node = pending.popleft()
        first = versions.setdefault(statement(node), node)
        if first is node:
            parent.children.append(node)
            continue
        if first is parent:
            pending += node.children
            node.children = []
        first.absorb(node)
        if first.loop:
            first.loop = replace(first.loop, part=None, part_of=None)
    for child in parent.children:
        _fold_versions(child)


def _match_functions(old: Sequence[Node], new: Sequence[Node]) -> dict[Node, Node]:
    matches: dict[Node, Node] = {}
    for identity in FUNCTION_IDENTITIES:
        taken = set(matches.values())
        free: dict[object, deque[Node]] = {}
        for root in old:
            if root not in taken:
                free.setdefault(identity(root), deque()).append(root)
        for root in new:
            if root not in matches and free.get(identity(root)):
                matches[root] = free[identity(root)].popleft()
    return matches


def _match_loops(old: Node, new: Node, known: Signatures) -> dict[Node, Node]:
    """From each new loop to its old one. The most similar pair is taken first."""
    old_loops, new_loops = list(walk(old.children)), list(walk(new.children))
    pairs = similar_pairs([known[it] for it in old_loops], [known[it] for it in new_loops])
    matches: dict[Node, Node] = {}
    taken: set[int] = set()
    for _, before, after in sorted((-score, before, after) for score, before, after in pairs):
        if new_loops[after] not in matches and before not in taken:
            matches[new_loops[after]] = old_loops[before]
            taken.add(before)
    return matches


def _graft(node: Node, siblings: list[Node], matches: dict[Node, Node]) -> None:
    """Adds a run's node to its match; one without a match goes among the siblings."""
    children, node.children = node.children, []
    if node in matches:
        matches[node].absorb(node)
    else:
        siblings.append(node)
    for child in children:
        _graft(child, matches.get(node, node).children, matches)
