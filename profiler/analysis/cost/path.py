"""Finds the way through a loop's branches that most of its time takes."""

import graphlib
import math
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from statistics import fmean

from profile_codelet.profiler.binary.blocks import (
    Block,
    cut_blocks,
    joined,
    jump_targets,
    link_blocks,
    link_unresolved_jumps,
)
from profile_codelet.profiler.isa.operation import Operation

_COLD_SHARE = 0.15
"""A block is cold while its instructions have less than this share of the loop's mean heat."""
_STALLING_SHARE, _HIDDEN_INSTRUCTIONS, _RARELY, _LEAST_DUE_SAMPLES = 0.15, 2, 0.25, 4
_CALL_PENALTY = 1000
"""Without samples, a way that makes a call is taken for error handling."""


def hot_path(
    operations: Sequence[Operation], header: int, heat: Mapping[int, float]
) -> list[Operation]:
    """One iteration, from the header to a branch back to it. Without heat, the longest one."""
    blocks, successors = _graph(operations, header)
    addresses = [operation.address for operation in operations]
    bodies = [
        operations[bisect_left(addresses, block.start) : bisect_left(addresses, block.end)]
        for block in blocks
    ]
    first = next((index for index, block in enumerate(blocks) if block.start == header), None)
    way = [] if first is None else _best_way(successors, first, _scores(bodies, heat))
    if not way:
        # The ways round an outer loop lead through its inner loops, which are not here.
        scores = _scores(bodies, heat) if any(heat.values()) else [1.0] * len(bodies)
        way = [index for index, score in enumerate(scores) if score > 0 or index == first]
    return [operation for index in way for operation in bodies[index]] or list(operations)


def cold_addresses(
    addresses: Sequence[int], path: Collection[int], heat: Mapping[int, float], sample_heat: float
) -> tuple[int, ...]:
    """The instructions off the path that would have had samples, if they ran at all often.

    A short side of a branch hides behind the instructions around it, so it never counts.
    """
    on_path = sorted(heat.get(address, 0.0) for address in path)
    usual = on_path[: -math.ceil(_STALLING_SHARE * len(on_path))]
    cold: list[int] = []
    for is_on_path, group in groupby(addresses, key=set(path).__contains__):
        run = list(group)
        due = _RARELY * fmean(usual or [0.0]) * (len(run) - _HIDDEN_INSTRUCTIONS)
        seen = sum(heat.get(address, 0.0) for address in run)
        if not is_on_path and due >= _LEAST_DUE_SAMPLES * sample_heat and seen < due / 4:
            cold += run
    return tuple(cold)


def _graph(operations: Sequence[Operation], header: int) -> tuple[list[Block], list[list[int]]]:
    """A saved profile has the loop's instructions, but not its jump tables."""
    branches = [op.branch for op in operations if op.branch and op.kind != "call"]
    spans = joined((op.address, op.address + op.size) for op in operations)
    blocks = cut_blocks(spans, {header, *jump_targets(branches)}, branches)
    successors = link_blocks(blocks, cases={}, landing_pads={})
    orphans = set(range(len(blocks))).difference(*successors)
    link_unresolved_jumps(blocks, successors, resolved=(), orphans=sorted(orphans))
    return blocks, successors


def _best_way(successors: Sequence[list[int]], first: int, scores: Sequence[float]) -> list[int]:
    """The blocks of the cycle through `first` that scores highest, if one can be told."""
    onward = {
        index: [to for to in following if to not in (first, index)]
        for index, following in enumerate(successors)
    }
    try:
        last_first = list(graphlib.TopologicalSorter(onward).static_order())
    except graphlib.CycleError:  # An irreducible loop has no single order.
        return []
    best: dict[int, tuple[float, list[int]]] = {}
    for index in last_first:
        ways = [best[to] for to in onward[index] if to in best]
        if first in successors[index]:
            ways.append((0.0, []))
        if ways:
            score, rest = max(ways, key=lambda way: way[0])
            best[index] = (score + scores[index], [index, *rest])
    return best[first][1] if first in best else []


def _scores(bodies: Sequence[Sequence[Operation]], heat: Mapping[int, float]) -> list[float]:
    heats = [sum(heat.get(operation.address, 0.0) for operation in body) for body in bodies]
    if cold := _COLD_SHARE * sum(heats) / sum(map(len, bodies)):
        return [own - cold * len(body) for own, body in zip(heats, bodies, strict=True)]
    return [sum(-_CALL_PENALTY if op.kind == "call" else 1 for op in body) for body in bodies]
