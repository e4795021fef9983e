"""GDB's JIT interface: a list in the process of ELF files that describe its generated code."""

import mmap
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from profile_codelet.profiler.model.recording import ModuleImage
from profile_codelet.profiler.objfile.code_symbols import CodeSymbols
from profile_codelet.profiler.objfile.dwarf.debug_info import DebugInfo
from profile_codelet.profiler.objfile.eh_frame import EhFrame, UnwindTable
from profile_codelet.profiler.objfile.elf import (
    ET_REL,
    PF_X,
    SHF_EXECINSTR,
    SHT_NOBITS,
    SHT_RELA,
    ElfFile,
)
from profile_codelet.profiler.objfile.elf_writer import CodeLine
from profile_codelet.profiler.objfile.errors import DAMAGE
from profile_codelet.profiler.objfile.relocation import link_in_place
from profile_codelet.profiler.objfile.symbols import full_symbol_table
from profile_codelet.profiler.runtimes.jit.entries import Entries, Entry, name_of
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.gdb_list import (
    ReadMemory,
    descriptor_in,
)

MOST_OBJECTS, MOST_BYTES = 100_000, 256 << 20
_DESCRIPTOR = struct.Struct("<I4xQQ")  # Version, the entry last changed, the first entry.
_ENTRY = struct.Struct("<Q8xQQ")  # The next one, the object's address and its size.


def descriptor_distance(path: str, code_offset: int) -> int | None:
    """From the byte of a library at an offset to the head of its list, if it has one."""
    with suppress(OSError, *DAMAGE):
        if (address := descriptor_in(path)) is None:
            return None
        for it in ElfFile(path, path).segments:
            if it.flags & PF_X and it.offset - mmap.PAGESIZE < code_offset < it.offset + it.size:
                return address - (it.address + code_offset - it.offset)
    return None


class _Text(NamedTuple):
    start: int
    size: int
    offset: int


class LoadedObject:
    def __init__(self, content: bytes, texts: list[_Text]) -> None:
        self.content, self._texts = content, texts
        self.identity = b"".join(content[it.offset : it.offset + it.size] for it in texts)

    @cached_property
    def _can_be_linked(self) -> bool:
        with suppress(*DAMAGE):
            elf = ElfFile(self.content, "")
            if elf.type == ET_REL:
                link_in_place(elf)
            return True
        return False

    def offset_of(self, address: int) -> int | None:
        """None in a damaged one too, whose code is then taken from the copy."""
        texts = self._texts if self._can_be_linked else ()
        inside = (it for it in texts if 0 <= address - it.start < it.size)
        return next((it.offset + address - it.start for it in inside), None)


class GdbObjects:
    """Of one process."""

    def __init__(self, read: ReadMemory) -> None:
        self.entries, self._read = Entries(), read
        self._heads: dict[int, object] = {}
        self._seen: dict[tuple[int, int, int], int] = {}  # The hash of each object's content.
        self._room_bytes = MOST_BYTES

    def refresh(self, descriptors: Iterable[int], now_ns: int, is_thorough: bool) -> None:
        """Unless `is_thorough`, an object that lies where a known one lay is taken for that."""
        for descriptor in descriptors:
            # The process may end, or be in the middle of changing the list.
            with suppress(OSError, struct.error):
                version, _, first = head = _DESCRIPTOR.unpack(
                    self._read(descriptor, _DESCRIPTOR.size)
                )
                if version == 1 and (is_thorough or head != self._heads.get(descriptor)):
                    for key in reversed(list(self._walk(first))):
                        if key not in self._seen or (is_thorough and key[0] in head):
                            self._take(key, now_ns)
                    self._heads[descriptor] = head

    def _walk(self, entry: int) -> Iterator[tuple[int, int, int]]:
        visited: set[int] = set()
        while entry and entry not in visited and len(visited) < MOST_OBJECTS:
            visited.add(entry)
            following, address, size = _ENTRY.unpack(self._read(entry, _ENTRY.size))
            yield entry, address, size
            entry = following
        if entry:
            self.entries.damage = f"has no end within {MOST_OBJECTS:,} objects"

    def _take(self, key: tuple[int, int, int], now_ns: int) -> None:
        _, address, size = key
        earlier, self._seen[key] = self._seen.get(key), 0
        if size > self._room_bytes:
            self.entries.damage = f"passes the limit of {MOST_BYTES >> 20} MiB"
            return
        try:
            content = self._read(address, size)
            self._seen[key] = hash(content)
            if earlier != hash(content):
                self._room_bytes -= size
                for entry in read_object(content, now_ns):
                    self.entries.add(entry)
        except (OSError, *DAMAGE):
            self.entries.damage = "has a damaged object"


def read_object(content: bytes, now_ns: int) -> Iterator[Entry]:
    """Damage raises one of DAMAGE."""
    elf = ElfFile(content, "a JIT compiler's object")
    table = full_symbol_table(elf)
    symbols = CodeSymbols(elf, [table] if table else [], UnwindTable(EhFrame(0, b"")))
    code = [
        (section, start)
        for section, start in zip(elf.sections, elf.load_addresses, strict=True)
        if section.flags & SHF_EXECINSTR and start
    ]
    texts = [_Text(start, it.size, it.offset) for it, start in code if it.type != SHT_NOBITS]
    holder = LoadedObject(content, texts) if texts and elf.has_content(".debug_line") else None
    is_linked = elf.type != ET_REL or all(it.type != SHT_RELA for it in elf.sections)
    debug = DebugInfo(elf, ModuleImage(b"", ""), []) if is_linked and not holder else None
    for address in dict.fromkeys(symbols.addresses):
        symbol = max(symbols.at(address), key=lambda it: it.size)
        for section, loaded_at in code:
            if 0 <= address - section.address < section.size:
                start = address - section.address + loaded_at
                lines = list(_lines(debug, start, start + symbol.size)) if debug else []
                name = name_of(symbol.stored_name)
                yield Entry(start, start + symbol.size, name, now_ns, None, lines, holder)
                break


def _lines(debug: DebugInfo, start: int, end: int) -> Iterator[CodeLine]:
    """For an object that has only a place for the code."""
    if described := debug.describe(start):
        for address, (number, line) in described.lines.rows(start, end).items():
            if file := described.lines.file(number):
                yield CodeLine(address - start, os.path.join(file.build_folder, file.name), line)
