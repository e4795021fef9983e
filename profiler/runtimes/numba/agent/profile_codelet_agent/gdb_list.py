"""Reads the list of loaded objects that LLVM keeps for debuggers: GDB's JIT interface.

Each entry is a relocatable object whose section headers hold the load addresses. The list is
there whatever Numba does, so it serves inside the process and from outside.
"""

from __future__ import annotations

import mmap
import os
import struct
from typing import Callable

from . import elf

ReadMemory = Callable[[int, int], bytes]

_DESCRIPTOR = b"__jit_debug_descriptor"
_LLVM_LIBRARIES = ("libllvmlite", "libLLVM")
_FIRST_ENTRY_OFFSET = 16
_ENTRY = struct.Struct("<QQQQ")  # Next, previous, object, size.
_LARGEST_OBJECT_BYTES = 1 << 30


def find_descriptors(process: str) -> list[int]:
    """Where the lists begin in a process that has llvmlite. `process` is its folder in /proc."""
    with open(f"{process}/maps", errors="surrogateescape") as maps:
        mappings = [line.rstrip("\n").split(None, 5) for line in maps if "llvm" in line.lower()]
    if not any(_LLVM_LIBRARIES[0] in fields[-1] for fields in mappings):
        return []
    bases: dict[str, int] = {}
    for addresses, _, offset, _, _, path in mappings:
        if int(offset, 16) == 0 and os.path.basename(path).startswith(_LLVM_LIBRARIES):
            bases.setdefault(path, int(addresses.split("-")[0], 16))
    found = [(base, descriptor_in(f"{process}/root{path}")) for path, base in bases.items()]
    return [base + value for base, value in found if value is not None]


def descriptor_in(path: str) -> int | None:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
        return elf.find_symbol(image, _DESCRIPTOR)


class GdbList:
    """Hands out each object once, oldest first."""

    def __init__(self, descriptors: list[int], read: ReadMemory) -> None:
        self._descriptors = descriptors
        self._read = read
        self._seen: set[int] = set()

    def new_objects(self) -> list[bytes]:
        entries = [entry for start in self._descriptors for entry in self._new_entries(start)]
        objects = [self._copy(address, size) for _, address, size in entries]
        self._seen.update(entry for entry, _, _ in entries)
        return [content for content in objects if content]

    def _new_entries(self, descriptor: int) -> list[tuple[int, int, int]]:
        found: dict[int, tuple[int, int, int]] = {}
        (entry,) = struct.unpack("<Q", self._read(descriptor + _FIRST_ENTRY_OFFSET, 8))
        # LLVM adds at the front, so the first entry that is known ends the new ones.
        while entry and entry not in self._seen and entry not in found:
            following, _, address, size = _ENTRY.unpack(self._read(entry, _ENTRY.size))
            found[entry] = entry, address, size
            entry = following
        return list(found.values())[::-1]

    def _copy(self, address: int, size: int) -> bytes:
        """The object, with its unwind table as the loader relocated it."""
        if size > _LARGEST_OBJECT_BYTES:
            return b""
        content = bytearray(self._read(address, size))
        if not content.startswith(elf.MAGIC):
            return b""
        for section in elf.read_sections(content):
            if section.name == ".eh_frame" and section.address:
                end = section.offset + section.size
                content[section.offset : end] = self._read(section.address, section.size)
        return bytes(content)
