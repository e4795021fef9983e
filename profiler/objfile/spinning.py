"""Is a thread that was found in this code spinning in an OpenMP or MPI runtime?

The recorder asks by file offset while the program runs, and a merge of saved profiles asks by
symbol. Both get their answer here, so that they agree.
"""

import os
import re
import sys
from collections.abc import Iterator, Sequence

from profile_codelet.profiler.model.recording import Module, ModuleImage
from profile_codelet.profiler.objfile import categories
from profile_codelet.profiler.objfile.code_symbols import CodeSymbols, Extent
from profile_codelet.profiler.objfile.debug_files import debug_file_of
from profile_codelet.profiler.objfile.eh_frame import UnwindTable
from profile_codelet.profiler.objfile.elf import PT_LOAD, ElfFile
from profile_codelet.profiler.objfile.errors import DAMAGE
from profile_codelet.profiler.objfile.symbols import full_symbol_table, symbol_tables

_LIBRARIES = "|".join(pattern for _, pattern in categories.PARALLEL_RUNTIME_LIBRARIES)
_SYMBOLS = "|".join(pattern for _, pattern in categories.PARALLEL_RUNTIME_SYMBOLS)
_SYMBOL_PREFIXES = [alternative.partition("[")[0] for alternative in _SYMBOLS.split("|")]


def spins(module: Module, symbol: str) -> bool:
    """Whether the code is a runtime's, by its library's name or by a symbol reserved to one."""
    # A PLT stub has its target's name, but belongs to the caller.
    is_reserved = bool(re.match(_SYMBOLS, symbol)) and not symbol.endswith("@plt")
    return _is_file(module, _LIBRARIES) or (module.kind == "file" and is_reserved)


def helps_to_wait(module: Module) -> bool:
    """Whether it is the C library, libpthread or the vDSO, whose code waits if its caller does."""
    libraries = f"{categories.C_LIBRARY}|{categories.PTHREAD_LIBRARY}"
    return module.kind == "vdso" or _is_file(module, libraries)


def spinning_offsets(module: Module, image: ModuleImage | None) -> Sequence[range]:
    """The sorted file offsets of the code that `spins`. A file that can't be read has none."""
    if _is_file(module, _LIBRARIES):
        return [range(sys.maxsize)]
    if image is None or module.kind != "file":
        return []
    try:
        elf = ElfFile(image.content, image.path)
        functions = sorted(set(_linked_in_functions(module, elf, image)))
    except DAMAGE:
        return []
    spans = [
        range(start - segment.address + segment.offset, end - segment.address + segment.offset)
        for segment in elf.segments
        if segment.type == PT_LOAD
        for start, end, _ in functions
        if segment.address <= start < end <= segment.address + segment.size
    ]
    return sorted(spans, key=lambda span: span.start)


def _linked_in_functions(module: Module, elf: ElfFile, image: ModuleImage) -> Iterator[Extent]:
    tables = symbol_tables(elf, elf if full_symbol_table(elf) else debug_file_of(elf, image, []))
    addresses = {
        table.address(index)
        for table in tables
        for index in table.functions_starting_with(_SYMBOL_PREFIXES)
        if spins(module, table.name(index))
    }
    if addresses:
        # The function may be shown under another of its aliases.
        symbols = CodeSymbols(elf, tables, UnwindTable(elf))
        for extent in map(symbols.piece_at, filter(None, addresses)):
            if extent and extent.symbol and spins(module, extent.symbol):
                yield extent


def _is_file(module: Module, name_pattern: str) -> bool:
    return module.kind == "file" and bool(re.match(name_pattern, os.path.basename(module.path)))
