"""Reads the targets of a function's jump tables."""

from collections.abc import Container, Iterator, Sequence

from profile_codelet.profiler.isa.branches import Branch, Code, Flow
from profile_codelet.profiler.isa.protocol import InstructionSet, JumpTable
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.linkage import Linkage

_MAX_ENTRIES = 1 << 16


class JumpTables:
    def __init__(self, elf: ElfFile, isa: InstructionSet, linkage: Linkage) -> None:
        self._elf, self._isa, self._linkage = elf, isa, linkage

    def targets(
        self, codes: Sequence[Code], branches: Sequence[Branch]
    ) -> dict[int, tuple[int, ...]]:
        """Where each jump through a table may lead within the function, by the jump's address."""
        if not any(b.target is None and b.flow is Flow.INDIRECT_JUMP for b in branches):
            return {}
        tables = {
            jump: table for code in codes for jump, table in self._isa.jump_tables(code).items()
        }
        if not tables:
            return {}
        starts = {start for code in codes for start in self._isa.starts(code)}
        addresses = {table.address for table in tables.values()}
        read = {
            table: tuple(sorted(set(self._read(table, starts, addresses))))
            for table in set(tables.values())
        }
        return {jump: read[table] for jump, table in tables.items() if read[table]}

    def _read(
        self, table: JumpTable, starts: Container[int], others: Container[int]
    ) -> Iterator[int]:
        """A table of unknown length ends at the next one, or at an entry that is no instruction."""
        for index in range(min(table.entries or _MAX_ENTRIES, _MAX_ENTRIES)):
            address = table.address + index * table.entry_bytes
            if index and address in others:
                return
            target = self._target(table, address)
            if target in starts:
                yield target
            # A case that cannot happen may point just past the function.
            elif table.entries is None and not any(
                target - size in starts for size in range(1, 16)
            ):
                return

    def _target(self, table: JumpTable, address: int) -> int:
        if table.entry_bytes == 8 and table.base == 0:
            return self._linkage.pointer_at(address)
        entry = self._elf.read(address, table.entry_bytes)
        return table.base + table.scale * int.from_bytes(entry, "little", signed=table.signed)
