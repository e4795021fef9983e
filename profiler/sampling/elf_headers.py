"""The little of ELF that recording needs: segments and the build id, without a parser's import."""

import struct
from collections.abc import Callable
from typing import NamedTuple

ReadAt = Callable[[int, int], bytes]
"""Takes an offset and a size. Returns less at the end of the file."""

PT_LOAD, PT_NOTE, PT_GNU_EH_FRAME = 1, 4, 0x6474E550

_MAGIC_64_BIT_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_SEGMENT = struct.Struct("<I4xQQ8xQ8xQ")
_NOTE = struct.Struct("<III")
_NT_GNU_BUILD_ID = 3
_LONGEST_NOTES_BYTES = 1 << 16


class Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int
    alignment: int


def read_segments(read_at: ReadAt) -> list[Segment]:
    """Empty for anything but a 64-bit little-endian ELF file."""
    header = read_at(0, 64)
    if len(header) < 64 or not header.startswith(_MAGIC_64_BIT_LITTLE_ENDIAN):
        return []
    start, count = struct.unpack_from("<Q16xH", header, 32)
    table = read_at(start, count * _SEGMENT.size)
    whole = len(table) - len(table) % _SEGMENT.size
    return [Segment._make(values) for values in _SEGMENT.iter_unpack(table[:whole])]


def read_build_id(read_at: ReadAt) -> str | None:
    for segment in read_segments(read_at):
        if segment.kind != PT_NOTE:
            continue
        notes = read_at(segment.offset, min(segment.size, _LONGEST_NOTES_BYTES))
        padding = 7 if segment.alignment == 8 else 3
        start = 0
        while start + _NOTE.size <= len(notes):
            name_size, size, kind = _NOTE.unpack_from(notes, start)
            name = start + _NOTE.size
            value = (name + name_size + padding) & ~padding
            if kind == _NT_GNU_BUILD_ID and notes[name : name + name_size] == b"GNU\0":
                return notes[value : value + size].hex()
            start = (value + size + padding) & ~padding
    return None
