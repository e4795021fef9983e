"""Symbol tables. Names are decoded only when asked for: a library may have a million."""

import struct
from collections.abc import Container, Iterator
from typing import NamedTuple

from profile_codelet.profiler.objfile.cursor import string_at
from profile_codelet.profiler.objfile.elf import (
    ET_REL,
    SHF_EXECINSTR,
    SHN_XINDEX,
    SHT_DYNSYM,
    SHT_SYMTAB,
    ElfFile,
    Section,
)

STT_NOTYPE, STT_FUNC, STT_GNU_IFUNC = 0, 2, 10
_SHN_LORESERVE = 0xFF00
_ENTRY = struct.Struct("<IBxHQQ")


class CodeSymbol(NamedTuple):
    """A symbol that lies in code."""

    address: int
    size: int
    type: int
    index_in_table: int
    table: "SymbolTable"

    @property
    def name(self) -> str:
        return self.table.name(self.index_in_table)


class SymbolTable:
    def __init__(self, elf: ElfFile, section: Section) -> None:
        self._elf = elf
        entries = elf.stored(section)
        self._entries = entries[: len(entries) - len(entries) % _ENTRY.size]
        self._names = elf.stored(elf.sections[section.link])

    def name(self, index: int) -> str:
        """Without the version, as in `memcpy@GLIBC_2.14`."""
        offset = _ENTRY.unpack_from(self._entries, index * _ENTRY.size)[0]
        return string_at(self._names, offset).partition("@")[0]

    def address(self, index: int) -> int | None:
        """None for a symbol that another file defines."""
        _, _, section, value, _ = _ENTRY.unpack_from(self._entries, index * _ENTRY.size)
        if section == SHN_XINDEX:
            section = self._extended_section(index)
        elif section == 0 or section >= _SHN_LORESERVE:
            return None
        return int(value) + (self._elf.sections[section].address if self._elf.type == ET_REL else 0)

    def _extended_section(self, index: int) -> int:
        return int(struct.unpack_from("<I", self._elf.content(".symtab_shndx"), 4 * index)[0])

    def code_symbols(self) -> Iterator[CodeSymbol]:
        bases = {
            number: section.address if self._elf.type == ET_REL else 0
            for number, section in enumerate(self._elf.sections)
            if section.flags & SHF_EXECINSTR
        }
        kinds = (STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE)
        for index, (_, info, section, value, size) in enumerate(_ENTRY.iter_unpack(self._entries)):
            if section == SHN_XINDEX:
                section = self._extended_section(index)
            if section in bases and info & 15 in kinds:
                yield CodeSymbol(bases[section] + value, size, info & 15, index, self)

    def find(self, names: Container[str]) -> Iterator[tuple[str, int]]:
        """The name and index of each symbol that has one of `names`."""
        strings = bytes(self._names)
        for index, offset in enumerate(self._name_offsets()):
            name = strings[offset : strings.find(b"\0", offset)].decode(errors="replace")
            if name in names:
                yield name, index

    def _name_offsets(self) -> memoryview:
        return self._entries.cast("I")[:: _ENTRY.size // 4]

    def indices_of_names_with(self, fragment: bytes) -> Iterator[int]:
        """The symbols whose names hold `fragment`, found without decoding every name."""
        names = bytes(self._names)
        starts: set[int] = set()
        found = names.find(fragment)
        while found >= 0:
            # A linker stores a name that ends another one inside it.
            starts.update(range(names.rfind(b"\0", 0, found) + 1, found))
            found = names.find(fragment, found + 1)
        if starts:
            offsets = self._name_offsets()
            yield from (index for index, offset in enumerate(offsets) if offset in starts)


def full_symbol_table(elf: ElfFile) -> SymbolTable | None:
    return _table_of_type(elf, SHT_SYMTAB)


def dynamic_symbol_table(elf: ElfFile) -> SymbolTable | None:
    return _table_of_type(elf, SHT_DYNSYM)


def _table_of_type(elf: ElfFile, section_type: int) -> SymbolTable | None:
    found = (section for section in elf.sections if section.type == section_type)
    return next((SymbolTable(elf, section) for section in found), None)
