"""What `.eh_frame` says of functions: their bounds, and where their exceptions land.

Both survive `strip`.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from profile_codelet.profiler.objfile.cursor import Cursor
from profile_codelet.profiler.objfile.elf import PT_GNU_EH_FRAME, ElfFile
from profile_codelet.profiler.objfile.errors import DAMAGE

_OMITTED = 0xFF
_PC_RELATIVE = 0x10
_SEARCH_TABLE_HEADER = b"\x01\x1b\x03\x3b"
_WHOLE_SEGMENT = 1 << 40


class UnwindEntry(NamedTuple):
    start: int
    end: int
    exception_table: int | None


class CallSite(NamedTuple):
    """An exception thrown by a call between `start` and `end` continues at `landing_pad`."""

    start: int
    end: int
    landing_pad: int


class _Encodings(NamedTuple):
    address: int = 0
    exception_table: int = _OMITTED


class UnwindTable:
    """A damaged entry counts as a missing one."""

    def __init__(self, elf: ElfFile) -> None:
        self._elf = elf
        self._encodings: dict[int, _Encodings] = {}
        self._base = 0
        self._starts: Sequence[int] = ()
        self._records: Sequence[int] = ()
        if not self._use_search_table():
            pairs = sorted(self._scan())
            self._starts = [start for start, _ in pairs]
            self._records = [record for _, record in pairs]

    def _use_search_table(self) -> bool:
        for segment in self._elf.segments:
            if segment.type == PT_GNU_EH_FRAME:
                header = self._elf.read(segment.address, segment.size)
                if len(header) >= 12 and header[:4] == _SEARCH_TABLE_HEADER:
                    count = min(struct.unpack_from("<I", header, 8)[0], (len(header) - 12) // 8)
                    pairs = header[12 : 12 + 8 * count].cast("i")
                    self._base = segment.address
                    self._starts, self._records = pairs[::2], pairs[1::2]
                    return True
        return False

    def _scan(self) -> Iterator[tuple[int, int]]:
        section = self._elf.section(".eh_frame")
        if section is None:
            return
        cursor = Cursor(self._elf.read(section.address, section.size))
        while cursor.position + 12 < len(cursor.data):
            record = section.address + cursor.position
            cursor.position, _ = cursor.initial_length()
            if entry := self._entry(record):
                yield entry.start, record

    def starts(self) -> Iterator[int]:
        return (self._base + start for start in self._starts)

    def next_start(self, address: int) -> int | None:
        index = bisect_right(self._starts, address - self._base)
        return self._base + self._starts[index] if index < len(self._starts) else None

    def entry_at(self, address: int) -> UnwindEntry | None:
        index = bisect_right(self._starts, address - self._base) - 1
        entry = self._entry(self._base + self._records[index]) if index >= 0 else None
        return entry if entry and entry.start <= address < entry.end else None

    def call_sites(self, address: int) -> list[CallSite]:
        """Those that have a landing pad, of the entry that covers `address`."""
        entry = self.entry_at(address)
        if entry is None or entry.exception_table is None:
            return []
        try:
            return list(self._read_call_sites(entry.start, entry.exception_table))
        except DAMAGE:
            return []

    def _cursor(self, address: int) -> Cursor:
        return Cursor(self._elf.read(address, _WHOLE_SEGMENT))

    def _entry(self, record: int) -> UnwindEntry | None:
        cursor = self._cursor(record)
        try:
            end, _ = cursor.initial_length()
            common = record + cursor.position - (distance := cursor.unsigned(4))
            if end <= 4 or distance == 0:
                return None
            if common not in self._encodings:
                self._encodings[common] = _read_encodings(self._cursor(common))
            encodings = self._encodings[common]
            start = _pointer(cursor, encodings.address, record)
            size = _pointer(cursor, encodings.address & 0x0F, record)
            table = 0
            if encodings.exception_table != _OMITTED and cursor.uleb128():
                table = _pointer(cursor, encodings.exception_table, record)
        except DAMAGE:
            return None
        return UnwindEntry(start, start + size, table or None)

    def _read_call_sites(self, start: int, table: int) -> Iterator[CallSite]:
        cursor = self._cursor(table)
        encoding = cursor.unsigned(1)
        pads_base = start if encoding == _OMITTED else _pointer(cursor, encoding, table)
        if cursor.unsigned(1) != _OMITTED:
            cursor.uleb128()
        encoding = cursor.unsigned(1)
        end = cursor.uleb128() + cursor.position
        while cursor.position < end:
            offset, size, pad = (_pointer(cursor, encoding, table) for _ in range(3))
            cursor.uleb128()
            if pad:
                yield CallSite(start + offset, start + offset + size, pads_base + pad)


def _read_encodings(cursor: Cursor) -> _Encodings:
    """From a common information entry."""
    cursor.initial_length()
    cursor.take(5)
    augmentation = cursor.string()
    encodings = _Encodings()
    if not augmentation.startswith("z"):
        return encodings
    for _ in ("code alignment", "data alignment", "return register", "augmentation size"):
        cursor.uleb128()
    for letter in augmentation:
        if letter == "R":
            encodings = encodings._replace(address=cursor.unsigned(1))
        elif letter == "L":
            encodings = encodings._replace(exception_table=cursor.unsigned(1))
        elif letter == "P":
            _pointer(cursor, cursor.unsigned(1), 0)
    return encodings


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
