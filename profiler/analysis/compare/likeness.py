"""How alike two loops of different builds are, by their source text and their place."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath

from profile_codelet.profiler.analysis.tree import Node
from profile_codelet.profiler.model.code import SourceFile

TOKEN = re.compile(r"\w+|[^\w\s(){};,]")
MOST_BODY_LINES = 60
ENOUGH_LIKENESS = 0.5
SAME_TEXT = 0.9


@dataclass(frozen=True)
class Portrait:
    """What survives a rebuild. Without source text the two bags of tokens are empty.

    `offset` is from the function's start: in lines, or in bytes where there are no lines.
    `ordinal` is the loop's place among the function's loops, and `of` their number.
    """

    file: str | None
    statement: Counter[str]
    body: Counter[str]
    offset: int
    depth: int
    ordinal: int
    of: int


def portraits(root: Node, sources: Mapping[str, SourceFile]) -> dict[Node, Portrait]:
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
        node: Portrait(*_text(node, sources), offset(node), depth, ordinal, len(found))
        for ordinal, (node, depth) in enumerate(found)
    }


def _text(
    node: Node, sources: Mapping[str, SourceFile]
) -> tuple[str | None, Counter[str], Counter[str]]:
    source = node.loop.source if node.loop else None
    if source is None:
        return None, Counter(), Counter()
    saved = sources.get(source.file)
    # An edited file's text is not the text that was compiled.
    lines = saved.lines if saved and not saved.stale else {}
    numbers = range(source.line + 1, min(source.last, source.line + MOST_BODY_LINES) + 1)
    body = " ".join(lines.get(number, "") for number in numbers)
    return PurePosixPath(source.file).name, _tokens(lines.get(source.line, "")), _tokens(body)


def _tokens(text: str) -> Counter[str]:
    """Single tokens and neighbouring pairs, so that order counts and white space does not."""
    tokens = TOKEN.findall(text)
    return Counter([*tokens, *map(" ".join, pairwise(tokens))])


def _overlap(first: Counter[str], second: Counter[str]) -> float:
    return 2 * (first & second).total() / (first.total() + second.total())


def _text_likeness(first: Portrait, second: Portrait) -> float | None:
    """From 0 to 1. Many loops share a statement, so the body weighs more."""
    if not (first.statement and second.statement):
        return None
    statement = _overlap(first.statement, second.statement)
    if first.body and second.body:
        return 0.35 * statement + 0.65 * _overlap(first.body, second.body)
    return _overlap(first.statement + first.body, second.statement + second.body)


def likeness(first: Portrait, second: Portrait) -> float:
    """At least ENOUGH_LIKENESS for a pair that may be one loop.

    The same text is enough wherever it moved, and the same place is enough whatever was edited.
    """
    same_offset = first.offset == second.offset and (first.file is None) == (second.file is None)
    same_ordinal = (first.ordinal, first.of, first.depth) == (
        second.ordinal,
        second.of,
        second.depth,
    )
    # Only breaks ties, such as two loops with the same text.
    nearness = 0.01 * (first.file == second.file) + 0.01 * (first.depth == second.depth)
    nearness += 0.01 / (1 + abs(first.ordinal - second.ordinal))
    text = _text_likeness(first, second)
    if text is None:
        return ENOUGH_LIKENESS * (same_offset + 1.1 * same_ordinal) + nearness
    place = 0.1 * same_offset + 0.15 * same_ordinal
    return text + (place if text < SAME_TEXT else 0.25 + place / 10) + nearness
