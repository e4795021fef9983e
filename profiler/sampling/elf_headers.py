"""The little of ELF that recording needs: segments, a section and the build id."""

import struct
from collections.abc import Callable
from typing import NamedTuple

ReadAt = Callable[[int, int], bytes]
"""Takes an offset and a size. Returns less at the end of the file."""

PT_LOAD, PT_NOTE, PT_GNU_EH_FRAME = 1, 4, 0x6474E550

_MAGIC_64_BIT_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_SEGMENT = struct.Struct("<I4xQQ8xQ8xQ")
_SECTION = struct.Struct("<I12xQQQ24x")
_NOTE = struct.Struct("<III")
_NT_GNU_BUILD_ID = 3
_LONGEST_NOTES_BYTES = 1 << 16


class Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int
    alignment: int


class Section(NamedTuple):
    name_offset: int
    address: int
    offset: int
    size: int


def read_segments(read_at: ReadAt) -> list[Segment]:
    """Empty for anything but a 64-bit little-endian ELF file."""
    header = read_at(0, 64)
    if len(header) < 64 or not header.startswith(_MAGIC_64_BIT_LITTLE_ENDIAN):
        return []
    start, count = struct.unpack_from("<Q16xH", header, 32)
    table = read_at(start, count * _SEGMENT.size)
    whole = len(table) - len(table) % _SEGMENT.size
    return [Segment._make(values) for values in _SEGMENT.iter_unpack(table[:whole])]


def find_section(read_at: ReadAt, name: bytes) -> Section | None:
    header = read_at(0, 64)
    if len(header) < 64 or not header.startswith(_MAGIC_64_BIT_LITTLE_ENDIAN):
        return None
    start, count, names_index = struct.unpack_from("<Q12xHH", header, 40)
    table = read_at(start, count * _SECTION.size)
    if len(table) < count * _SECTION.size or names_index >= count:
        return None
    sections = [Section._make(values) for values in _SECTION.iter_unpack(table)]
    names = read_at(sections[names_index].offset, sections[names_index].size)
    return next(
        (each for each in sections if names.startswith(name + b"\0", each.name_offset)), None
    )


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
