"""Finds the separate files that hold a binary's symbols and DWARF, and checks that they match."""

import os
import zlib
from collections.abc import Iterator

from profile_codelet.profiler.objfile.cursor import Cursor
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.errors import DAMAGE, BinaryError

DEBUG_PATH_VARIABLE = "PROFILE_CODELET_DEBUG_PATH"
_SYSTEM_DEBUG_FOLDER = "/usr/lib/debug"
_MAX_EMBEDDED_BYTES = 256 << 20


def debug_file_of(elf: ElfFile, path: str, warnings: list[str]) -> ElfFile:
    """The binary itself, unless it has no lines and a separate file is found.

    That is looked for by build id, then by `.gnu_debuglink`. `path` is where the binary was found.
    """
    if elf.has_content(".debug_line"):
        return elf
    link, checksum = _debug_link(elf)
    rejected = []
    for candidate in dict.fromkeys([*_by_build_id(elf.build_id), *_by_link(link, path)]):
        if not os.path.isfile(candidate) or os.path.realpath(candidate) == os.path.realpath(path):
            continue
        try:
            debug = ElfFile(candidate, candidate)
        except BinaryError as error:
            rejected.append(f"A debug file was ignored: {error}.")
            continue
        if elf.build_id and debug.build_id:
            matches = elf.build_id == debug.build_id
        else:
            matches = zlib.crc32(debug.data) == checksum
        if matches:
            return debug
        rejected.append(
            f"The debug file {candidate} does not match {os.path.basename(path)} and was ignored: "
            "it comes from another build."
        )
    warnings += rejected
    return elf


def debug_hint(module_name: str) -> str:
    return (
        f"{module_name} has code without debug information, so loops are named by address. "
        "Compile with -g to get source lines; it does not slow the program."
    )


def find_supplement(debug: ElfFile) -> ElfFile | None:
    """The file into which `dwz -m` moved what several binaries' DWARF has in common."""
    link = Cursor(debug.content(".gnu_debugaltlink"))
    if not link.data:
        return None
    name = link.string()
    build_id = link.data[link.position :].hex()
    beside = os.path.join(os.path.dirname(os.path.realpath(debug.name)), name)
    for candidate in (beside, *_by_build_id(build_id)):
        supplement = open_if_elf(candidate)
        if supplement and supplement.build_id == build_id:
            return supplement
    return None


def embedded_symbols(elf: ElfFile) -> ElfFile | None:
    """The compressed symbol table that Fedora and its relatives leave in stripped binaries."""
    packed = elf.content(".gnu_debugdata")
    if not packed:
        return None
    import lzma

    try:
        return ElfFile(lzma.LZMADecompressor().decompress(packed, _MAX_EMBEDDED_BYTES), elf.name)
    except (lzma.LZMAError, BinaryError):
        return None


def open_if_elf(path: str) -> ElfFile | None:
    try:
        return ElfFile(path, path)
    except DAMAGE:
        return None


def _debug_folders() -> list[str]:
    return [*filter(None, os.environ.get(DEBUG_PATH_VARIABLE, "").split(":")), _SYSTEM_DEBUG_FOLDER]


def _by_build_id(build_id: str | None) -> Iterator[str]:
    if build_id:
        for folder in _debug_folders():
            yield f"{folder}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"


def _by_link(link: str | None, path: str) -> Iterator[str]:
    if link:
        home = os.path.dirname(os.path.realpath(path))
        yield from (f"{home}/{link}", f"{home}/.debug/{link}")
        for folder in _debug_folders():
            yield from (f"{folder}{home}/{link}", f"{folder}/{link}")


def _debug_link(elf: ElfFile) -> tuple[str | None, int | None]:
    link = elf.content(".gnu_debuglink")
    if len(link) < 8:
        return None, None
    return os.path.basename(Cursor(link).string()), int.from_bytes(link[-4:], "little")
