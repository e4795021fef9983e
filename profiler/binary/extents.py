"""Cuts a module's code into pieces: by symbols, by PLT stubs, and where stripped by `.eh_frame`.

Pieces never overlap, and an address gets the same piece whatever was looked up before it.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from profile_codelet.profiler.isa.protocol import Branch, Code, InstructionSet
from profile_codelet.profiler.objfile.eh_frame import UnwindTable
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.linkage import Linkage
from profile_codelet.profiler.objfile.symbols import (
    STT_GNU_IFUNC,
    STT_NOTYPE,
    CodeSymbol,
    SymbolTable,
)

_PLT_SECTIONS = (".plt", ".plt.sec", ".plt.got", ".iplt")
_LOCAL_LABELS = ("$", ".L")
_DECODED_EXTENTS_KEPT = 16


class Extent(NamedTuple):
    """`symbol` is None where the name was stripped."""

    start: int
    end: int
    symbol: str | None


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
        self._symbols = [symbol for table in tables for symbol in table.code_symbols()]
        self._symbols.sort(key=itemgetter(0))
        self._starts: list[int] = []
        self._aliases: list[list[CodeSymbol]] = []
        self._group_symbols()
        self._plts = [
            (section.address, section.address + section.size)
            for section in map(elf.section, _PLT_SECTIONS)
            if section
        ]
        self._found: dict[int, Extent | None] = {}
        self._branches: dict[Extent, list[Branch]] = {}

    def _group_symbols(self) -> None:
        """Symbols at one address are aliases; one inside a function's size is only a label."""
        start, end = -1, 0
        for symbol in self._symbols:
            address, size, kind = symbol[:3]
            if address < end and address != start:
                continue
            if kind == STT_NOTYPE and symbol.name.startswith(_LOCAL_LABELS):
                continue
            if address != start:
                start = address
                self._starts.append(address)
                self._aliases.append([])
            self._aliases[-1].append(symbol)
            end = max(end, address + size)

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
        starts = {*self._starts, *self.unwind.starts(), *(stub.start for stub in self._stubs)}
        return iter(dict.fromkeys(filter(None, map(self._find, sorted(starts)))))

    def aliases_at(self, address: int) -> list[str]:
        index = bisect_right(self._starts, address) - 1
        if index < 0 or self._starts[index] != address:
            return []
        return [symbol.name for symbol in self._aliases[index]]

    def _find(self, address: int) -> Extent | None:
        ranges = self._elf.code_ranges
        holder = bisect_right(ranges, address, key=itemgetter(0)) - 1
        if holder < 0 or address >= ranges[holder][1]:
            return None
        if any(start <= address < end for start, end in self._plts):
            stub = bisect_right(self._stubs, address, key=itemgetter(0)) - 1
            return self._stubs[stub] if stub >= 0 and address < self._stubs[stub].end else None
        floor, ceiling = ranges[holder]
        index = bisect_right(self._starts, address) - 1
        if index + 1 < len(self._starts):
            ceiling = min(ceiling, self._starts[index + 1])
        if index >= 0 and self._starts[index] >= floor:
            named = self._named(self._aliases[index], ceiling)
            if address < named.end:
                return named
            floor = named.end
        entry = self.unwind.entry_at(address)
        if entry is None:
            return None
        start = max(entry.start, floor)
        return Extent(start, min(entry.end, ceiling), self._variant_names.get(start))

    def _named(self, aliases: list[CodeSymbol], ceiling: int) -> Extent:
        start = aliases[0].address
        size = max(symbol.size for symbol in aliases)
        if size:
            ceiling = min(ceiling, start + size)
        elif entry := self.unwind.entry_at(start):
            ceiling = min(ceiling, entry.end)
        elif (following := self.unwind.next_start(start)) is not None:
            ceiling = min(ceiling, following)
        typed = [symbol for symbol in aliases if symbol.type != STT_NOTYPE] or aliases
        return Extent(start, ceiling, min((s.name for s in typed), key=_plainness) or None)

    @cached_property
    def _stubs(self) -> list[Extent]:
        stubs = []
        for start, end in sorted(self._plts):
            slots = {start: 0} | dict(self._isa.stub_slots(self.code(start, end)))
            for (stub, slot), stub_end in zip(slots.items(), [*list(slots)[1:], end], strict=True):
                name = self._linkage.symbol_in_slot(slot)
                if name is None and (resolver := self._linkage.resolver_of_slot(slot)):
                    name = min(self.aliases_at(resolver), key=_plainness, default=None)
                stubs.append(Extent(stub, stub_end, f"{name}@plt" if name else "[plt]"))
        return stubs

    @cached_property
    def _variant_names(self) -> dict[int, str]:
        """glibc's hottest functions are nameless once stripped: `memcpy` only names a resolver
        that picks a variant for the CPU. Each address that a resolver mentions takes its name."""
        names: dict[int, str] = {}
        resolvers = [symbol for symbol in self._symbols if symbol.type == STT_GNU_IFUNC]
        for resolver in sorted(resolvers, key=lambda symbol: _plainness(symbol.name)):
            code = self.code(resolver.address, resolver.address + resolver.size)
            for address in self._isa.constants(code):
                names.setdefault(address, resolver.name)
        return names


def _plainness(name: str) -> tuple[bool, bool, int, int, str]:
    """Sorts first the alias that a programmer would write."""
    return not name, "." in name, len(name) - len(name.lstrip("_")), len(name), name
