"""Cuts a module's code into pieces: by symbols, by PLT stubs, and where stripped by `.eh_frame`.

Pieces never overlap, and an address gets the same piece whatever was looked up before it.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import itemgetter

from profile_codelet.profiler.isa.branches import Branch, Code
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.objfile.code_symbols import CodeSymbols, Extent, plainest, plainness
from profile_codelet.profiler.objfile.eh_frame import UnwindTable
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.linkage import Linkage
from profile_codelet.profiler.objfile.symbols import SymbolTable

_PLT_SECTIONS = (".plt", ".plt.sec", ".plt.got", ".iplt")
_DECODED_EXTENTS_KEPT = 16


class Extents:
    def __init__(
        self,
        elf: ElfFile,
        isa: InstructionSet,
        tables: Sequence[SymbolTable],
        linkage: Linkage,
    ) -> None:
        self._elf, self._isa, self._linkage = elf, isa, linkage
        self.unwind = UnwindTable(elf)
        self.symbols = CodeSymbols(elf, tables, self.unwind)
        self._plts = [
            (section.address, section.address + section.size)
            for section in map(elf.section, _PLT_SECTIONS)
            if section
        ]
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
        starts = {
            *self.symbols.addresses,
            *self.unwind.starts(),
            *(stub.start for stub in self._stubs),
        }
        return iter(dict.fromkeys(filter(None, map(self._find, sorted(starts)))))

    def aliases_at(self, address: int) -> list[str]:
        return [symbol.name for symbol in self.symbols.at(address)]

    def _find(self, address: int) -> Extent | None:
        piece = self.symbols.piece_at(address)
        if piece is None:
            return None
        if any(start <= address < end for start, end in self._plts):
            stub = bisect_right(self._stubs, address, key=itemgetter(0)) - 1
            return self._stubs[stub] if stub >= 0 and address < self._stubs[stub].end else None
        if piece.symbol is not None:
            return piece if piece.symbol else piece._replace(symbol=None)
        entry = self.unwind.entry_at(address)
        if entry is None:
            return None
        start = max(entry.start, piece.start)
        return Extent(start, min(entry.end, piece.end), self._variant_names.get(start))

    @cached_property
    def _stubs(self) -> list[Extent]:
        stubs = []
        for start, end in sorted(self._plts):
            slots = {start: 0} | dict(self._isa.stub_slots(self.code(start, end)))
            for (stub, slot), stub_end in zip(slots.items(), [*list(slots)[1:], end], strict=True):
                name = self._linkage.symbol_in_slot(slot)
                if name is None and (resolver := self._linkage.resolver_of_slot(slot)):
                    name = plainest(self.aliases_at(resolver))
                stubs.append(Extent(stub, stub_end, f"{name}@plt" if name else "[plt]"))
        return stubs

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
