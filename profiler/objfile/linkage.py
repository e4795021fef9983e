"""What the dynamic linker will put in a module's pointers: GOT slots and tables of addresses."""

from bisect import bisect_right
from collections.abc import Mapping
from functools import cached_property

from profile_codelet.profiler.objfile import _symbols
from profile_codelet.profiler.objfile.elf import ET_REL, SHF_ALLOC, SHT_RELA, ElfFile
from profile_codelet.profiler.objfile.relocation import RELA
from profile_codelet.profiler.objfile.symbols import dynamic_symbol_table

_RELATIVE = {"x86_64": 8, "aarch64": 1027}
_IRELATIVE = {"x86_64": 37, "aarch64": 1032}


class Linkage:
    """`undefined` names the addresses that stand for a relocatable object's imports."""

    def __init__(self, elf: ElfFile, undefined: Mapping[int, str]) -> None:
        self._elf = elf
        self.undefined = undefined
        self._symbols = dynamic_symbol_table(elf)

    def symbol_in_slot(self, slot: int) -> str | None:
        _, symbol, _ = self._relocation(slot)
        return self._symbols.name(symbol) if symbol and self._symbols else self.undefined.get(slot)

    def resolver_of_slot(self, slot: int) -> int | None:
        kind, _, addend = self._relocation(slot)
        return addend if kind == _IRELATIVE[self._elf.architecture] else None

    def pointer_at(self, address: int) -> int:
        """The link address that a pointer holds. lld leaves it to the relocation alone."""
        if stored := int.from_bytes(self._elf.read(address, 8), "little"):
            return stored
        kind, _, addend = self._relocation(address)
        return addend if kind == _RELATIVE[self._elf.architecture] else 0

    def _relocation(self, place: int) -> tuple[int, int, int]:
        places = self._relocations.cast("Q")[:: RELA.size // 8]
        number = bisect_right(places, place) - 1
        if number < 0 or places[number] != place:
            return 0, 0, 0
        return RELA.unpack_from(self._relocations, number * RELA.size)[1:]

    @cached_property
    def _relocations(self) -> memoryview:
        """The dynamic ones, sorted by place. They stay packed: a library may have a million."""
        tables = (
            self._elf.stored(section)[: section.size - section.size % RELA.size]
            for section in self._elf.sections
            if section.type == SHT_RELA and section.flags & SHF_ALLOC and self._elf.type != ET_REL
        )
        return memoryview(_symbols.sorted_relocations(b"".join(tables)))
