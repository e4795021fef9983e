"""Joins the forests of several runs, so that each row stands for one loop of the source."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from profile_codelet.profiler.analysis.compare.inlining import undo_inlining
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
    undo_inlining(forests, _is_one_build(traces))
    joined: list[Node] = []
    known: Signatures = {}
    for trace, forest in zip(traces, forests, strict=True):
        for root in forest:
            _nest_peeled(root)
            _fold_versions(root)
            known.update(signatures(root, trace.code.sources))
        matches = _match_functions(joined, forest)
        for root, match in list(matches.items()):
            matches.update(_match_loops(match, root, known))
        for root in forest:
            _graft(root, joined, matches)
    return joined


def _is_one_build(traces: Sequence[Trace]) -> bool:
    """Whether the user's code is known to be the same in all runs."""
    builds: list[set[object]] = [set() for _ in traces]
    for run, trace in enumerate(traces):
        for sampled in trace.code.functions:
            if sampled.category == "Exe" and sampled.function.loops:
                module = trace.recording.modules[sampled.module]
                builds[run].add(module.build_id or run)
    return all(found == builds[0] for found in builds)


def _nest_peeled(parent: Node) -> None:
    """A peeled iteration leaves copies of a loop's inner loops beside it. They move back in."""
    peeled = set()
    nests = [node for node in parent.children if node.children]
    holders = {_statement(inner): nest for nest in nests for inner in walk(nest.children)}
    for node in parent.children:
        nest = holders.get(_statement(node))
        if nest and nest not in peeled and _is_written_in(node, nest):
            nest.children.append(node)
            peeled.add(node)
    parent.children = [node for node in parent.children if node not in peeled]
    for child in parent.children:
        _nest_peeled(child)


def _is_written_in(node: Node, nest: Node) -> bool:
    inner, outer = (it.loop.source if it.loop else None for it in (node, nest))
    if not (inner and outer and outer.line < inner.line <= outer.last):
        return False
    return (inner.file, inner.inlined_from) == (outer.file, outer.inlined_from)


def _statement(node: Node) -> object:
    source = node.loop.source if node.loop else None
    return (source.file, source.line) if source else node


def _fold_versions(parent: Node) -> None:
    """Makes one row of a loop's vector body, remainder and other copies."""
    versions: dict[object, Node] = {_statement(parent): parent}
    pending, parent.children = deque(parent.children), []
    while pending:
        node = pending.popleft()
        first = versions.setdefault(_statement(node), node)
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
