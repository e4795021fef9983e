"""Cuts a module's code into pieces: by symbols, by PLT stubs, and where stripped by `.eh_frame`.

Pieces never overlap, and an address gets the same piece whatever was looked up before it.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from profile_codelet.profiler.binary.plt import Plt
from profile_codelet.profiler.isa.branches import Branch, Code
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.objfile.code_symbols import CodeSymbols, Extent, plainness
from profile_codelet.profiler.objfile.eh_frame import UnwindTable
from profile_codelet.profiler.objfile.elf import ElfFile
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
        return iter(dict.fromkeys(filter(None, map(self._find, sorted(starts)))))

    def aliases_at(self, address: int) -> list[str]:
        return [symbol.name for symbol in self.symbols.at(address)]

    def _find(self, address: int) -> Extent | None:
        piece = self.symbols.piece_at(address)
        if piece is None:
            return None
        if stub := self._plt.stub_at(address):
            return stub
        if piece.symbol is not None:
            return piece if piece.symbol else piece._replace(symbol=None)
        entry = self.unwind.entry_at(address)
        if entry is None:
            return None
        start = max(entry.start, piece.start)
        return Extent(start, min(entry.end, piece.end), self._variant_names.get(start))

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
