"""The little of 64-bit little-endian ELF that the agent needs; it can count on no library."""

from __future__ import annotations

import mmap
import struct
from typing import Iterator, NamedTuple, Union

Image = Union[bytes, bytearray, mmap.mmap]

MAGIC = b"\x7fELF\x02\x01"
_SECTION = struct.Struct("<IIQQQQI")
_SYMBOL = struct.Struct("<IBxHQQ")
_SYMBOL_TABLES = (2, 11)  # SHT_SYMTAB, SHT_DYNSYM
_STT_FUNC = 2
_SHF_EXECINSTR = 4
_SH_ADDR_OFFSET = 16


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    header_offset: int

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _SHF_EXECINSTR)


def read_sections(image: Image) -> list[Section]:
    (table,) = struct.unpack_from("<Q", image, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", image, 0x3A)
    offsets = [table + index * entry_size for index in range(count)]
    headers = [_SECTION.unpack_from(image, offset) for offset in offsets]
    return [
        Section._make([_string(image, headers[names_index][4] + header[0]), *header[1:], offset])
        for header, offset in zip(headers, offsets)
    ]


def function_symbols(
    image: Image, sections: list[Section]
) -> Iterator[tuple[str, Section, int, int]]:
    """Name, section, value and size of each function that a relocatable object defines."""
    for table in sections:
        if table.type in _SYMBOL_TABLES:
            entries = image[table.offset : table.offset + table.size]
            for name, info, index, value, size in _SYMBOL.iter_unpack(entries):
                if info & 0xF == _STT_FUNC and 0 < index < len(sections):
                    text = _string(image, sections[table.link].offset + name)
                    yield text, sections[index], value, size


def find_symbol(image: Image, name: bytes) -> int | None:
    """A defined symbol's value. Searches the bytes, since LLVM has 100,000 symbols."""
    sections = read_sections(image)
    for table in sections:
        if table.type not in _SYMBOL_TABLES:
            continue
        strings = sections[table.link]
        for position in _occurrences(image, strings, name + b"\0"):
            for entry in _occurrences(image, table, struct.pack("<I", position)):
                if entry % _SYMBOL.size == 0:
                    _, _, index, value, _ = _SYMBOL.unpack_from(image, table.offset + entry)
                    if index:
                        return int(value)
    return None


def without_addresses(image: bytes) -> bytes:
    """A loaded object as it was before loading, and so the same in every run."""
    cleared = bytearray(image)
    for section in read_sections(image):
        struct.pack_into("<Q", cleared, section.header_offset + _SH_ADDR_OFFSET, 0)
    return bytes(cleared)


def _occurrences(image: Image, section: Section, pattern: bytes) -> Iterator[int]:
    end = section.offset + section.size
    found = image.find(pattern, section.offset, end)
    while found >= 0:
        yield found - section.offset
        found = image.find(pattern, found + 1, end)


def _string(image: Image, start: int) -> str:
    return image[start : image.find(b"\0", start)].decode(errors="replace")
