"""What the dynamic linker will put in a module's pointers: GOT slots and tables of addresses."""

from collections.abc import Mapping
from functools import cached_property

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
        for table, numbers in self._tables:
            if place in numbers:
                _, kind, symbol, addend = RELA.unpack_from(table, numbers[place] * RELA.size)
                return kind, symbol, addend
        return 0, 0, 0

    @cached_property
    def _tables(self) -> list[tuple[memoryview, dict[int, int]]]:
        """Each table of dynamic relocations, with the number of the entry for each place."""
        tables = []
        for section in self._elf.sections:
            if section.type == SHT_RELA and section.flags & SHF_ALLOC and self._elf.type != ET_REL:
                table = self._elf.stored(section)
                count = len(table) // RELA.size
                places = table[: count * RELA.size].cast("Q")[::3]
                tables.append((table, dict(zip(places, range(count), strict=True))))
        return tables
