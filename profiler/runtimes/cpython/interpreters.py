"""Finds CPython in a program or a library, by the two symbols that even a stripped one exports."""

import re
from typing import NamedTuple

from profile_codelet.profiler.model.addresses import FileOffset
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.errors import DAMAGE
from profile_codelet.profiler.objfile.symbols import dynamic_symbol_table, full_symbol_table
from profile_codelet.profiler.runtimes.cpython import layouts

PROGRAM_NAME = re.compile(r"(python|pypy)[\d.]*[dmt]*(-c|-dbg)?$")
LIBRARY_NAME = re.compile(r"lib(python|pypy)[\d.]*[dmt]*(-c)?\.so")
EXTENSION_NAME = re.compile(r".*\.(cpython-3[\w-]+|abi3)\.so$")

_KNOWN = f"CPython 3.{layouts.OLDEST_MINOR} to 3.{layouts.NEWEST_MINOR}"
_PAGE_MASK = 0xFFFF  # Of the largest pages that a segment may be aligned to.


class Interpreter(NamedTuple):
    """Without a layout, `name` is all that is known."""

    name: str
    layout: layouts.Layout | None = None
    runtime_address: int = 0  # As linked.
    # The file offset and the link address of each executable segment.
    segments: tuple[tuple[int, int], ...] = ()

    @property
    def refusal(self) -> str:
        return f"the program runs {self.name}, and we know the frames of {_KNOWN} only"

    def runtime_in(self, start: int, offset: int) -> int | None:
        """In a process that has mapped the file's code from `offset` at `start`."""
        earlier = [it for it in self.segments if it[0] & ~_PAGE_MASK <= offset]
        if not earlier:
            return None
        segment_offset, link_address = max(earlier)
        return start - (link_address - segment_offset + offset) + self.runtime_address


def find_interpreter(path: str) -> Interpreter | None:
    try:
        return _interpreter_in(ElfFile(path, path))
    except DAMAGE:
        return None


def _interpreter_in(elf: ElfFile) -> Interpreter | None:
    runtime, version = _address_of(elf, b"_PyRuntime"), _address_of(elf, b"Py_Version")
    if runtime is None or version is None:
        if _address_of(elf, b"Py_Initialize"):
            return Interpreter("a CPython before 3.11")
        return Interpreter("PyPy") if _address_of(elf, b"pypy_main_startup") else None
    number = int.from_bytes(elf.read(version, 4), "little")
    layout = layouts.layout_of(number, bytes(elf.read(runtime, layouts.OFFSETS_BYTES)))
    segments = tuple(
        (it.offset, it.address)
        for it in elf.segments
        if elf.link_address(FileOffset(it.offset)) == it.address
        and any(it.address <= start < it.address + it.size for start, _ in elf.code_ranges)
    )
    return Interpreter(f"CPython {layouts.version_text(number)}", layout, runtime, segments)


def _address_of(elf: ElfFile, name: bytes) -> int | None:
    table = dynamic_symbol_table(elf) or full_symbol_table(elf)
    if table is None:
        return None
    return next((table.address(at) for at, stored in table.family(name) if stored == name), None)
