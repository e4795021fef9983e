"""Makes ELF files of code that has none, so that it is read like any other."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from profile_codelet.profiler.model.code import Architecture
from profile_codelet.profiler.objfile.elf import (
    ARCHITECTURES,
    ET_DYN,
    SHF_ALLOC,
    SHF_EXECINSTR,
    SHT_PROGBITS,
    SHT_STRTAB,
    SHT_SYMTAB,
    SYMBOL,
    Section,
)

CODE_OFFSET = 0x40
"""Where the code lies in a file of `function_file`."""
CODE_ADDRESS = 0x10000
"""The same for all, so that a function's rows do not depend on where it ran."""

_SECTION = struct.Struct("<IIQQQQIIQQ")
_GLOBAL_FUNCTION = 0x12
# DWARF 4, without special opcodes: the steps of a row, and the operand counts of the others.
_LINE_PARAMETERS = bytes([1, 1, 1, 0, 1, 5, 0, 1, 1, 1])
_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE = (bytes([code]) for code in range(1, 5))
_SET_ADDRESS, _END_SEQUENCE = b"\0\x09\x02", b"\0\x01\x01"


class CodeLine(NamedTuple):
    """The source of a function's code from an offset on."""

    offset: int
    file: str
    line: int


def function_file(
    architecture: Architecture, symbol: str, code: bytes, lines: Sequence[CodeLine]
) -> bytes:
    machine = next(number for number, name in ARCHITECTURES.items() if name == architecture)
    content = bytearray(struct.pack("<7s9xHHI40x", b"\x7fELF\x02\x01\x01", ET_DYN, machine, 1))
    sections: list[Section] = []

    def add(name: str, kind: int, data: bytes, flags: int = 0, link: int = 0) -> None:
        address = CODE_ADDRESS if flags else 0
        sections.append(Section(name, kind, flags, address, len(content), len(data), link, 0, 0))
        content.extend(data)

    entry = SYMBOL.pack(1, _GLOBAL_FUNCTION, 1, CODE_ADDRESS, len(code))
    add(".text", SHT_PROGBITS, code, SHF_ALLOC | SHF_EXECINSTR)
    add(".strtab", SHT_STRTAB, b"\0" + _string(symbol))
    add(".symtab", SHT_SYMTAB, bytes(SYMBOL.size) + entry, link=2)
    if lines:
        add(".debug_line", SHT_PROGBITS, _line_table(lines, len(code)))
    return with_sections(content, sections)


def with_sections(content: bytearray, sections: Iterable[Section]) -> bytes:
    """Replaces a file's table of sections. They are numbered from 1."""
    listed = [*sections]
    names = [_string(it.name) for it in listed] + [_string(".shstrtab")]
    text = b"\0" + b"".join(names)
    listed.append(Section("", SHT_STRTAB, 0, 0, len(content), len(text), 0, 0, 0))
    table, name_offset = bytes(_SECTION.size), 1
    for name, section in zip(names, listed, strict=True):
        table += _SECTION.pack(name_offset, *section[1:-1], 1, section.entry_size)
        name_offset += len(name)
    struct.pack_into("<Q", content, 0x28, len(content) + len(text))
    struct.pack_into("<HHH", content, 0x3A, _SECTION.size, len(listed) + 1, len(listed))
    return bytes(content) + text + table


def _line_table(lines: Sequence[CodeLine], code_bytes: int) -> bytes:
    files = {name: n for n, name in enumerate(dict.fromkeys(it.file for it in lines), 1)}
    entries = b"".join(_string(name or "?") + bytes(3) for name in files)
    header = _LINE_PARAMETERS + b"\0" + entries + b"\0"
    program = [_SET_ADDRESS, CODE_ADDRESS.to_bytes(8, "little")]
    offset, line = 0, 1
    for row in sorted(lines, key=lambda it: it.offset):
        program += _SET_FILE, _number(files[row.file]), _ADVANCE_LINE, _number(row.line - line)
        program += _ADVANCE_PC, _number(row.offset - offset), _COPY
        offset, line = row.offset, row.line
    program += _ADVANCE_PC, _number(code_bytes - offset), _END_SEQUENCE
    body = struct.pack("<HI", 4, len(header)) + header + b"".join(program)
    return struct.pack("<I", len(body)) + body


def _string(text: str) -> bytes:
    return text.replace("\0", "").encode(errors="surrogateescape") + b"\0"


def _number(value: int) -> bytes:
    """Signed LEB128, which for a number that is not negative also reads as unsigned."""

    def groups(rest: int) -> Iterator[int]:
        while not -0x40 <= rest < 0x40:
            yield rest & 0x7F | 0x80
            rest >>= 7
        yield rest & 0x7F

    return bytes(groups(value))
