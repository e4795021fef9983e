"""Finds and decodes the unwind rules of an address, without reading those of any other function."""

import io
import os
import struct
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

from elftools.dwarf.callframe import CallFrameInfo
from elftools.dwarf.structs import DWARFStructs
from elftools.elf.elffile import ELFFile

from profile_codelet.profiler.sampling.elf_headers import (
    PT_GNU_EH_FRAME,
    PT_LOAD,
    ReadAt,
    Segment,
    read_segments,
)

STRUCTS = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)

# Version 1; a relative pointer, a 4-byte count, and a table of 4-byte offsets: what linkers write.
_USUAL_INDEX_HEADER = b"\x01\x1b\x03\x3b"
_POINTER_FORMATS = {0x00: "<Q", 0x03: "<I", 0x04: "<Q", 0x0B: "<i", 0x0C: "<q"}
_RELATIVE_POINTER = 0x10


class Rules(NamedTuple):
    """One row of pyelftools' decoded table: `cfa`, and a rule for each saved register."""

    row: dict[Any, Any]
    is_signal_frame: bool


class _Stream(io.RawIOBase):
    def __init__(self, read_at: ReadAt, size: int) -> None:
        self._read_at, self._size, self._position = read_at, size, 0

    def read(self, size: int = -1) -> bytes:
        data = self._read_at(self._position, self._size if size < 0 else size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position


class UnwindTable:
    """`base` is the address that position 0 of the stream has, or would have."""

    def __init__(self, stream: Any, base: int) -> None:
        self._stream, self._base = stream, base
        self._frames: Any = CallFrameInfo(stream, 0, base, STRUCTS, for_eh_frame=True)
        self._origin = 0
        self._starts: Sequence[int] = ()
        self._entries: Sequence[int] = ()

    def use_index(self, address: int, table: bytes) -> None:
        """Takes the sorted table of .eh_frame_hdr, which lies at `address`."""
        pairs = memoryview(table[: len(table) // 8 * 8]).cast("i")
        self._origin, self._starts, self._entries = address, pairs[::2], pairs[1::2]

    def build_index(self, position: int, size: int) -> None:
        """For static programs and JIT code, which have no .eh_frame_hdr."""
        self._stream.seek(position)
        content, pairs, offset = self._stream.read(size), [], 0
        encodings: dict[int, int] = {}
        while offset + 12 <= len(content):
            length, back_to_cie = struct.unpack_from("<II", content, offset)
            if length and not back_to_cie:
                cie = self._frames._parse_entry_at(position + offset)
                encodings[offset] = cie.augmentation_dict.get("FDE_encoding", 0)
            elif length:
                encoding, entry = (
                    encodings[offset + 4 - back_to_cie],
                    self._base + position + offset,
                )
                (start,) = struct.unpack_from(_POINTER_FORMATS[encoding & 0xF], content, offset + 8)
                pairs.append((start + entry + 8 if encoding & _RELATIVE_POINTER else start, entry))
            offset += 4 + length
        pairs.sort()
        self._starts, self._entries = [start for start, _ in pairs], [entry for _, entry in pairs]

    def rules_at(self, address: int) -> Rules | None:
        index = bisect_right(self._starts, address - self._origin) - 1
        if index < 0:
            return None
        # The public interface parses the whole section, which takes seconds for a large library.
        entry = self._frames._parse_entry_at(self._origin + self._entries[index] - self._base)
        if not 0 <= address - entry["initial_location"] < entry["address_range"]:
            return None
        rows = entry.get_decoded().table
        row = rows[bisect_right(rows, address, key=lambda row: row["pc"]) - 1]
        return Rules(row, b"S" in entry.cie["augmentation"])


class FileTable:
    """The unwind table of an ELF file, looked up by file offset."""

    def __init__(self, read_at: ReadAt, size_bytes: int) -> None:
        segments = read_segments(read_at)
        self._loads = [segment for segment in segments if segment.kind == PT_LOAD]
        self._stream: Any = _Stream(read_at, size_bytes)
        index = next((segment for segment in segments if segment.kind == PT_GNU_EH_FRAME), None)
        self._table = (index and self._indexed(read_at, index)) or self._scanned()

    def rules_at(self, offset: int) -> Rules | None:
        for load in self._loads:
            if self._table and 0 <= offset - load.offset < load.size:
                return self._table.rules_at(offset - load.offset + load.address)
        return None

    def _indexed(self, read_at: ReadAt, index: Segment) -> UnwindTable | None:
        header = read_at(index.offset, 12)
        if not header.startswith(_USUAL_INDEX_HEADER):
            return None
        distance, count = struct.unpack_from("<iI", header, 4)
        section = index.address + 4 + distance
        load = next(load for load in self._loads if 0 <= section - load.address < load.size)
        table = UnwindTable(self._stream, load.address - load.offset)
        table.use_index(index.address, read_at(index.offset + 12, min(8 * count, index.size)))
        return table

    def _scanned(self) -> UnwindTable | None:
        section = ELFFile(self._stream).get_section_by_name(".eh_frame") if self._loads else None
        if section is None:
            return None
        table = UnwindTable(self._stream, section["sh_addr"] - section["sh_offset"])
        table.build_index(section["sh_offset"], section["sh_size"])
        return table


def jit_table(address: int, content: bytes) -> UnwindTable:
    """Looked up by runtime address."""
    table = UnwindTable(io.BytesIO(content), address)
    table.build_index(0, len(content))
    return table
