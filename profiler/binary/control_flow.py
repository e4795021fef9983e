"""A function's control-flow graph, from its bytes."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from profile_codelet.profiler.binary.extents import Extents
from profile_codelet.profiler.binary.jump_tables import JumpTables
from profile_codelet.profiler.binary.no_return import NoReturn
from profile_codelet.profiler.isa.protocol import Branch, Code, Flow, InstructionSet
from profile_codelet.profiler.objfile.code_symbols import Extent

_CALLS = (Flow.CALL, Flow.INDIRECT_CALL)
_JUMPS = (Flow.JUMP, Flow.CONDITIONAL)
_FALLS_THROUGH = (Flow.CONDITIONAL, *_CALLS)
_PADDING_WINDOW_BYTES = 80
_JUMPS_OF_A_DISPATCHER = 5


class Block(NamedTuple):
    """Straight-line code. An empty one is a junction that many indirect jumps go through."""

    start: int
    end: int
    branch: Branch | None


@dataclass(frozen=True)
class FlowGraph:
    """Block 0 is the entry. `roots` are block 0 and the code that no known edge leads to."""

    blocks: list[Block]
    successors: list[list[int]]
    roots: list[int]


class FlowGraphs:
    """Builds the graphs of one module's functions."""

    def __init__(
        self, extents: Extents, isa: InstructionSet, tables: JumpTables, no_return: NoReturn
    ) -> None:
        self._extents, self._isa, self._tables, self._no_return = extents, isa, tables, no_return

    def build(self, parts: Sequence[Extent]) -> FlowGraph:
        codes = [self._extents.code(part.start, part.end) for part in parts]
        branches = [branch for part in parts for branch in self._extents.branches(part)]
        cases = self._tables.targets(codes, branches)
        pads = self._landing_pads(parts, branches)
        targets = {b.target for b in branches if b.flow in _JUMPS and b.target is not None}
        targets.update(pads.values(), *cases.values())
        enders = self._block_enders(codes, branches, targets, pads)
        blocks = _cut(codes, targets, enders)
        successors = _link(blocks, cases, pads)
        orphans = self._orphans(blocks, successors)
        _attach_unresolved_jumps(blocks, successors, cases, orphans)
        return FlowGraph(blocks, successors, [0, *orphans, *_backward_targets(successors)])

    def _landing_pads(self, parts: Sequence[Extent], branches: list[Branch]) -> dict[int, int]:
        """By the address of the call that may throw."""
        sites = sorted(
            site for part in parts for site in self._extents.unwind.call_sites(part.start)
        )
        starts = [site.start for site in sites]
        pads = {}
        for call in branches if sites else ():
            index = bisect_right(starts, call.address) - 1
            if call.flow in _CALLS and index >= 0 and call.address < sites[index].end:
                pads[call.address] = sites[index].landing_pad
        return pads

    def _block_enders(
        self, codes: list[Code], branches: list[Branch], targets: set[int], pads: dict[int, int]
    ) -> dict[int, Branch]:
        """By their end. A call that never returns becomes a trap; most others end no block."""
        enders = {}
        for branch in branches:
            if branch.flow not in _CALLS:
                enders[branch.end] = branch
            elif self._is_dead_end(branch, codes, targets):
                enders[branch.end] = branch._replace(flow=Flow.TRAP)
            elif branch.address in pads:
                enders[branch.end] = branch
        return enders

    def _is_dead_end(self, call: Branch, codes: list[Code], targets: set[int]) -> bool:
        """Code that only the call leads to proves that it returns, and saves reading the callee."""
        if call.end not in targets:
            code = next(code for code in codes if code.address <= call.address < code.end)
            after = code.cut(call.end, call.end + _PADDING_WINDOW_BYTES)
            if self._isa.skip_padding(after) not in targets:
                return False
        return self._no_return.never_returns(call)

    def _orphans(self, blocks: list[Block], successors: list[list[int]]) -> list[int]:
        """Blocks with code that nothing leads to, but for the padding before them."""
        incoming = [0] * len(blocks)
        for following in successors:
            for successor in following:
                incoming[successor] += 1
        orphans = []
        for index, block in enumerate(blocks):
            if index == 0 or incoming[index]:
                continue
            if self._isa.skip_padding(self._extents.code(block.start, block.end)) < block.end:
                orphans.append(index)
            else:
                for successor in successors[index]:
                    incoming[successor] -= 1
        return orphans


def _cut(codes: list[Code], targets: set[int], enders: dict[int, Branch]) -> list[Block]:
    cuts = sorted(targets.union(enders))
    blocks = []
    for code in codes:
        inside = cuts[bisect_right(cuts, code.address) : bisect_right(cuts, code.end - 1)]
        bounds = pairwise([code.address, *inside, code.end])
        blocks += [Block(start, end, enders.get(end)) for start, end in bounds]
    return blocks


def _link(
    blocks: list[Block], cases: dict[int, tuple[int, ...]], pads: dict[int, int]
) -> list[list[int]]:
    number = {block.start: index for index, block in enumerate(blocks)}
    successors: list[list[int]] = []
    jumps_by_table = defaultdict(list)
    for index, (_, end, branch) in enumerate(blocks):
        following = [number[end]] if end in number else []
        successors.append(following)
        if branch is None:
            continue
        address, _, flow, target = branch
        if flow not in _FALLS_THROUGH:
            following.clear()
        if flow not in _JUMPS:
            target = pads.get(address)
        if target in number:
            following.append(number[target])
        if address in cases:
            jumps_by_table[cases[address]].append(index)
    for table, jumps in jumps_by_table.items():
        _connect(blocks, successors, jumps, [number[address] for address in table])
    return successors


def _attach_unresolved_jumps(
    blocks: list[Block],
    successors: list[list[int]],
    cases: dict[int, tuple[int, ...]],
    orphans: list[int],
) -> None:
    """A jump whose table was not found presumably leads to the code that nothing else does."""
    jumps = [
        index
        for index, (_, _, branch) in enumerate(blocks)
        if branch
        and branch.flow is Flow.INDIRECT_JUMP
        and branch.target is None
        and branch.address not in cases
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


def _backward_targets(successors: list[list[int]]) -> list[int]:
    """Every cycle has one, so these reach the loops that not even an orphan leads to."""
    return sorted(
        {to for index, following in enumerate(successors) for to in following if to <= index}
    )
