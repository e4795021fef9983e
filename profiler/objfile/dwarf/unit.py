"""Compilation units, and the meaning of their entries' attributes."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from profile_codelet.profiler.model.recording import ModuleImage
from profile_codelet.profiler.objfile.cursor import Cursor, string_at
from profile_codelet.profiler.objfile.debug_files import find_supplement
from profile_codelet.profiler.objfile.dwarf import _scan
from profile_codelet.profiler.objfile.dwarf import constants as dw
from profile_codelet.profiler.objfile.dwarf.line_table import LineTable
from profile_codelet.profiler.objfile.dwarf.range_lists import read_old_ranges, read_range_list
from profile_codelet.profiler.objfile.elf import ElfFile

HAS_CODE = (dw.AT_LOW_PC, dw.AT_RANGES)


class DwarfFile:
    """The units of one file. A `.dwo` file's are completed by their `skeleton` in the binary."""

    def __init__(self, elf: ElfFile, image: ModuleImage, skeleton: "Unit | None" = None) -> None:
        self.elf, self._image, self.skeleton = elf, image, skeleton
        self._units: dict[int, Unit] = {}

    def section(self, name: str) -> memoryview:
        return self.elf.content(f".debug_{name}.dwo" if self.skeleton else f".debug_{name}")

    @cached_property
    def unit_offsets(self) -> list[int]:
        cursor, offsets = Cursor(self.section("info")), []
        while cursor.position + 11 < len(cursor.data):
            offsets.append(cursor.position)
            cursor.position, _ = cursor.initial_length()
        return offsets

    @cached_property
    def supplement(self) -> "DwarfFile | None":
        elf = find_supplement(self.elf, self._image)
        return DwarfFile(elf, self._image) if elf else None

    def unit(self, offset: int) -> "Unit":
        if offset not in self._units:
            self._units[offset] = Unit(self, offset)
        return self._units[offset]

    def entry(self, offset: int) -> "Entry":
        index = bisect_right(self.unit_offsets, offset) - 1
        return self.unit(self.unit_offsets[index]).entry(offset)


class Unit:
    def __init__(self, file: DwarfFile, offset: int) -> None:
        self.file, self.offset = file, offset
        header = Cursor(file.section("info"), offset)
        end, self.offset_size = header.initial_length()
        self.version = header.unsigned(2)
        if not 2 <= self.version <= 5:
            raise ValueError(f"a unit has unknown DWARF version {self.version}")
        kind = header.unsigned(2) & 0xFF if self.version == 5 else dw.UT_COMPILE
        self._abbreviations = file.section("abbrev")[header.unsigned(self.offset_size) :]
        header.take(0 if self.version == 5 else 1)
        split_id = header.unsigned(8) if kind in (dw.UT_SKELETON, dw.UT_SPLIT_COMPILE) else None
        header.take(8 + self.offset_size if kind in (dw.UT_TYPE, dw.UT_SPLIT_TYPE) else 0)
        self._info = header.data[:end]
        self.root = self.entry(header.position)
        self.split_id = split_id or self.root.number(dw.AT_GNU_DWO_ID)
        self._linked = file.skeleton or self
        self._scopes: dict[int, list[Entry]] = {}

    def entry(self, offset: int) -> "Entry":
        return self.entries_under(offset, 0, (0, 0))[0]

    def entries_under(self, offset: int, tag: int, having: tuple[int, int]) -> list["Entry"]:
        found = _scan.entries(
            self._info, self._abbreviations, offset, self.version, self.offset_size, tag, having
        )
        return [Entry(self, *fields) for fields in found]

    def scopes_of(self, offset: int) -> list["Entry"]:
        """The entries between the root and the one at `offset`, outermost first."""
        if offset not in self._scopes:
            above = _scan.ancestors(
                self._info,
                self._abbreviations,
                self.root.offset,
                self.version,
                self.offset_size,
                offset,
            )
            self._scopes[offset] = [self.entry(scope) for scope in above[1:]]
        return self._scopes[offset]

    @cached_property
    def lines(self) -> LineTable | None:
        if self._linked is not self:
            return self._linked.lines
        offset = self.root.number(dw.AT_STMT_LIST)
        if offset is None:
            return None
        return LineTable(self.file.elf, offset, self.root.text(dw.AT_COMP_DIR) or "")

    def string(self, form: int, value: int) -> str | None:
        if form == dw.FORM_STRING:
            return string_at(self._info, value)
        if form == dw.FORM_GNU_STRP_ALT:
            supplement = self.file.supplement
            return string_at(supplement.section("str"), value) if supplement else None
        if form in dw.STRING_INDEX_FORMS:
            header_bytes = 2 * self.offset_size if self.version == 5 else 0
            base = self.root.number(dw.AT_STR_OFFSETS_BASE) or header_bytes
            value = self._offset_from("str_offsets", base, value)
        elif form not in (dw.FORM_STRP, dw.FORM_LINE_STRP):
            return None
        return string_at(
            self.file.section("line_str" if form == dw.FORM_LINE_STRP else "str"), value
        )

    def indexed_address(self, index: int) -> int:
        root = self._linked.root
        base = root.number(dw.AT_ADDR_BASE) or root.number(dw.AT_GNU_ADDR_BASE) or 0
        return Cursor(self._linked.file.section("addr"), base + 8 * index).unsigned(8)

    def range_list(self, form: int, value: int) -> Iterator[tuple[int, int]]:
        base_address = self._linked.root.address(dw.AT_LOW_PC) or 0
        if self.version < 5:
            if self._linked is not self:
                value += self._linked.root.number(dw.AT_GNU_RANGES_BASE) or 0
            return read_old_ranges(Cursor(self._linked.file.section("ranges"), value), base_address)
        if form == dw.FORM_RNGLISTX:
            base = self.root.number(dw.AT_RNGLISTS_BASE) or 4 + 2 * self.offset_size
            value = base + self._offset_from("rnglists", base, value)
        cursor = Cursor(self.file.section("rnglists"), value)
        return read_range_list(cursor, base_address, self.indexed_address)

    def _offset_from(self, section: str, base: int, index: int) -> int:
        cursor = Cursor(self.file.section(section), base + index * self.offset_size)
        return cursor.unsigned(self.offset_size)


class Entry(NamedTuple):
    """`level` counts the entries above this one among those that the same search found."""

    unit: Unit
    offset: int
    level: int
    values: dict[int, tuple[int, int]]

    def number(self, attribute: int) -> int | None:
        return self.values[attribute][1] if attribute in self.values else None

    def text(self, attribute: int) -> str | None:
        return self.unit.string(*self.values[attribute]) if attribute in self.values else None

    def address(self, attribute: int) -> int | None:
        form, value = self.values.get(attribute, (None, 0))
        if form in dw.ADDRESS_INDEX_FORMS:
            return self.unit.indexed_address(value)
        return value if form == dw.FORM_ADDR else None

    def ranges(self) -> list[tuple[int, int]]:
        if dw.AT_RANGES in self.values:
            found = list(self.unit.range_list(*self.values[dw.AT_RANGES]))
        else:
            start = self.address(dw.AT_LOW_PC) or 0
            end = self.address(dw.AT_HIGH_PC) or start + (self.number(dw.AT_HIGH_PC) or 0)
            found = [(start, end)]
        return [(start, end) for start, end in found if dw.LAST_TOMBSTONE < start < end]

    def origin(self) -> "Entry | None":
        """The entry that this one is an instance or the definition of."""
        reference = self.values.get(dw.AT_ABSTRACT_ORIGIN) or self.values.get(dw.AT_SPECIFICATION)
        form, value = reference or (0, 0)
        if form in dw.UNIT_REFERENCE_FORMS:
            return self.unit.entry(self.unit.offset + value)
        if form == dw.FORM_REF_ADDR:
            return self.unit.file.entry(value)
        if form == dw.FORM_GNU_REF_ALT and self.unit.file.supplement:
            return self.unit.file.supplement.entry(value)
        return None
