"""The symbols of a module's code in address order, and the code that each of them names."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from profile_codelet.profiler.objfile import _symbols
from profile_codelet.profiler.objfile.eh_frame import UnwindTable
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.symbols import SymbolTable

_STT_NOTYPE, _STT_GNU_IFUNC = 0, 10
_LABEL = 0xFF  # As in symbols.c.
_RECORD = struct.Struct("<QQIHBx")
"""Address, size, index in its table, number of the table, type."""
_TYPE_OFFSET = 22


class Extent(NamedTuple):
    """A function, or one part of it. `symbol` is None where the name was stripped."""

    start: int
    end: int
    symbol: str | None


class CodeSymbol(NamedTuple):
    address: int
    size: int
    type: int
    stored_name: bytes
    is_weak: bool

    @property
    def name(self) -> str:
        return self.stored_name.partition(b"@")[0].decode(errors="replace")

    @property
    def generated_name(self) -> str:
        """In a JIT compiler's name, an @ starts no version."""
        return self.stored_name.decode(errors="replace")


class CodeSymbols:
    """Symbols at one address are aliases; one inside a function's size is only a label.

    They stay packed, and only those that are asked for become objects.
    """

    def __init__(self, elf: ElfFile, tables: Sequence[SymbolTable], unwind: UnwindTable) -> None:
        self._elf, self._tables, self._unwind = elf, tables, unwind
        self._unsorted = b"".join(table.code_records(n) for n, table in enumerate(tables))
        self._sorted = _symbols.sorted_functions(self._unsorted)
        self.addresses = memoryview(self._sorted).cast("Q")[:: _RECORD.size // 8]
        self.is_stripped = not (len(tables) == 1 and tables[0].is_full)
        self._extents: dict[int, Extent] = {}

    def at(self, address: int) -> list[CodeSymbol]:
        first = bisect_left(self.addresses, address)
        last = bisect_right(self.addresses, address, first)
        return [self._unpack(self._sorted, position) for position in range(first, last)]

    def resolvers(self) -> Iterator[CodeSymbol]:
        """The functions that pick an implementation for the CPU when the module is loaded."""
        return self._of_type(_STT_GNU_IFUNC)

    @cached_property
    def labels(self) -> dict[int, str]:
        """The local names of assembly, by address. Only the code tells which are functions."""
        return {label.address: label.name for label in self._of_type(_LABEL)}

    def may_hide_others(self, piece: Extent) -> bool:
        """Of a symbol that has neither a size nor an unwind entry, and so runs on to the next."""
        first = bisect_right(self._label_addresses, piece.start)
        return (
            (self.is_stripped or first < bisect_left(self._label_addresses, piece.end))
            and not any(symbol.size for symbol in self.at(piece.start))
            and self._unwind.entry_at(piece.start) is None
        )

    @cached_property
    def _label_addresses(self) -> list[int]:
        return sorted(self.labels)

    def _of_type(self, kind: int) -> Iterator[CodeSymbol]:
        types, position = self._unsorted[_TYPE_OFFSET :: _RECORD.size], -1
        while (position := types.find(kind, position + 1)) >= 0:
            yield self._unpack(self._unsorted, position)

    def piece_at(self, address: int) -> Extent | None:
        """The code of the symbol that holds the address, or else the gap, whose symbol is None."""
        ranges = self._elf.code_ranges
        holder = bisect_right(ranges, address, key=itemgetter(0)) - 1
        if holder < 0 or address >= ranges[holder][1]:
            return None
        floor, ceiling = ranges[holder]
        following = bisect_right(self.addresses, address)
        if following < len(self.addresses):
            ceiling = min(ceiling, self.addresses[following])
        if following and (start := self.addresses[following - 1]) >= floor:
            if start not in self._extents:
                self._extents[start] = self._named(start, ceiling)
            if address < self._extents[start].end:
                return self._extents[start]
            floor = self._extents[start].end
        return Extent(floor, ceiling, None)

    def _named(self, start: int, ceiling: int) -> Extent:
        aliases = self.at(start)
        if size := max(symbol.size for symbol in aliases):
            ceiling = min(ceiling, start + size)
        elif entry := self._unwind.entry_at(start):
            ceiling = min(ceiling, entry.end)
        elif (following := self._unwind.next_start(start)) is not None:
            ceiling = min(ceiling, following)
        typed = [symbol for symbol in aliases if symbol.type != _STT_NOTYPE] or aliases
        return Extent(start, ceiling, plainest(symbol.name for symbol in typed))

    def _unpack(self, records: bytes, position: int) -> CodeSymbol:
        address, size, index, table, kind = _RECORD.unpack_from(records, position * _RECORD.size)
        symbols = self._tables[table]
        return CodeSymbol(address, size, kind, symbols.stored_name(index), symbols.is_weak(index))


def plainest(names: Iterable[str]) -> str:
    """The alias that a programmer would write, or "" if there is none."""
    return min(names, key=plainness, default="")


def plainness(name: str) -> tuple[bool, bool, int, int, str]:
    return not name, "." in name, len(name) - len(name.lstrip("_")), len(name), name
