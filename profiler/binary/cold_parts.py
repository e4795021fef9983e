"""Joins functions with the rarely run parts that the compiler moved away from them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from profile_codelet.profiler.binary.extents import Extent, Extents
from profile_codelet.profiler.isa.protocol import Flow
from profile_codelet.profiler.objfile.symbols import SymbolTable

_COLD_SUFFIX = re.compile(r"\.cold(\.\d+)?$")


class ColdParts:
    """A part is known by its name, `f.cold`, or where stripped by the jumps there and back."""

    def __init__(self, extents: Extents, tables: Sequence[SymbolTable]) -> None:
        self._extents, self._tables = extents, tables
        self._exits: dict[Extent, set[int]] = {}

    def whole_function(self, extent: Extent) -> list[Extent]:
        """All parts of the function that `extent` belongs to, the one with the entry first."""
        main = self._owner(extent) or extent
        named = [
            part
            for name in self._extents.aliases_at(main.start)
            for part in self._parts_by_owner_name.get(name, ())
            if self._owner(part) == main
        ]
        return [main, *sorted({*named, *self._nameless_parts(main)})]

    def _owner(self, part: Extent) -> Extent | None:
        if part.symbol is None:
            reached = filter(None, map(self._extents.at, sorted(self._jumps_out(part))))
            return next((main for main in reached if self._is_nameless_part(part, main)), None)
        if not _COLD_SUFFIX.search(part.symbol):
            return None
        namesakes = self._owners_by_name.get(_COLD_SUFFIX.sub("", part.symbol), [])
        if len(namesakes) > 1:
            # Static functions of several files share the name.
            namesakes = [main for main in namesakes if self._leads_to(main, part)]
        return namesakes[0] if namesakes else None

    def _leads_to(self, main: Extent, part: Extent) -> bool:
        return any(part.start <= target < part.end for target in self._jumps_out(main))

    def _nameless_parts(self, main: Extent) -> list[Extent]:
        if self._parts_by_owner_name:
            return []
        reached = set(filter(None, map(self._extents.at, self._jumps_out(main))))
        return [part for part in reached if part.symbol is None and self._owner(part) == main]

    def _is_nameless_part(self, part: Extent, main: Extent) -> bool:
        """Unlike a tail call, a cold part comes back into the middle of its function."""
        back = self._jumps_out(part)
        return (
            not self._parts_by_owner_name
            and main.start not in back
            and any(main.start < target < main.end for target in back)
            and part.start in self._jumps_out(main)
        )

    def _jumps_out(self, extent: Extent) -> set[int]:
        if extent not in self._exits:
            start, end, _ = extent
            self._exits[extent] = {
                target
                for _, _, flow, target in self._extents.branches(extent)
                if target is not None and not start <= target < end and flow <= Flow.CONDITIONAL
            }
        return self._exits[extent]

    @cached_property
    def _parts_by_owner_name(self) -> dict[str, list[Extent]]:
        parts = defaultdict(list)
        for table in self._tables:
            for index in table.indices_of_names_with(b".cold"):
                name, address = table.name(index), table.address(index)
                if _COLD_SUFFIX.search(name) and (part := self._extents.at(address or -1)):
                    parts[_COLD_SUFFIX.sub("", name)].append(part)
        return dict(parts)

    @cached_property
    def _owners_by_name(self) -> dict[str, list[Extent]]:
        owners: dict[str, list[Extent]] = defaultdict(list)
        for table in self._tables:
            for name, index in table.find(self._parts_by_owner_name.keys()):
                main = self._extents.at(table.address(index) or -1)
                if main and main not in owners[name]:
                    owners[name].append(main)
        return dict(owners)
