"""Cuts code into basic blocks, and links each to those that may run next."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import pairwise

from msgspec import Struct

from profile_codelet.profiler.isa.branches import DIRECT_JUMPS, Branch, Flow, next_addresses

_JUMPS_OF_A_DISPATCHER = 5


class Block(Struct, frozen=True, gc=False):
    """Straight-line code. An empty one is a junction that many indirect jumps go through."""

    start: int
    end: int
    branch: Branch | None


def jump_targets(branches: Iterable[Branch]) -> set[int]:
    return {b.target for b in branches if b.flow in DIRECT_JUMPS and b.target is not None}


def joined(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Sorted spans of addresses, with those that touch made one and empty ones dropped."""
    result: list[tuple[int, int]] = []
    for start, end in spans:
        if result and result[-1][1] == start:
            start = result.pop()[0]
        if start < end:
            result.append((start, end))
    return result


def spans_of(blocks: Sequence[Block], indices: Iterable[int]) -> list[tuple[int, int]]:
    """The addresses that some blocks cover, in the order of the function's parts."""
    return joined((blocks[index].start, blocks[index].end) for index in sorted(indices))


def cut_blocks(
    spans: Iterable[tuple[int, int]], targets: set[int], branches: Iterable[Branch]
) -> list[Block]:
    """A block starts at each of the targets, and ends with each of the branches."""
    by_end = {branch.end: branch for branch in branches}
    cuts = sorted(targets.union(by_end))
    blocks = []
    for first, last in spans:
        inside = cuts[bisect_right(cuts, first) : bisect_right(cuts, last - 1)]
        bounds = pairwise([first, *inside, last])
        blocks += [Block(start, end, by_end.get(end)) for start, end in bounds]
    return blocks


def link_blocks(
    blocks: list[Block], cases: Mapping[int, tuple[int, ...]], landing_pads: Mapping[int, int]
) -> list[list[int]]:
    """Each block's successors. Both tables go by the address of the jump or the call."""
    number = {block.start: index for index, block in enumerate(blocks)}
    successors: list[list[int]] = []
    jumps_by_table = defaultdict(list)
    for index, block in enumerate(blocks):
        following: list[int] = []
        successors.append(following)
        for address in next_addresses(branch := block.branch, block.end):
            if address in number:
                following.append(number[address])
        if branch and (pad := landing_pads.get(branch.address)) in number:
            following.append(number[pad])
        if branch and branch.address in cases:
            jumps_by_table[cases[branch.address]].append(index)
    for table, jumps in jumps_by_table.items():
        _connect(blocks, successors, jumps, [number[address] for address in table])
    return successors


def link_unresolved_jumps(
    blocks: list[Block], successors: list[list[int]], resolved: Container[int], orphans: list[int]
) -> None:
    """A jump whose table is not known presumably leads to the blocks that nothing else does."""
    jumps = [
        index
        for index, block in enumerate(blocks)
        if (branch := block.branch)
        and branch.flow is Flow.INDIRECT_JUMP
        and branch.target is None
        and branch.address not in resolved
    ]
    _connect(blocks, successors, jumps, orphans)


def _connect(
    blocks: list[Block], successors: list[list[int]], jumps: list[int], targets: list[int]
) -> None:
    """An interpreter that ends each case with its own jump is one loop, not one for each case."""
    if len(jumps) >= _JUMPS_OF_A_DISPATCHER:
        start = blocks[jumps[0]].start
        blocks.append(Block(start, start, None))
        successors.append(targets)
        targets = [len(blocks) - 1]
    for jump in jumps:
        successors[jump] += targets
