"""Finds the way through a loop's branches that most of its time takes."""

import graphlib
from collections.abc import Mapping, Sequence

from profile_codelet.profiler.isa.operation import Operation

_COLD_SHARE = 0.15
"""A block is cold while its instructions have less than this share of the loop's mean heat."""
_CALL_PENALTY = 1000
"""Without samples, a way that makes a call is taken for error handling."""

_Blocks = dict[int, list[Operation]]


def hot_path(
    operations: Sequence[Operation], header: int, heat: Mapping[int, float]
) -> list[Operation]:
    """One iteration, from the header to a branch back to it. Without heat, the longest one."""
    blocks = _split(operations, header)
    successors = _successors(blocks)
    scores = _scores(blocks, heat)
    inside = {start: [n for n in nexts if n != header] for start, nexts in successors.items()}
    try:
        last_first = list(graphlib.TopologicalSorter(inside).static_order())
    except graphlib.CycleError:  # An irreducible loop has no single order.
        return list(operations)
    best: dict[int, tuple[float, int | None]] = {}
    for start in last_first:
        ways: list[tuple[float, int | None]] = [(best[n][0], n) for n in inside[start] if n in best]
        if header in successors[start]:
            ways.append((0.0, None))
        if ways:
            score, following = max(ways, key=lambda way: way[0])
            best[start] = (score + scores[start], following)
    if header not in best:
        return list(operations)
    path: list[Operation] = []
    step: int | None = header
    while step is not None:
        path += blocks[step]
        step = best[step][1]
    return path


def _split(operations: Sequence[Operation], header: int) -> _Blocks:
    starts = {header, *(operation.flow.target for operation in operations)}
    blocks: _Blocks = {}
    block: list[Operation] = []
    for operation in operations:
        follows = block and block[-1].kind != "branch" and _end(block) == operation.address
        if operation.address in starts or not follows:
            block = blocks[operation.address] = []
        block.append(operation)
    return blocks


def _end(block: Sequence[Operation]) -> int:
    return block[-1].address + block[-1].size


def _successors(blocks: _Blocks) -> dict[int, list[int]]:
    successors = {}
    for start, block in blocks.items():
        falls_through, target = block[-1].flow
        nexts = (_end(block) if falls_through else None, target)
        successors[start] = [address for address in nexts if address in blocks]
    reached = {address for nexts in successors.values() for address in nexts}
    for start, block in blocks.items():
        if block[-1].flow == (False, None):  # A jump table leads to what nothing else reaches.
            successors[start] = [case for case in blocks if case not in reached and case != start]
    return successors


def _scores(blocks: _Blocks, heat: Mapping[int, float]) -> dict[int, float]:
    warmth = {
        start: sum(heat.get(operation.address, 0.0) for operation in block)
        for start, block in blocks.items()
    }
    cold = _COLD_SHARE * sum(warmth.values()) / sum(map(len, blocks.values()))
    if cold:
        return {start: warmth[start] - cold * len(block) for start, block in blocks.items()}
    return {
        start: sum(-_CALL_PENALTY if operation.kind == "call" else 1 for operation in block)
        for start, block in blocks.items()
    }
