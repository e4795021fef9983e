"""Finds the unwind rules of an address, without reading those of any other function."""

import struct
from bisect import bisect_right
from collections.abc import Sequence

from profile_codelet.profiler.sampling.elf_headers import (
    PT_GNU_EH_FRAME,
    PT_LOAD,
    ReadAt,
    Segment,
    find_section,
    read_segments,
)
from profile_codelet.profiler.sampling.unwinding.operands import Operands
from profile_codelet.profiler.sampling.unwinding.rules import Common, Row, read_common, run

# Version 1; a relative pointer, a 4-byte count, and a table of 4-byte offsets: what linkers write.
_USUAL_INDEX_HEADER = b"\x01\x1b\x03\x3b"
_ENTRY_HEADER = struct.Struct(
    "<II"
)  # The length of the rest, and the way back to the common entry.
_LONGEST_ENTRY_BYTES = 1 << 20


class UnwindTable:
    """`base` is the address of `read_at`'s position 0. Damage: LookupError or struct.error."""

    def __init__(self, read_at: ReadAt, base: int) -> None:
        self._read_at, self._base = read_at, base
        self._commons: dict[int, Common] = {}
        self._origin = 0
        self._starts: Sequence[int] = ()
        self._entries: Sequence[int] = ()

    def use_index(self, address: int, table: bytes) -> None:
        """Takes the sorted table of .eh_frame_hdr, which lies at `address`."""
        pairs = memoryview(table[: len(table) // 8 * 8]).cast("i")
        self._origin, self._starts, self._entries = address, pairs[::2], pairs[1::2]

    def build_index(self, size: int) -> None:
        """For static programs and JIT code, which have no .eh_frame_hdr."""
        pairs, position = [], 0
        while position + _ENTRY_HEADER.size <= size:
            length, back = _ENTRY_HEADER.unpack(self._read_at(position, _ENTRY_HEADER.size))
            if length and back:
                common, entry = self._function_entry(position)
                pairs.append((entry.pointer(common.pointer_encoding), self._base + position))
            position += 4 + length
        pairs.sort()
        self._starts, self._entries = [start for start, _ in pairs], [entry for _, entry in pairs]

    def row_at(self, address: int) -> Row | None:
        index = bisect_right(self._starts, address - self._origin) - 1
        if index < 0:
            return None
        common, entry = self._function_entry(self._origin + self._entries[index] - self._base)
        distance = address - entry.pointer(common.pointer_encoding)
        if not 0 <= distance < entry.pointer(common.pointer_encoding & 0x0F):
            return None
        if common.has_extra_data:
            entry.block()
        return run(common, entry, distance)

    def _function_entry(self, position: int) -> tuple[Common, Operands]:
        back, entry = self._entry(position)
        common_position = position + 4 - back
        if common_position not in self._commons:
            self._commons[common_position] = read_common(self._entry(common_position)[1])
        return self._commons[common_position], entry

    def _entry(self, position: int) -> tuple[int, Operands]:
        length, back = _ENTRY_HEADER.unpack(self._read_at(position, _ENTRY_HEADER.size))
        if not 4 <= length <= _LONGEST_ENTRY_BYTES:
            raise IndexError(length)
        start = position + _ENTRY_HEADER.size
        return back, Operands(self._read_at(start, length - 4), self._base + start)


class FileTable:
    """The unwind table of an ELF file, looked up by file offset."""

    def __init__(self, read_at: ReadAt) -> None:
        segments = read_segments(read_at)
        self._loads = [segment for segment in segments if segment.kind == PT_LOAD]
        index = next((segment for segment in segments if segment.kind == PT_GNU_EH_FRAME), None)
        self._table = index and self._indexed(read_at, index)
        if self._table is None and (section := find_section(read_at, b".eh_frame")):
            self._table = table_of_section(section.address, read_at(section.offset, section.size))

    def row_at(self, offset: int) -> Row | None:
        for load in self._loads:
            if self._table and 0 <= offset - load.offset < load.size:
                return self._table.row_at(offset - load.offset + load.address)
        return None

    def _indexed(self, read_at: ReadAt, index: Segment) -> UnwindTable | None:
        header = read_at(index.offset, 12)
        if not header.startswith(_USUAL_INDEX_HEADER):
            return None
        distance, count = struct.unpack_from("<iI", header, 4)
        section = index.address + 4 + distance
        load = next((load for load in self._loads if 0 <= section - load.address < load.size), None)
        if load is None:
            return None
        table = UnwindTable(read_at, load.address - load.offset)
        table.use_index(index.address, read_at(index.offset + 12, min(8 * count, index.size)))
        return table


def table_of_section(address: int, content: bytes) -> UnwindTable:
    """Looked up by address."""
    table = UnwindTable(lambda position, size: content[position : position + size], address)
    table.build_index(len(content))
    return table
