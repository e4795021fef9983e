"""Makes a file again of what the dynamic linker has loaded, which mostly lacks its sections."""

import struct
from collections.abc import Iterator
from contextlib import suppress

from profile_codelet.profiler.objfile.elf import (
    PF_X,
    PT_LOAD,
    SHF_ALLOC,
    SHF_EXECINSTR,
    SHN_LORESERVE,
    SHT_DYNSYM,
    SHT_NOBITS,
    SHT_PROGBITS,
    SHT_STRTAB,
    SYMBOL,
    ElfFile,
    Section,
)
from profile_codelet.profiler.objfile.elf_writer import with_sections
from profile_codelet.profiler.objfile.errors import DAMAGE

_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_GNU_HASH = 4, 5, 6, 10, 0x6FFFFEF5
_TABLES = struct.Struct("<32xQQ8xH2xHH")  # Where the segments and sections are, and how many.
_SEGMENT_PLACE = struct.Struct("<I4xQ24xQ8x")  # Type, offset, size in memory.
_SECTION_PLACE = struct.Struct("<4xI16xQQ24x")  # Type, offset, size.


def file_from_memory(content: bytearray, base: int, name: str) -> bytes:
    """`content` has the loaded pages at their offsets in the file. Damage raises one of DAMAGE."""
    with suppress(*DAMAGE):
        if whole := _with_own_sections(content):
            return whole
    struct.pack_into("<Q", content, 0x28, 0)
    elf = ElfFile(bytes(content), name)
    code = [
        Section(".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, *place, 0, 0, 0)
        for it in elf.segments
        if it.type == PT_LOAD and it.flags & PF_X and (place := (it.address, it.offset, it.size))
    ]
    return with_sections(content, [*code, *_symbol_sections(elf, content, base, code)])


def _with_own_sections(content: bytearray) -> bytes | None:
    """Pages are loaded whole, so the last one may hold the rest of a small file.

    Its zeroed data overwrites the start of that rest. The last entry of the table is that of the
    names, and can be done without: they lie just before the table.
    """
    segments_at, table_at, segment_count, count, names = _TABLES.unpack_from(content)
    last_at = table_at + (count - 1) * _SECTION_PLACE.size
    if not table_at or last_at > len(content) or names != count - 1:
        return None
    headers = content[segments_at : segments_at + segment_count * _SEGMENT_PLACE.size]
    loaded = [it[1:] for it in _SEGMENT_PLACE.iter_unpack(headers) if it[0] == PT_LOAD]
    intact_from = max(offset + size for offset, size in loaded)
    places = _SECTION_PLACE.iter_unpack(content[table_at:last_at])
    names_at = max(offset + size for kind, offset, size in places if kind != SHT_NOBITS)
    whole = bytes(content[:last_at]) + _SECTION_PLACE.pack(
        SHT_STRTAB, names_at, table_at - names_at
    )
    needed = [it for it in ElfFile(whole, "").sections if it.name.startswith((".debug", ".symtab"))]
    return whole if needed and all(it.offset >= intact_from for it in needed) else None


def _symbol_sections(
    elf: ElfFile, content: bytearray, base: int, code: list[Section]
) -> Iterator[Section]:
    """The symbols are renumbered for the new sections."""
    lowest = min(it.address for it in elf.segments if it.type == PT_LOAD)

    def address_of(tag: int) -> int:
        """glibc has added the load address, and musl has not."""
        value = elf.dynamic_tags[tag]
        return value - base + lowest if value >= base else value

    if _DT_SYMTAB not in elf.dynamic_tags:
        return
    if _DT_GNU_HASH in elf.dynamic_tags:
        count = _count_by_gnu_hash(elf.read(address_of(_DT_GNU_HASH), len(content)))
    else:
        count = int.from_bytes(elf.read(address_of(_DT_HASH) + 4, 4), "little")
    symbols = bytearray()
    table = elf.read(address_of(_DT_SYMTAB), count * SYMBOL.size)
    for name, info, index, value, size in SYMBOL.iter_unpack(table):
        holders = (n for n, it in enumerate(code, 1) if 0 <= value - it.address < it.size)
        symbols += SYMBOL.pack(name, info, index and next(holders, SHN_LORESERVE), value, size)
    names = elf.read(address_of(_DT_STRTAB), elf.dynamic_tags[_DT_STRSZ])
    start = len(content)
    content.extend(bytes(names) + symbols)
    yield Section(".dynstr", SHT_STRTAB, 0, 0, start, len(names), 0, 0, 0)
    yield Section(
        ".dynsym", SHT_DYNSYM, 0, 0, start + len(names), len(symbols), len(code) + 1, 0, 0
    )


def _count_by_gnu_hash(table: memoryview) -> int:
    """The last chain ends at the last symbol."""
    bucket_count, first, filter_words = struct.unpack_from("<III", table)
    buckets_at = 16 + 8 * filter_words
    last = max(table[buckets_at : buckets_at + 4 * bucket_count].cast("I"), default=0)
    if last < first:
        return int(first)
    while not table[buckets_at + 4 * (bucket_count + last - first)] & 1:
        last += 1
    return last + 1
