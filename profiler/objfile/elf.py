"""The headers, sections and segments of a 64-bit little-endian ELF file.

Nothing is copied or parsed until it is asked for, so the cost does not follow the file's size.
A relocatable object has no addresses of its own: each byte's link address is its file offset.
"""

import mmap
import os
import stat
import struct
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

from profile_codelet.profiler.model.addresses import FileOffset, LinkAddress
from profile_codelet.profiler.model.code import Architecture
from profile_codelet.profiler.objfile.compression import unpack_section
from profile_codelet.profiler.objfile.cursor import string_at
from profile_codelet.profiler.objfile.errors import DAMAGE, BinaryError

ET_REL, ET_EXEC, ET_DYN = 1, 2, 3
SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA = range(1, 5)
SHT_NOTE, SHT_NOBITS, SHT_DYNSYM = 7, 8, 11
PT_LOAD, PT_DYNAMIC, PT_NOTE, PT_GNU_EH_FRAME = 1, 2, 4, 0x6474E550
SHF_ALLOC, SHF_EXECINSTR, SHF_COMPRESSED = 0x2, 0x4, 0x800
SHN_LORESERVE, SHN_XINDEX = 0xFF00, 0xFFFF
ELF_MAGIC = b"\x7fELF"
SYMBOL = struct.Struct("<IBxHQQ")  # Name, type and binding, section, value, size.
PF_X = 1
_NT_GNU_BUILD_ID = 3
_LONGEST_NOTES_BYTES = 1 << 16
_DT_NEEDED, _DT_FLAGS_1, _DF_1_PIE = 1, 0x6FFFFFFB, 0x08000000

ARCHITECTURES: dict[int, Architecture] = {62: "x86_64", 183: "aarch64"}
_HEADER = struct.Struct("<16xHH12xQQ6xHHHHH")
_SECTION = struct.Struct("<IIQQQQII8xQ")
_SEGMENT = struct.Struct("<IIQQ8xQ16x")
# A mapped file that is cut short while we read it kills the process: small files are copied.
_MAP_ABOVE_BYTES = 8 << 20
NOTHING = memoryview(b"")


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    entry_size: int


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    size: int


ReadAt = Callable[[int, int], memoryview]
"""Takes an offset and a size. Returns less at the end of the file."""


class ElfHeaders:
    """An ELF file that is read piece by piece. `name` is what messages call it.

    The recorder reads through a descriptor, because a file may be rewritten during a long run.
    """

    def __init__(self, read_at: ReadAt, name: str) -> None:
        self.name, self._read_at = name, read_at
        _check_identity(read_at(0, 8), name)
        try:
            self._read_headers()
        except BinaryError:
            raise
        except DAMAGE as error:
            raise BinaryError(f"{name} is a truncated or damaged ELF file; rebuild it") from error
        self._by_name = {section.name: section for section in reversed(self.sections)}

    def _read_whole(self, offset: int, size: int) -> memoryview:
        content = self._read_at(offset, size)
        if len(content) < size:
            raise IndexError("a table ends too early")
        return content

    def _read_headers(self) -> None:
        self.type, machine, segments_at, sections_at, _, segments, _, sections, names = (
            _HEADER.unpack(self._read_whole(0, _HEADER.size))
        )
        if machine not in ARCHITECTURES:
            raise BinaryError(f"{self.name} holds code for neither x86-64 nor aarch64")
        if self.type not in (ET_REL, ET_EXEC, ET_DYN):
            raise BinaryError(f"{self.name} is not an executable, a library or an object file")
        self.architecture = ARCHITECTURES[machine]
        table = self._read_whole(segments_at, segments * _SEGMENT.size)
        self.segments = [Segment(*fields) for fields in _SEGMENT.iter_unpack(table)]
        self.sections = self._read_sections(sections_at, sections, names) if sections_at else []
        # A JIT compiler writes into an object where it has loaded each section.
        self.load_addresses = [section.address for section in self.sections]
        if self.type != ET_REL and not self.segments:
            self.segments = [
                Segment(PT_LOAD, 0, it.offset, it.address, it.size)
                for it in self.sections
                if it.flags & SHF_ALLOC and it.type != SHT_NOBITS
            ]
        if self.type == ET_REL:
            self.sections = [
                section._replace(address=section.offset if section.flags & SHF_ALLOC else 0)
                for section in self.sections
            ]
            end = max((section.offset + section.size for section in self.sections), default=0)
            self.segments = [Segment(PT_LOAD, 0, 0, 0, end)]
        self._loaded = [segment for segment in self.segments if segment.type == PT_LOAD]

    def _read_sections(self, table_at: int, count: int, names_index: int) -> list[Section]:
        # Numbers too large for the file's header are kept in section 0.
        zeroth = Section("", *_SECTION.unpack(self._read_whole(table_at, _SECTION.size))[1:])
        table = self._read_whole(table_at, (count or zeroth.size) * _SECTION.size)
        rows = list(_SECTION.iter_unpack(table))
        names_row = rows[zeroth.link if names_index == SHN_XINDEX else names_index]
        names = self.stored(Section("", *names_row[1:]))
        return [Section(string_at(names, row[0]) if names else "", *row[1:]) for row in rows]

    def section(self, name: str) -> Section | None:
        return self._by_name.get(name)

    def stored(self, section: Section) -> memoryview:
        """A section's bytes as they lie in the file."""
        if section.type == SHT_NOBITS:
            return NOTHING
        return self._read_whole(section.offset, section.size)

    def read(self, address: int, size: int) -> memoryview:
        """The bytes at a link address; fewer than `size` where the segment ends first."""
        for segment in self._loaded:
            skipped = address - segment.address
            if 0 <= skipped < segment.size:
                return self._read_at(segment.offset + skipped, min(size, segment.size - skipped))
        return NOTHING

    def link_address(self, offset: FileOffset) -> LinkAddress | None:
        for segment in self._loaded:
            if 0 <= offset - segment.offset < segment.size:
                return LinkAddress(offset - segment.offset + segment.address)
        return None

    @cached_property
    def code_ranges(self) -> list[tuple[int, int]]:
        """Sorted. From the sections, or from the segments of a file that has none."""
        parts: list[Section | Segment] = [
            section
            for section in self.sections
            if section.flags & SHF_EXECINSTR and section.type != SHT_NOBITS
        ]
        if not self.sections:
            parts = [segment for segment in self._loaded if segment.flags & PF_X]
        sizes = [(part.address, len(self.read(part.address, part.size))) for part in parts]
        return sorted((start, start + size) for start, size in sizes if size)

    @cached_property
    def build_id(self) -> str | None:
        holders: list[Section | Segment] = [s for s in self.sections if s.type == SHT_NOTE]
        for holder in holders or [s for s in self.segments if s.type == PT_NOTE]:
            notes = self._read_at(holder.offset, min(holder.size, _LONGEST_NOTES_BYTES))
            position = 0
            while position + 12 <= len(notes):
                name_size, size, kind = struct.unpack_from("<III", notes, position)
                start = position + 12 + (name_size + 3 & ~3)
                if kind == _NT_GNU_BUILD_ID and bytes(notes[position + 12 : start]) == b"GNU\0":
                    return notes[start : start + size].hex()
                position = start + (size + 3 & ~3)
        return None


def read_build_id(read_at: ReadAt) -> str | None:
    """None for a file that has none, or is no ELF file."""
    try:
        return ElfHeaders(read_at, "").build_id
    except DAMAGE:
        return None


class ElfFile(ElfHeaders):
    """An ELF file in memory. `content` is its path or its bytes."""

    def __init__(self, content: str | bytes, name: str) -> None:
        self.data = memoryview(content) if isinstance(content, bytes) else _read(content, name)
        self._unpacked: dict[str, memoryview] = {}
        super().__init__(partial(_cut, self.data), name)

    def make_writable(self) -> None:
        """From then on all is read from a copy."""
        self.data = memoryview(bytearray(self.data))
        self._read_at = partial(_cut, self.data)

    def content(self, name: str) -> memoryview:
        """A section's bytes, unpacked. Empty if there is no such section."""
        if name not in self._unpacked:
            section = self.section(name) or self.section(name.replace(".debug", ".zdebug"))
            content = self.stored(section) if section else NOTHING
            if section and content and (section.flags & SHF_COMPRESSED or section.name != name):
                content = unpack_section(content, gnu_style=section.name != name)
            self._unpacked[name] = content
        return self._unpacked[name]

    def replace_content(self, name: str, content: memoryview) -> None:
        self._unpacked[name] = content

    def has_content(self, name: str) -> bool:
        section = self.section(name) or self.section(name.replace(".debug", ".zdebug"))
        return section is not None and section.type != SHT_NOBITS and section.size > 0

    @cached_property
    def dynamic_tags(self) -> dict[int, int]:
        for segment in self.segments:
            if segment.type == PT_DYNAMIC:
                table = self.data[segment.offset : segment.offset + segment.size]
                return dict(struct.iter_unpack("<QQ", table[: len(table) & ~15]))
        return {}

    @property
    def is_program(self) -> bool:
        return self.type == ET_EXEC or bool(self.dynamic_tags.get(_DT_FLAGS_1, 0) & _DF_1_PIE)

    @property
    def is_static_program(self) -> bool:
        return self.is_program and _DT_NEEDED not in self.dynamic_tags


def _cut(data: memoryview, offset: int, size: int) -> memoryview:
    return data[offset : offset + size]


def _read(path: str, name: str) -> memoryview:
    try:
        mode = os.stat(path).st_mode
        if not stat.S_ISREG(mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "a device or a pipe"
            raise BinaryError(f"{name} is {kind}; name an executable, a library or an object file")
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > _MAP_ABOVE_BYTES:
                return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
            return memoryview(file.read(_MAP_ABOVE_BYTES))
    except OSError as error:
        raise BinaryError(f"cannot read {name}: {error.strerror}") from error


def _check_identity(data: memoryview, name: str) -> None:
    if bytes(data[:4]) != ELF_MAGIC:
        raise BinaryError(f"{name} is not an ELF file: {_remedy(bytes(data[:8]))}")
    if len(data) > 5 and bytes(data[4:6]) != b"\x02\x01":
        raise BinaryError(f"{name} is 32-bit or big-endian; only x86-64 and aarch64 code is read")


def _remedy(start: bytes) -> str:
    if not start:
        return "it is empty"
    if start.startswith(b"#!"):
        return "it is a script. Name the compiled program that it runs, or run it under `record`"
    if start.startswith(b"!<arch>"):
        return "it is an archive. Unpack it with `ar x` and name one of its objects"
    if start.startswith(b"BC\xc0\xde"):
        return "it is LLVM bitcode. Link it, or compile without -flto"
    return "name a Linux executable, library or object file"
