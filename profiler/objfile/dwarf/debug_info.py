"""Finds the part of a binary's DWARF that describes an address."""

import os
import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import itemgetter
from typing import Generic, NamedTuple, TypeVar

from profile_codelet.profiler.model.recording import ModuleImage
from profile_codelet.profiler.objfile.cursor import Cursor
from profile_codelet.profiler.objfile.debug_files import elf_files_at
from profile_codelet.profiler.objfile.dwarf import constants as dw
from profile_codelet.profiler.objfile.dwarf.line_table import Lines, LineTable
from profile_codelet.profiler.objfile.dwarf.unit import HAS_CODE, DwarfFile, Entry, Unit
from profile_codelet.profiler.objfile.elf import ElfFile

_Value = TypeVar("_Value")


class Description(NamedTuple):
    """Assembly has no `subprogram`, and a bare line table no `unit` either."""

    lines: Lines
    unit: Unit | None = None
    subprogram: Entry | None = None


class _RangeIndex(Generic[_Value]):
    def __init__(self, ranges: Iterable[tuple[int, int, _Value]]) -> None:
        """Of several that start at one address, as folded functions do, the first holds."""
        self._ranges = sorted(ranges, key=itemgetter(0), reverse=True)[::-1]

    def at(self, address: int) -> _Value | None:
        return next(self.all_at(address), None)

    def all_at(self, address: int) -> Iterator[_Value]:
        index = last = bisect_right(self._ranges, address, key=itemgetter(0)) - 1
        while index >= 0 and self._ranges[index][0] == self._ranges[last][0]:
            if address < self._ranges[index][1]:
                yield self._ranges[index][2]
            index -= 1


class DebugInfo:
    """`image` is the binary, which tells where to look for further files."""

    def __init__(self, elf: ElfFile, image: ModuleImage, warnings: list[str]) -> None:
        self._file = DwarfFile(elf, image)
        self._image, self._warnings = image, warnings
        self._listed_units: set[int] = set()
        self._contents: dict[int, tuple[Unit, _RangeIndex[Entry]]] = {}

    def describe(self, address: int) -> Description | None:
        if not self._file.elf.has_content(".debug_info"):
            lines = self._bare_line_tables.at(address)
            return Description(lines) if lines else None
        offset = self._listed_ranges.at(address)
        if offset is None:
            offset = self._unlisted_ranges.at(address)
        if offset is None:
            return None
        if offset not in self._contents:
            unit = self._with_split_part(self._file.unit(offset))
            entries = unit.entries_under(unit.root.offset, dw.TAG_SUBPROGRAM, HAS_CODE)
            index = _RangeIndex((*span, entry) for entry in entries for span in entry.ranges())
            self._contents[offset] = unit, index
        unit, index = self._contents[offset]
        if unit.lines is None:
            return None
        subprograms = list(index.all_at(address))
        if len(subprograms) > 1 and (row := unit.lines.first_row(address)):
            subprograms.sort(key=lambda it: abs(_declared_line(it) - row[1]))
        return Description(unit.lines, unit, next(iter(subprograms), None))

    @cached_property
    def _listed_ranges(self) -> _RangeIndex[int]:
        return _RangeIndex(self._read_address_table())

    def _read_address_table(self) -> Iterator[tuple[int, int, int]]:
        cursor = Cursor(self._file.section("aranges"))
        while (start := cursor.position) < len(cursor.data):
            end, offset_size = cursor.initial_length()
            cursor.take(2)
            unit = cursor.unsigned(offset_size)
            self._listed_units.add(unit)
            for address, size in struct.iter_unpack(
                "<QQ", cursor.data[start + 4 * offset_size : end]
            ):
                if address > dw.LAST_TOMBSTONE and size:
                    yield address, address + size, unit
            cursor.position = end

    @cached_property
    def _unlisted_ranges(self) -> _RangeIndex[int]:
        """clang writes no `.debug_aranges`."""
        return _RangeIndex(
            (start, end, offset)
            for offset in self._file.unit_offsets
            if offset not in self._listed_units
            for start, end in self._file.unit(offset).root.ranges()
        )

    @cached_property
    def _bare_line_tables(self) -> _RangeIndex[LineTable]:
        tables, offset = [], 0
        while offset < len(self._file.section("line")):
            tables.append(LineTable(self._file.elf, offset, ""))
            offset = tables[-1].end
        return _RangeIndex((*span, table) for table in tables for span in table.ranges())

    def _with_split_part(self, skeleton: Unit) -> Unit:
        name = skeleton.root.text(dw.AT_DWO_NAME) or skeleton.root.text(dw.AT_GNU_DWO_NAME)
        if name is None:
            return skeleton
        built = os.path.join(skeleton.root.text(dw.AT_COMP_DIR) or "", name)
        folders = (os.path.dirname(self._image.path), *self._image.search.debug)
        for path in (built, *(os.path.join(it, os.path.basename(name)) for it in folders)):
            for elf in elf_files_at(path, self._image):
                file = DwarfFile(elf, self._image, skeleton)
                for unit in map(file.unit, file.unit_offsets):
                    if unit.split_id == skeleton.split_id:
                        return unit
        if not any("split DWARF" in warning for warning in self._warnings):
            self._warnings.append(
                f"The split DWARF file {built} is missing or comes from another build: "
                "inlined code is not traced to its caller. Name its folder with --debug-path."
            )
        return skeleton


def _declared_line(entry: Entry) -> int:
    return entry.number(dw.AT_DECL_LINE) or (entry.origin() or entry).number(dw.AT_DECL_LINE) or 0
