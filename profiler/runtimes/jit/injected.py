"""Gives lines to the files that `perf inject --jit` writes, one for each function.

Their DWARF says nothing of which code it covers, and has the runtime's shift in its addresses.
So each is written anew, as for a function that was copied.
"""

from contextlib import suppress
from dataclasses import replace

from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.isa.instruction_sets import instruction_set
from profile_codelet.profiler.model.recording import Capture, ModuleImage
from profile_codelet.profiler.model.states import Site
from profile_codelet.profiler.objfile.code_symbols import CodeSymbols
from profile_codelet.profiler.objfile.dwarf.line_table import LineTable
from profile_codelet.profiler.objfile.eh_frame import UnwindTable
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.elf_writer import CODE_OFFSET, CodeLine, function_file
from profile_codelet.profiler.objfile.errors import DAMAGE
from profile_codelet.profiler.objfile.symbols import symbol_tables
from profile_codelet.profiler.runtimes.jit.jitdump import is_file_name
from profile_codelet.profiler.runtimes.jit.modules import LINE_SHIFT, placed_lines


def with_injected_lines(capture: Capture) -> Capture:
    """A file that has none, or is damaged, stays as it is."""
    images, shifts = dict(capture.images), {}
    for module, image in capture.images.items():
        with suppress(*DAMAGE):
            if image.is_generated and (rewritten := _rewritten(image)):
                images[module], shifts[module] = rewritten
    return replace(capture, images=images).with_moved_sites(
        lambda site: Site(site.module, site.offset + shifts.get(site.module, 0))
    )


def _rewritten(image: ModuleImage) -> tuple[ModuleImage, int] | None:
    """With the distance by which its code has moved in the file."""
    elf = ElfFile(image.content, image.path)
    text = elf.section(".text")
    if text is None or not elf.has_content(".debug_line"):
        return None
    table, code = LineTable(elf, 0, ""), Code(0, bytes(elf.content(".text")))
    rows = table.rows(text.address, text.address + text.size + LINE_SHIFT)
    lines = []
    for address, (number, line) in rows.items():
        file = table.file(number)
        place = (file.name, line) if file and is_file_name(file.name) else ("", 0)
        lines.append(CodeLine(address - text.address, *place))
    symbols = CodeSymbols(elf, symbol_tables(elf, elf), UnwindTable(elf)).at(text.address)
    if not (lines and symbols):
        return None
    lines = placed_lines(instruction_set(elf.architecture), lines, code)
    content = function_file(elf.architecture, symbols[0].generated_name, code.data, lines)
    return replace(image, content=content), CODE_OFFSET - text.offset
