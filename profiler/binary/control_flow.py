"""A function's control-flow graph, from its bytes."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from profile_codelet.profiler.binary.blocks import (
    Block,
    cut_blocks,
    jump_targets,
    link_blocks,
    link_unresolved_jumps,
)
from profile_codelet.profiler.binary.extents import Extents
from profile_codelet.profiler.binary.jump_tables import JumpTables
from profile_codelet.profiler.binary.no_return import NoReturn
from profile_codelet.profiler.isa.branches import CALLS, Branch, Code, Flow
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.objfile.code_symbols import Extent

_PADDING_WINDOW_BYTES = 80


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
        targets = jump_targets(branches).union(pads.values(), *cases.values())
        final = self._final_branches(codes, branches, targets, pads)
        blocks = cut_blocks(((code.address, code.end) for code in codes), targets, final)
        successors = link_blocks(blocks, cases, pads)
        orphans = self._orphans(blocks, successors)
        link_unresolved_jumps(blocks, successors, cases, orphans)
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
            if call.flow in CALLS and index >= 0 and call.address < sites[index].end:
                pads[call.address] = sites[index].landing_pad
        return pads

    def _final_branches(
        self, codes: list[Code], branches: list[Branch], targets: set[int], pads: dict[int, int]
    ) -> Iterator[Branch]:
        """Those that end a block, which most calls don't. One that never returns is a trap."""
        for branch in branches:
            if branch.flow not in CALLS:
                yield branch
            elif self._no_return.ends_go_path(branch) or self._is_dead_end(branch, codes, targets):
                yield Branch(branch.address, branch.end, Flow.TRAP, branch.target)
            elif branch.address in pads:
                yield branch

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


def _backward_targets(successors: list[list[int]]) -> list[int]:
    """Every cycle has one, so these reach the loops that not even an orphan leads to."""
    return sorted(
        {to for index, following in enumerate(successors) for to in following if to <= index}
    )
