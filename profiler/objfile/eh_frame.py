"""`.eh_frame`: each function's bounds, its unwind rules, and where its exceptions land.

All survive `strip`. A function's entry (its FDE) is read only when it is asked for.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from profile_codelet.profiler.objfile.cursor import Cursor
from profile_codelet.profiler.objfile.elf import NOTHING, PT_GNU_EH_FRAME, ElfHeaders
from profile_codelet.profiler.objfile.errors import DAMAGE
from profile_codelet.profiler.objfile.unwind_rules import UnwindRow, decode_rows

_OMITTED = 0xFF
_PC_RELATIVE = 0x10
_DEBUG_CIE_ID = 0xFFFFFFFF
# Version 1; a relative pointer, a 4-byte count, and a table of 4-byte offsets: what linkers write.
_SEARCH_TABLE_HEADER = b"\x01\x1b\x03\x3b"
_LONGEST_RECORD_BYTES = 16 << 20


class EhFrame(NamedTuple):
    """The section on its own, as a JIT compiler relocated it for `address`."""

    address: int
    content: bytes

    def read(self, address: int, size: int) -> memoryview:
        start = address - self.address
        return memoryview(self.content)[start : start + size] if start >= 0 else NOTHING


class DebugFrame(EhFrame):
    """`.debug_frame`, which has the same rules, with absolute addresses and offsets."""


class Cie(NamedTuple):
    """A common information entry: what the functions of one object file share."""

    code_alignment: int
    data_alignment: int
    has_augmentation_data: bool
    address_encoding: int
    exception_table_encoding: int
    initial_row: UnwindRow


class Fde(NamedTuple):
    """A frame description entry, which covers one function or one part of it."""

    start: int
    end: int
    exception_table: int | None
    cie: Cie
    instructions: memoryview


class CallSite(NamedTuple):
    """An exception thrown by a call between `start` and `end` continues at `landing_pad`."""

    start: int
    end: int
    landing_pad: int


class UnwindTable:
    """A damaged entry counts as a missing one."""

    def __init__(self, source: ElfHeaders | EhFrame) -> None:
        self._read, self._is_debug_frame = source.read, isinstance(source, DebugFrame)
        self._cies: dict[int, Cie] = {}
        self._rows: dict[int, Sequence[tuple[int, UnwindRow | None]]] = {}
        # Sorted by start, and relative to `_base`.
        self._base = 0
        self._starts: Sequence[int] = ()
        self._records: Sequence[int] = ()
        if isinstance(source, EhFrame):
            self._index(source.address, len(source.content))
        elif not self._use_search_table(source) and (section := source.section(".eh_frame")):
            self._index(section.address, section.size)

    def _use_search_table(self, elf: ElfHeaders) -> bool:
        for segment in elf.segments:
            if segment.type == PT_GNU_EH_FRAME:
                header = elf.read(segment.address, segment.size)
                if len(header) >= 12 and header[:4] == _SEARCH_TABLE_HEADER:
                    count = min(struct.unpack_from("<I", header, 8)[0], (len(header) - 12) // 8)
                    pairs = header[12 : 12 + 8 * count].cast("i")
                    self._base = segment.address
                    self._starts, self._records = pairs[::2], pairs[1::2]
                    return True
        return False

    def _index(self, address: int, size: int) -> None:
        """For static programs and objects, which have no search table."""
        cursor, pairs = Cursor(self._read(address, size)), []
        while cursor.position + 12 < len(cursor.data):
            record = address + cursor.position
            cursor.position, _ = cursor.initial_length()
            if entry := self._fde(record):
                pairs.append((entry.start, record))
        pairs.sort()
        self._starts, self._records = [start for start, _ in pairs], [at for _, at in pairs]

    def starts(self) -> Iterator[int]:
        return (self._base + start for start in self._starts)

    def next_start(self, address: int) -> int | None:
        index = bisect_right(self._starts, address - self._base)
        return self._base + self._starts[index] if index < len(self._starts) else None

    def previous_end(self, address: int) -> int | None:
        """Of the last entry before an address that lies in none."""
        index = bisect_right(self._starts, address - self._base) - 1
        entry = self._fde(self._base + self._records[index]) if index >= 0 else None
        return entry.end if entry else None

    def entry_at(self, address: int) -> Fde | None:
        index = bisect_right(self._starts, address - self._base) - 1
        entry = self._fde(self._base + self._records[index]) if index >= 0 else None
        return entry if entry and entry.start <= address < entry.end else None

    def row_at(self, address: int) -> UnwindRow | None:
        index = bisect_right(self._starts, address - self._base) - 1
        if index < 0:
            return None
        if index not in self._rows:
            self._rows[index] = _rows_of(self._fde(self._base + self._records[index]))
        rows = self._rows[index]
        found = bisect_right(rows, address, key=itemgetter(0))
        return rows[found - 1][1] if found else None

    def call_sites(self, address: int) -> list[CallSite]:
        """Those that have a landing pad, of the entry that covers `address`."""
        entry = self.entry_at(address)
        if entry is None or entry.exception_table is None:
            return []
        try:
            return list(self._read_call_sites(entry.start, entry.exception_table))
        except DAMAGE:
            return []

    def _record(self, address: int) -> Cursor:
        """A cursor over one CIE or FDE, just after its length."""
        header = Cursor(self._read(address, 12))
        end, _ = header.initial_length()
        return Cursor(self._read(address, min(end, _LONGEST_RECORD_BYTES)), header.position)

    def _fde(self, record: int) -> Fde | None:
        try:
            cursor = self._record(record)
            cie_address = record + cursor.position - (distance := cursor.unsigned(4))
            if distance == (_DEBUG_CIE_ID if self._is_debug_frame else 0):
                return None
            if self._is_debug_frame:
                cie_address = distance
            if cie_address not in self._cies:
                self._cies[cie_address] = _read_cie(self._record(cie_address))
            cie = self._cies[cie_address]
            start = _pointer(cursor, cie.address_encoding, record)
            size = _pointer(cursor, cie.address_encoding & 0x0F, record)
            data_bytes, table = cursor.uleb128() if cie.has_augmentation_data else 0, 0
            instructions = cursor.data[cursor.position + data_bytes :]
            if data_bytes and cie.exception_table_encoding != _OMITTED:
                table = _pointer(cursor, cie.exception_table_encoding, record)
        except DAMAGE:
            return None
        if self._is_debug_frame and not start:  # The linker has discarded its code.
            return None
        return Fde(start, start + size, table or None, cie, instructions)

    def _read_call_sites(self, start: int, table: int) -> Iterator[CallSite]:
        cursor = Cursor(self._read(table, _LONGEST_RECORD_BYTES))
        encoding = cursor.byte()
        pads_base = start if encoding == _OMITTED else _pointer(cursor, encoding, table)
        if cursor.byte() != _OMITTED:
            cursor.uleb128()
        encoding = cursor.byte()
        end = cursor.uleb128() + cursor.position
        while cursor.position < end:
            offset, size, pad = (_pointer(cursor, encoding, table) for _ in range(3))
            cursor.uleb128()
            if pad:
                yield CallSite(start + offset, start + offset + size, pads_base + pad)


def _rows_of(entry: Fde | None) -> Sequence[tuple[int, UnwindRow | None]]:
    """By the address from which each holds, and None from the function's end."""
    if entry is None:
        return ()
    cie = entry.cie
    try:
        rows = decode_rows(
            Cursor(entry.instructions), cie.initial_row, cie.code_alignment, cie.data_alignment
        )
        inside = [(entry.start + at, row) for at, row in rows if entry.start + at < entry.end]
    except DAMAGE:
        return ()
    return [*inside, (entry.end, None)]


def _read_cie(cursor: Cursor) -> Cie:
    version = cursor.take(5)[4]  # After the id.
    augmentation = cursor.string()
    cursor.take(2 if version == 4 else 0)  # The sizes of an address and of a segment's number.
    code_alignment, data_alignment = cursor.uleb128(), cursor.sleb128()
    cursor.uleb128()  # The return address's register, which the architecture fixes.
    has_data = augmentation.startswith("z")
    data, encodings = Cursor(cursor.block() if has_data else NOTHING), {"R": 0, "L": _OMITTED}
    for letter in augmentation:
        if letter in encodings:
            encodings[letter] = data.byte()
        elif letter == "P":
            _pointer(data, data.byte(), 0)
    empty = UnwindRow(is_signal_frame="S" in augmentation)
    *_, (_, initial_row) = decode_rows(cursor, empty, code_alignment, data_alignment)
    return Cie(
        code_alignment, data_alignment, has_data, encodings["R"], encodings["L"], initial_row
    )


def _pointer(cursor: Cursor, encoding: int, cursor_address: int) -> int:
    """Reads a DW_EH_PE value. `cursor_address` is the link address of the cursor's data."""
    place = cursor_address + cursor.position
    is_signed, width = encoding & 0x08, encoding & 0x07
    if width == 1:
        value = cursor.sleb128() if is_signed else cursor.uleb128()
    else:
        size = {0: 8, 2: 2, 3: 4, 4: 8}[width]
        value = cursor.signed(size) if is_signed else cursor.unsigned(size)
    return value + place if value and encoding & 0x70 == _PC_RELATIVE else value
