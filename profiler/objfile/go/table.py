"""`.gopclntab`, as Go writes it since 1.16. Damage raises `errors.DAMAGE`."""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from profile_codelet.profiler.objfile.cursor import Cursor, string_at
from profile_codelet.profiler.objfile.elf import SHT_NOBITS, ElfFile, Section
from profile_codelet.profiler.objfile.errors import DAMAGE
from profile_codelet.profiler.objfile.linkage import Linkage

_GO_1_16, _GO_1_18, _GO_1_20 = 0xFFFFFFFA, 0xFFFFFFF0, 0xFFFFFFF1
_HEADER = struct.Struct("<IHBBQ")  # Magic, zero, unit of code, pointer size, count of functions.
_FUNCTION = struct.Struct("<I8xIII4xI")  # After the entry: name, stack, file and line tables, unit.
_OWN_SECTIONS = (".gopclntab", ".data.rel.ro.gopclntab")
_SHARED_SECTION = ".data.rel.ro"  # Where a system linker puts the table.
_MODULE_SECTIONS = (".go.module", ".noptrdata")
_TEXT_IN_MODULE = 22 * 8
_IS_TOP_FRAME, _SWITCHES_STACK = 1, 2


class GoFunction(NamedTuple):
    """`stack`, `files` and `lines` are for `GoTable.values`."""

    start: int
    end: int
    name: str
    stack: int
    files: int
    lines: int
    unit: int
    is_outermost: bool
    switches_stack: bool


class GoTable:
    def __init__(self, elf: ElfFile, address: int, data: memoryview) -> None:
        self._magic, _, self._code_unit, _, count = _HEADER.unpack_from(data)
        is_old = self._magic == _GO_1_16
        offsets = struct.unpack_from("<5Q", data, 24 if is_old else 32)
        self._names, self._units, self._files, self._values, self._functions = (
            data[offset:] for offset in offsets
        )
        self._entry_bytes = 8 if is_old else 4
        index = Cursor(self._functions).take((2 * count + 1) * self._entry_bytes)
        words = index.cast("Q") if is_old else index.cast("I")
        self._starts: Sequence[int] = words[::2]
        self._records: Sequence[int] = words[1::2]
        self._base = 0 if is_old else _text_start(elf, address)
        self.start, self.end = self._base + self._starts[0], self._base + self._starts[-1]

    def starts(self) -> Iterator[int]:
        return (self._base + start for start in self._starts[:-1])

    def function_at(self, address: int) -> GoFunction | None:
        """A damaged entry counts as a missing one."""
        index = bisect_right(self._starts, address - self._base) - 1
        if not 0 <= index < len(self._records):
            return None
        start, end = (self._base + it for it in self._starts[index : index + 2])
        try:
            record = Cursor(self._functions, self._records[index] + self._entry_bytes)
            name, stack, files, lines, unit = _FUNCTION.unpack(record.take(_FUNCTION.size))
            record.take(4 if self._magic == _GO_1_20 else 0)  # Its first line.
            flags = record.take(2)[1]
            text = string_at(self._names, name)
        except DAMAGE:
            return None
        marks = bool(flags & _IS_TOP_FRAME), bool(flags & _SWITCHES_STACK)
        found = GoFunction(start, end, text, stack, files, lines, unit, *marks)
        return found if text and start <= address < end else None

    def values(self, function: GoFunction, table: int) -> Iterator[tuple[int, int]]:
        """Each value of one of a function's tables, with the address from which it holds."""
        cursor, address, value = Cursor(self._values, table), function.start, -1
        while table and address < function.end:
            step = cursor.uleb128()
            if not step and address > function.start:
                return
            value += ~(step >> 1) if step & 1 else step >> 1
            yield address, value
            if not (units := cursor.uleb128()):
                return
            address += units * self._code_unit

    def file_name(self, function: GoFunction, number: int) -> str:
        offset = Cursor(self._units, 4 * (function.unit + number)).unsigned(4)
        return string_at(self._files, offset)


def find_go_table(elf: ElfFile) -> GoTable | None:
    """None for any other program, and for a table that is damaged or of another version."""
    if not is_go(elf):
        return None
    for address in _places(elf):
        try:
            return GoTable(elf, address, elf.read(address, len(elf.data)))
        except DAMAGE:
            continue
    return None


def is_go(elf: ElfFile) -> bool:
    return any(map(elf.section, (".go.buildinfo", *_OWN_SECTIONS)))


def _places(elf: ElfFile) -> Iterator[int]:
    code_unit = 1 if elf.architecture == "x86_64" else 4
    starts = [struct.pack("<IHBB", it, 0, code_unit, 8) for it in (_GO_1_20, _GO_1_18, _GO_1_16)]
    for section in filter(None, map(elf.section, _OWN_SECTIONS)):
        if bytes(elf.read(section.address, 8)) in starts:
            yield section.address
    if shared := elf.section(_SHARED_SECTION):
        for start in starts:
            yield from _occurrences(elf, shared, start)


def _occurrences(elf: ElfFile, section: Section, pattern: bytes) -> Iterator[int]:
    content = b"" if section.type == SHT_NOBITS else bytes(elf.read(section.address, section.size))
    position = -1
    while (position := content.find(pattern, position + 1)) >= 0:
        yield section.address + position


def _text_start(elf: ElfFile, table_address: int) -> int:
    """Since Go 1.26 only the runtime's description of the module has it, and not the header."""
    linkage = Linkage(elf, {})
    if start := linkage.pointer_at(table_address + 24):
        return start
    for section in filter(None, map(elf.section, _MODULE_SECTIONS)):
        for address in range(section.address, section.address + section.size, 8):
            if not elf.read(address, 8):
                break
            if linkage.pointer_at(address) == table_address:
                return linkage.pointer_at(address + _TEXT_IN_MODULE)
    raise ValueError("nothing says where Go's code starts")
