"""Cuts a module's code into pieces: its functions, their parts, and its PLT stubs.

Pieces never overlap, and an address gets the same piece whatever was looked up before it.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter

from profile_codelet.profiler.binary.plt import Plt
from profile_codelet.profiler.isa.branches import Branch, Code
from profile_codelet.profiler.isa.function_bounds import FunctionBounds
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.objfile.code_symbols import CodeSymbols, Extent, plainness
from profile_codelet.profiler.objfile.eh_frame import UnwindTable
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.go.table import find_go_table
from profile_codelet.profiler.objfile.linkage import Linkage
from profile_codelet.profiler.objfile.symbols import SymbolTable

_DECODED_EXTENTS_KEPT = 16


class Extents:
    def __init__(
        self,
        elf: ElfFile,
        isa: InstructionSet,
        tables: Sequence[SymbolTable],
        linkage: Linkage,
    ) -> None:
        self._elf, self._isa = elf, isa
        self.unwind = UnwindTable(elf)
        self.symbols = CodeSymbols(elf, tables, self.unwind)
        self.go = find_go_table(elf)
        self._bounds = FunctionBounds(elf, isa, self.symbols, self.unwind, self.go)
        self._plt = Plt(elf, isa, linkage, self.symbols)
        self._found: dict[int, Extent | None] = {}
        self._branches: dict[Extent, list[Branch]] = {}

    def code(self, start: int, end: int) -> Code:
        return Code(start, bytes(self._elf.read(start, end - start)))

    def branches(self, extent: Extent) -> list[Branch]:
        """The last few answers are kept: the search for cold parts comes just before the graph."""
        if extent not in self._branches:
            if len(self._branches) >= _DECODED_EXTENTS_KEPT:
                del self._branches[next(iter(self._branches))]
            self._branches[extent] = list(self._isa.branches(self.code(extent.start, extent.end)))
        return self._branches[extent]

    def at(self, address: int) -> Extent | None:
        if address not in self._found:
            self._found[address] = self._find(address)
        return self._found[address]

    def all(self) -> Iterator[Extent]:
        """In address order."""
        starts = {*self.symbols.addresses, *self.unwind.starts(), *self._plt.starts()}
        starts.update(self.go.starts() if self.go else ())
        described = set(filter(None, map(self._find, starts)))
        edges = sorted({*starts, *(end for _, end in self._elf.code_ranges)})
        for end in {it.end for it in described}.union(it for it, _ in self._elf.code_ranges):
            if end not in starts and (following := bisect_right(edges, end)) < len(edges):
                starts.update(self._bounds.starts_between(end, edges[following]))
        undescribed = starts.union(self.symbols.labels).difference(edges)
        described.update(filter(None, map(self._find, undescribed)))
        return iter(sorted(described, key=attrgetter("start")))

    def aliases_at(self, address: int) -> list[str]:
        return [symbol.name for symbol in self.symbols.at(address)]

    def _find(self, address: int) -> Extent | None:
        if self.symbols.piece_at(address) is None:
            return None
        found = self._plt.stub_at(address) or self._bounds.at(address)
        if found and found.symbol is None:
            return found._replace(symbol=self._variant_names.get(found.start))
        return found

    @cached_property
    def _variant_names(self) -> dict[int, str]:
        """glibc's hottest functions are nameless once stripped: `memcpy` only names a resolver
        that picks a variant for the CPU. Each address that a resolver mentions takes its name."""
        names: dict[int, str] = {}
        for resolver in sorted(self.symbols.resolvers(), key=lambda it: plainness(it.name)):
            code = self.code(resolver.address, resolver.address + resolver.size)
            for address in self._isa.constants(code):
                names.setdefault(address, resolver.name)
        return names
