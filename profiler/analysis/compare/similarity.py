"""How alike two loops of different builds are, by their source text and their place."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from profile_codelet.profiler.analysis.tree import Node
from profile_codelet.profiler.model.code import SourceFile

TOKEN = re.compile(r"\w+|[^\w\s(){};,]")
MOST_BODY_LINES = 60
ENOUGH_SIMILARITY = 0.5
SAME_TEXT = 0.9

# In a function with hundreds of loops, only those this near in order are held against each other.
MOST_LOOP_DRIFT = 40

Tokens = frozenset[tuple[str, int]]
"""A multiset: each occurrence of a token carries its number."""


class LoopSignature(NamedTuple):
    """What is left of a loop after a rebuild. Without source text, it has no tokens."""

    file: str | None
    statement: Tokens
    body: Tokens
    whole: Tokens  # The two together.
    offset: int  # From the function's start: in lines, or in bytes where there are no lines.
    depth: int
    ordinal: int  # Its place among the function's loops, in source order.
    loops_in_function: int


def signatures(root: Node, sources: Mapping[str, SourceFile]) -> dict[Node, LoopSignature]:
    """Of every loop under a function, in source order."""
    found: list[tuple[Node, int]] = []

    def offset(node: Node) -> int:
        assert node.loop
        if node.loop.source:
            return node.loop.source.line - (root.function.line or 0)
        return node.loop.header - node.function.ranges[0][0]

    def visit(parent: Node, depth: int) -> None:
        for node in sorted(parent.children, key=offset):
            found.append((node, depth))
            visit(node, depth + 1)

    visit(root, 0)
    return {
        node: LoopSignature(*_text(node, sources), offset(node), depth, ordinal, len(found))
        for ordinal, (node, depth) in enumerate(found)
    }


def _text(
    node: Node, sources: Mapping[str, SourceFile]
) -> tuple[str | None, Tokens, Tokens, Tokens]:
    source = node.loop.source if node.loop else None
    if source is None:
        return None, frozenset(), frozenset(), frozenset()
    saved = sources.get(source.file)
    # An edited file's text is not the text that was compiled.
    lines = saved.lines if saved and not saved.stale else {}
    numbers = range(source.line + 1, min(source.last, source.line + MOST_BODY_LINES) + 1)
    statement = _count_tokens(lines.get(source.line, ""))
    body = _count_tokens(" ".join(lines.get(number, "") for number in numbers))
    name = PurePosixPath(source.file).name
    return name, _numbered(statement), _numbered(body), _numbered(statement + body)


def _count_tokens(text: str) -> Counter[str]:
    """Single tokens and neighbouring pairs, so that order counts and white space does not."""
    tokens = TOKEN.findall(text)
    return Counter([*tokens, *map(" ".join, pairwise(tokens))])


def _numbered(counts: Counter[str]) -> Tokens:
    """Sets intersect many times faster than counters do."""
    return frozenset((token, nth) for token, count in counts.items() for nth in range(count))


def _overlap(first: Tokens, second: Tokens) -> float:
    return 2 * len(first & second) / (len(first) + len(second))


def _text_similarity(first: LoopSignature, second: LoopSignature) -> float | None:
    """From 0 to 1. Many loops share a statement, so the body weighs more."""
    if not (first.statement and second.statement):
        return None
    statement = _overlap(first.statement, second.statement)
    if first.body and second.body:
        return 0.35 * statement + 0.65 * _overlap(first.body, second.body)
    return _overlap(first.whole, second.whole)


def _similarity(first: LoopSignature, second: LoopSignature) -> float:
    """At least ENOUGH_SIMILARITY for a pair that may be one loop.

    The same text is enough wherever it moved, and the same place is enough whatever was edited.
    """
    same_offset = first.offset == second.offset and (first.file is None) == (second.file is None)
    same_ordinal = (
        first.ordinal == second.ordinal
        and first.loops_in_function == second.loops_in_function
        and first.depth == second.depth
    )
    # Only breaks ties, such as two loops with the same text.
    nearness = 0.01 * (first.file == second.file) + 0.01 * (first.depth == second.depth)
    nearness += 0.01 / (1 + abs(first.ordinal - second.ordinal))
    text = _text_similarity(first, second)
    if text is None:
        return ENOUGH_SIMILARITY * (same_offset + 1.1 * same_ordinal) + nearness
    place = 0.1 * same_offset + 0.15 * same_ordinal
    return text + (place if text < SAME_TEXT else 0.25 + place / 10) + nearness


def similar_pairs(
    old: Sequence[LoopSignature], new: Sequence[LoopSignature]
) -> Iterator[tuple[float, int, int]]:
    """The score and the indices of each pair that may be one loop. `new` is a whole function's."""
    in_source_order = sorted(enumerate(new), key=lambda entry: entry[1].ordinal)
    for old_index, before in enumerate(old):
        ordinal, offset = before.ordinal, before.offset
        near = in_source_order[max(0, ordinal - MOST_LOOP_DRIFT) : ordinal + MOST_LOOP_DRIFT + 1]
        if not before.statement:
            near = [(i, it) for i, it in near if it.ordinal == ordinal or it.offset == offset]
        for new_index, after in near:
            if (score := _similarity(before, after)) >= ENOUGH_SIMILARITY:
                yield score, old_index, new_index
