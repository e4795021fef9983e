"""Joins functions with the rarely run parts that the compiler moved away from them."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from profile_codelet.profiler.binary.blocks import jump_targets
from profile_codelet.profiler.binary.extents import Extents
from profile_codelet.profiler.objfile.code_symbols import Extent
from profile_codelet.profiler.objfile.symbols import SymbolTable

_COLD_NAME = re.compile(rb"([^@]+)\.cold(?:\.\d+)?(?:@.*)?", re.DOTALL)


class _Family(NamedTuple):
    """All that go by one name, which static functions of several files may share."""

    owners: dict[Extent, int]  # With the index of the symbol in its table
    parts: dict[Extent, int]


class ColdParts:
    """A part is known by its name, `f.cold`, or where stripped by the jumps there and back.

    Parts are paired when one of them is asked for: a library may have 100,000.
    """

    def __init__(self, extents: Extents, tables: Sequence[SymbolTable]) -> None:
        self._extents, self._tables = extents, tables
        self._exits: dict[Extent, set[int]] = {}
        self._families: dict[bytes, _Family] = {}

    def whole_function(self, extent: Extent) -> list[Extent]:
        """All parts of the function that `extent` belongs to, the one with the entry first."""
        main = self._owner(extent) or extent
        parts = self._named_parts(main) if self._has_named_parts else self._nameless_parts(main)
        return [main, *sorted(set(parts))]

    def whole_functions(self, among: Container[Extent] | None = None) -> Iterator[list[Extent]]:
        """The parts of every function, in address order."""
        for extent in self._extents.all():
            if among is None or extent in among:
                parts = self.whole_function(extent)
                if parts[0] == extent:
                    yield parts

    def _owner(self, part: Extent) -> Extent | None:
        if part.symbol is None:
            if self._has_named_parts:
                return None
            return next((m for m in self._reached(part) if self._is_nameless_part(part, m)), None)
        if ".cold" not in part.symbol:
            return None
        names = (
            it.stored_name for it in self._extents.symbols.at(part.start) if it.name == part.symbol
        )
        cold = _COLD_NAME.fullmatch(next(names, b""))
        if cold is None:
            return None
        owners, parts = self._family(cold[1])
        if len(owners) <= 1:
            return next(iter(owners), None)
        # The symbols of one source file stand together, so few namesakes need be decoded.
        nearest = sorted(owners, key=lambda main: abs(owners[main] - parts.get(part, 0)))
        return next((main for main in nearest if self._leads_to(main, part)), None)

    def _leads_to(self, main: Extent, part: Extent) -> bool:
        return any(part.start <= target < part.end for target in self._jumps_out(main))

    def _named_parts(self, main: Extent) -> Iterator[Extent]:
        for symbol in self._extents.symbols.at(main.start):
            owners, parts = self._family(symbol.stored_name.partition(b"@")[0])
            likely = parts.keys() & self._reached(main) if len(owners) > 1 and parts else parts
            yield from (part for part in likely if self._owner(part) == main)

    def _nameless_parts(self, main: Extent) -> Iterator[Extent]:
        return (p for p in self._reached(main) if p.symbol is None and self._owner(p) == main)

    def _reached(self, extent: Extent) -> Iterable[Extent]:
        return dict.fromkeys(filter(None, map(self._extents.at, sorted(self._jumps_out(extent)))))

    def _is_nameless_part(self, part: Extent, main: Extent) -> bool:
        """Unlike a tail call, a cold part comes back into the middle of its function."""
        back = self._jumps_out(part)
        return (
            main.start not in back
            and any(main.start < target < main.end for target in back)
            and part.start in self._jumps_out(main)
        )

    def _jumps_out(self, extent: Extent) -> set[int]:
        if extent not in self._exits:
            targets = jump_targets(self._extents.branches(extent))
            self._exits[extent] = {to for to in targets if not extent.start <= to < extent.end}
        return self._exits[extent]

    @cached_property
    def _has_named_parts(self) -> bool:
        return any(
            self._extent_of(table, index) for table in self._tables for index in table.cold_parts()
        )

    def _family(self, name: bytes) -> _Family:
        if name not in self._families:
            owners, parts = self._families[name] = _Family({}, {})
            for table in self._tables:
                for index, found in table.family(name + b".cold"):
                    cold = b".cold" in found and _COLD_NAME.fullmatch(found)
                    if cold and cold[1] == name and (part := self._extent_of(table, index)):
                        parts.setdefault(part, index)
            for table in self._tables if parts else ():
                for index, found in table.family(name):
                    if found == name and (main := self._extent_of(table, index)):
                        owners.setdefault(main, index)
        return self._families[name]

    def _extent_of(self, table: SymbolTable, index: int) -> Extent | None:
        return self._extents.at(table.address(index) or -1)
