"""Joins the forests of several runs, so that each row stands for one loop of the source."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product

from profile_codelet.profiler.analysis.compare.likeness import (
    ENOUGH_LIKENESS,
    SAME_TEXT,
    Portrait,
    likeness,
    portraits,
    text_likeness,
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
    joined: list[Node] = []
    known: Portraits = {}
    for run, trace in enumerate(traces):
        forest = sampled_forest(trace, run)
        for root in forest:
            _fold_versions(root)
            known.update(portraits(root, trace.code.sources))
        twins = _twin_functions(joined, forest)
        for root, twin in list(twins.items()):
            twins.update(_best_pairs(_loop_candidates(twin, root, known)))
        _follow_inlining(joined, forest, twins, known)
        outlined = [
            (twins[loop], twins.get(root, root))
            for root in forest
            for loop in root.children
            if loop in twins and _is_nearer_home(loop, twins[loop])
        ]
        for root in forest:
            _graft(root, joined, twins)
        for loop, home in outlined:
            _move_home(loop, home, joined)
    return joined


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


def _follow_inlining(
    old: Sequence[Node], new: Sequence[Node], twins: dict[Node, Node], known: Portraits
) -> None:
    """Pairs loops that one build has in their own function and the other in a caller.

    Such a loop has the same text in another function. It outranks a weaker match by place, and
    its row goes under the function that it was written in.
    """
    sure = {after: before for after, before in twins.items() if _same_text(before, after, known)}
    sure_before = set(sure.values())
    by_statement: dict[object, list[Node]] = {}
    for before in (node for root in old for node in walk(root.children) if node not in sure_before):
        by_statement.setdefault(frozenset(known[before].statement), []).append(before)
    moved = _best_pairs(
        (likeness(known[before], known[after]), before, after)
        for root in new
        for after in walk(root.children)
        if after not in sure and known[after].statement
        for before in by_statement.get(frozenset(known[after].statement), ())
        if before.function.name != after.function.name and _same_text(before, after, known)
    )
    moved_before = set(moved.values())
    for after in [after for after, before in twins.items() if before in moved_before]:
        del twins[after]
    twins.update(moved)


def _same_text(before: Node, after: Node, known: Portraits) -> bool:
    if before.loop is None:
        return False
    return (text_likeness(known[before], known[after]) or 0.0) >= SAME_TEXT


def _graft(node: Node, siblings: list[Node], twins: dict[Node, Node]) -> None:
    """Adds a run's node to its twin; one without a twin goes among the siblings."""
    children, node.children = node.children, []
    if node in twins:
        twins[node].absorb(node)
    else:
        siblings.append(node)
    for child in children:
        _graft(child, twins.get(node, node).children, twins)


def _is_nearer_home(loop: Node, twin: Node) -> bool:
    """A loop was written in the function that starts closest above it."""

    def lines_into_function(node: Node) -> float:
        source, function = node.loop.source if node.loop else None, node.function
        if source and source.file == function.file and source.line >= (function.line or math.inf):
            return source.line - (function.line or 0)
        return math.inf

    elsewhere = loop.function.name != twin.function.name
    return elsewhere and lines_into_function(loop) < lines_into_function(twin)


def _move_home(loop: Node, home: Node, forest: Sequence[Node]) -> None:
    """Takes a loop out of the caller that earlier builds had inlined its function into."""
    next(parent for parent in walk(forest) if loop in parent.children).children.remove(loop)
    home.children.append(loop)
