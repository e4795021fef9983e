"""Links a relocatable object in place, as a JIT compiler's or a `.o` file is.

Until then its branches, jump tables and debug information point at zero.
"""

import struct
from collections.abc import Callable

from profile_codelet.profiler.objfile.elf import SHF_ALLOC, SHT_RELA, ElfFile, Section
from profile_codelet.profiler.objfile.symbols import SymbolTable

RELA = struct.Struct("<QIIq")
"""Place, type, symbol index, addend."""

_Patch = Callable[[memoryview, int, int], None]
"""Takes the bytes from the place on, the target's address and the place's address."""


def _data(size: int, relative: bool = False) -> _Patch:
    def patch(field: memoryview, target: int, place: int) -> None:
        value = target - place if relative else target
        field[:size] = (value % (1 << 8 * size)).to_bytes(size, "little")

    return patch


def _insert_bits(field: memoryview, value: int, shift: int, width: int) -> None:
    mask = (1 << width) - 1 << shift
    word = int.from_bytes(field[:4], "little") & ~mask | value << shift & mask
    field[:4] = word.to_bytes(4, "little")


def _branch(shift: int, width: int) -> _Patch:
    return lambda field, target, place: _insert_bits(field, target - place >> 2, shift, width)


def _page(field: memoryview, target: int, place: int) -> None:
    pages = (target >> 12) - (place >> 12)
    _insert_bits(field, pages, 29, 2)
    _insert_bits(field, pages >> 2, 5, 19)


def _within_page(field: memoryview, target: int, place: int) -> None:
    _insert_bits(field, target, 10, 12)


# Only the types that bear on control flow and debug information.
_PATCHES: dict[str, dict[int, _Patch]] = {
    "x86_64": {
        1: _data(8),  # 64
        2: _data(4, relative=True),  # PC32
        4: _data(4, relative=True),  # PLT32
        9: _data(4, relative=True),  # GOTPCREL: the symbol stands in for its slot
        10: _data(4),  # 32
        11: _data(4),  # 32S
        24: _data(8, relative=True),  # PC64
        41: _data(4, relative=True),  # GOTPCRELX
    },
    "aarch64": {
        257: _data(8),  # ABS64
        258: _data(4),  # ABS32
        260: _data(8, relative=True),  # PREL64
        261: _data(4, relative=True),  # PREL32
        275: _page,  # ADR_PREL_PG_HI21
        277: _within_page,  # ADD_ABS_LO12_NC
        279: _branch(5, 14),  # TSTBR14
        280: _branch(5, 19),  # CONDBR19
        282: _branch(0, 26),  # JUMP26
        283: _branch(0, 26),  # CALL26
    },
}


def link_in_place(elf: ElfFile) -> dict[int, str]:
    """Returns the names of the undefined symbols, by the made-up addresses that they were given."""
    elf.make_writable()
    undefined: dict[int, str] = {}
    for section in elf.sections:
        if section.type == SHT_RELA:
            _apply(elf, section, undefined)
    return undefined


def _apply(elf: ElfFile, relocations: Section, undefined: dict[int, str]) -> None:
    patched = elf.sections[relocations.info]
    if patched.flags & SHF_ALLOC:
        content = elf.stored(patched)
    else:
        name = patched.name.replace(".zdebug", ".debug")
        if elf.section(patched.name) != patched:
            return
        content = memoryview(bytearray(elf.content(name)))
        elf.replace_content(name, content)
    symbols = SymbolTable(elf, elf.sections[relocations.link])
    patches = _PATCHES[elf.architecture]
    for offset, kind, symbol, addend in RELA.iter_unpack(elf.stored(relocations)):
        if kind in patches:
            target = symbols.address(symbol)
            if target is None:
                target = (len(elf.data) | 15) + 1 + 16 * symbol
                undefined[target] = symbols.name(symbol)
            patches[kind](content[offset:], target + addend, patched.address + offset)
