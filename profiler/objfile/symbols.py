"""Symbol tables. Names are decoded only when asked for: a library may have a million."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from profile_codelet.profiler.objfile import _symbols
from profile_codelet.profiler.objfile.debug_files import embedded_symbols
from profile_codelet.profiler.objfile.elf import (
    ET_REL,
    SHF_EXECINSTR,
    SHN_LORESERVE,
    SHN_XINDEX,
    SHT_DYNSYM,
    SHT_SYMTAB,
    SYMBOL,
    ElfFile,
    Section,
)

_STB_WEAK = 2
_NOT_CODE = (1 << 64) - 1
_NAME_WINDOWS_BYTES = (256, 4096, 1 << 16)


class SymbolTable:
    def __init__(self, elf: ElfFile, section: Section) -> None:
        self._elf, self.is_full = elf, section.type == SHT_SYMTAB
        self._entries = elf.stored(section)
        self._names = elf.stored(elf.sections[section.link])

    def name(self, index: int) -> str:
        """Without the version, as in `memcpy@GLIBC_2.14`."""
        return self.stored_name(index).partition(b"@")[0].decode(errors="replace")

    def stored_name(self, index: int) -> bytes:
        offset = SYMBOL.unpack_from(self._entries, index * SYMBOL.size)[0]
        if offset >= len(self._names):
            raise IndexError("a symbol's name lies outside its table")
        for window in _NAME_WINDOWS_BYTES:
            name, ended, _ = bytes(self._names[offset : offset + window]).partition(b"\0")
            if ended:
                break
        return name

    def is_weak(self, index: int) -> bool:
        return bool(SYMBOL.unpack_from(self._entries, index * SYMBOL.size)[1] >> 4 == _STB_WEAK)

    def address(self, index: int) -> int | None:
        """None for a symbol that another file defines."""
        _, _, section, value, _ = SYMBOL.unpack_from(self._entries, index * SYMBOL.size)
        if section == SHN_XINDEX:
            (section,) = struct.unpack_from("<I", self._elf.content(".symtab_shndx"), 4 * index)
        elif section == 0 or section >= SHN_LORESERVE:
            return None
        return int(value) + (self._elf.sections[section].address if self._elf.type == ET_REL else 0)

    def code_records(self, table_number: int) -> bytes:
        """The symbols that lie in code, packed for `CodeSymbols`."""
        relative = self._elf.type == ET_REL
        bases = [
            section.address * relative if section.flags & SHF_EXECINSTR else _NOT_CODE
            for section in self._elf.sections
        ]
        packed, extended = struct.pack(f"{len(bases)}Q", *bases), self._elf.content(".symtab_shndx")
        return _symbols.code_symbols(self._entries, self._names, extended, packed, table_number)

    def functions_starting_with(self, prefixes: Iterable[str]) -> list[int]:
        """The indices of those that this file defines."""
        return _symbols.with_prefix(self._entries, self._names, "\0".join(prefixes).encode())

    def cold_parts(self) -> Sequence[int]:
        """The indices of the symbols that are called `f.cold` or `f.cold.2`."""
        return self._families[2]

    def family(self, name: bytes) -> Iterator[tuple[int, bytes]]:
        """The index and stored name of each `f` and `f.cold`, given either, among a few others."""
        heads, links, _ = self._families
        index = heads[_symbols.family_hash(name) % len(heads)] if heads else 0
        while index:
            yield index, self.stored_name(index)
            index = links[index]

    @cached_property
    def _families(self) -> list[memoryview]:
        arrays = _symbols.index_families(self._entries, self._names)
        return [memoryview(array).cast("I") for array in arrays]


def symbol_tables(elf: ElfFile, debug_elf: ElfFile) -> list[SymbolTable]:
    """The full table if either file has it, or else what `strip` has left."""
    if full := full_symbol_table(elf) or full_symbol_table(debug_elf):
        return [full]
    embedded = embedded_symbols(elf)
    found = (dynamic_symbol_table(elf), embedded and full_symbol_table(embedded))
    return [table for table in found if table]


def full_symbol_table(elf: ElfFile) -> SymbolTable | None:
    return _table_of_type(elf, SHT_SYMTAB)


def dynamic_symbol_table(elf: ElfFile) -> SymbolTable | None:
    return _table_of_type(elf, SHT_DYNSYM)


def _table_of_type(elf: ElfFile, section_type: int) -> SymbolTable | None:
    found = (section for section in elf.sections if section.type == section_type)
    return next((SymbolTable(elf, section) for section in found), None)
