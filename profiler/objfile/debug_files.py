"""Finds the separate files that hold a binary's symbols and DWARF, and checks that they match."""

import os
import zlib
from collections.abc import Iterator

from profile_codelet.profiler.model.recording import ModuleImage
from profile_codelet.profiler.objfile.cursor import Cursor
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.errors import DAMAGE, BinaryError
from profile_codelet.profiler.system.roots import views

DEBUG_PATH_VARIABLE = "PROFILE_CODELET_DEBUG_PATH"
_SYSTEM_DEBUG_FOLDER = "/usr/lib/debug"
_MAX_EMBEDDED_BYTES = 256 << 20


def debug_file_of(elf: ElfFile, image: ModuleImage, warnings: list[str]) -> ElfFile:
    """The binary itself, unless it has no lines and a separate file is found.

    That is looked for by build id, by `.gnu_debuglink`, and by name where the user has said.
    """
    if elf.has_content(".debug_line") or image.is_generated:
        return elf
    link, checksum = _debug_link(elf)
    name, rejected, with_symbols = os.path.basename(image.path), [], None
    for path, candidate in _candidates(elf.build_id, link, image):
        try:
            debug = ElfFile(candidate, path)
        except BinaryError as error:
            rejected.append(f"A debug file was ignored: {error}.")
            continue
        if elf.build_id and debug.build_id:
            what, matches = "build id", elf.build_id == debug.build_id
        else:
            what, matches = "checksum", zlib.crc32(debug.data) == checksum
        if matches and debug.has_content(".debug_line"):
            return debug
        if matches and debug.section(".symtab"):
            with_symbols = with_symbols or debug
        elif not matches and (path not in image.search.debug or name in path):
            rejected.append(
                f"The debug file {path} does not match {name} and was ignored: it has "
                f"another {what}."
            )
    warnings += dict.fromkeys(rejected)
    return with_symbols or elf


def debug_hint(module_name: str, elf: ElfFile, debug_elf: ElfFile) -> str:
    """For a module with code that has no lines."""
    link, _ = _debug_link(elf)
    if debug_elf.has_content(".debug_line"):
        cause = "has debug information for only some of its code"
        remedy = "Compile all its files with -g to get source lines"
    elif link and debug_elf is elf:
        cause = f"has its debug information in {link}, which was not found"
        remedy = "Name that file or its folder with --debug-path"
    elif debug_elf.section(".symtab"):
        cause = "has code without debug information"
        remedy = "Compile with -g to get source lines; it does not slow the program"
    else:
        cause = "is stripped"
        remedy = "Keep the build with -g unstripped, or name its debug file with --debug-path"
    return f"{module_name} {cause}, so loops are named by address. {remedy}."


def find_supplement(debug: ElfFile, image: ModuleImage) -> ElfFile | None:
    """The file into which `dwz -m` moved what several binaries' DWARF has in common."""
    link = Cursor(debug.content(".gnu_debugaltlink"))
    if not link.data:
        return None
    name = link.string()
    build_id = link.data[link.position :].hex()
    beside = os.path.join(os.path.dirname(os.path.realpath(debug.name)), name)
    for candidate in (beside, *_by_build_id(build_id, image), *_by_name(name, image)):
        for supplement in elf_files_at(candidate, image):
            if supplement.build_id == build_id:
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


def elf_files_at(path: str, image: ModuleImage) -> Iterator[ElfFile]:
    """As the program sees the path, and as we do."""
    for candidate in views(image.root, path):
        try:
            found = ElfFile(candidate, path)
        except DAMAGE:
            continue
        yield found


def _candidates(
    build_id: str | None, link: str | None, image: ModuleImage
) -> Iterator[tuple[str, str]]:
    """Files other than the binary: each one's path for messages, and for opening it."""
    by_name = _by_name(image.path, image) if build_id or link else ()
    for path in dict.fromkeys([*_by_build_id(build_id, image), *_by_link(link, image), *by_name]):
        if os.path.realpath(path) != os.path.realpath(image.path):
            yield from ((path, it) for it in views(image.root, path) if os.path.isfile(it))


def _given_folders(image: ModuleImage) -> list[str]:
    return [*image.search.debug, *filter(None, os.environ.get(DEBUG_PATH_VARIABLE, "").split(":"))]


def _by_build_id(build_id: str | None, image: ModuleImage) -> Iterator[str]:
    if build_id:
        for folder in (*_given_folders(image), _SYSTEM_DEBUG_FOLDER):
            yield f"{folder}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"


def _by_link(link: str | None, image: ModuleImage) -> Iterator[str]:
    if link:
        home = os.path.dirname(image.path if image.root else os.path.realpath(image.path))
        yield from (f"{home}/{link}", f"{home}/.debug/{link}")
        for folder in (*_given_folders(image), _SYSTEM_DEBUG_FOLDER):
            yield from (f"{folder}{home}/{link}", f"{folder}/{link}")


def _by_name(path: str, image: ModuleImage) -> Iterator[str]:
    """The user may name the file itself, or keep the unstripped build."""
    name = os.path.basename(path).removeprefix("memfd:")
    for given in _given_folders(image):
        yield from (given, f"{given}/{name}.debug", f"{given}/{name}")


def _debug_link(elf: ElfFile) -> tuple[str | None, int | None]:
    link = elf.content(".gnu_debuglink")
    if len(link) < 8:
        return None, None
    return os.path.basename(Cursor(link).string()), int.from_bytes(link[-4:], "little")
