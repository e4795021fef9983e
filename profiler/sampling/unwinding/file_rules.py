"""The unwind rules of one file: from `.eh_frame`, Go's table, `.debug_frame`, or its code."""

from contextlib import suppress
from functools import cached_property

from profile_codelet.profiler.isa.derived_rules import FunctionRules, derive_rules, guessed_rule
from profile_codelet.profiler.isa.function_bounds import FunctionBounds
from profile_codelet.profiler.isa.instruction_sets import instruction_set
from profile_codelet.profiler.model.recording import ModuleImage
from profile_codelet.profiler.objfile.code_symbols import CodeSymbols
from profile_codelet.profiler.objfile.debug_files import debug_file_of
from profile_codelet.profiler.objfile.eh_frame import DebugFrame, UnwindTable
from profile_codelet.profiler.objfile.elf import ElfFile, ElfHeaders
from profile_codelet.profiler.objfile.errors import DAMAGE
from profile_codelet.profiler.objfile.go.frames import go_unwind_row
from profile_codelet.profiler.objfile.go.table import find_go_table
from profile_codelet.profiler.objfile.symbols import symbol_tables
from profile_codelet.profiler.objfile.unwind_rules import Rule
from profile_codelet.profiler.sampling.process.code_files import CodeFile


class FileRules:
    """Raises one of DAMAGE for a file that can't be read. Addresses are link addresses."""

    def __init__(self, file: CodeFile) -> None:
        self._file = file
        self.elf = ElfHeaders(file.read_at, file.module.path)
        self.written = UnwindTable(self.elf)

    def rule_at(self, address: int) -> Rule | None:
        if row := self.written.row_at(address):
            return Rule(row)
        with suppress(*DAMAGE):
            return self._others.rule_at(address) if self._others else None
        return None

    @cached_property
    def _others(self) -> "_OtherRules | None":
        """They take the whole file, and most programs never need them."""
        with suppress(*DAMAGE):
            if image := self._file.image():
                return _OtherRules(image, self.written)
        return None


class _OtherRules:
    def __init__(self, image: ModuleImage, eh_frame: UnwindTable) -> None:
        self._elf = elf = ElfFile(image.content, image.path)
        self._debug_elf, self._eh_frame = debug_file_of(elf, image, []), eh_frame
        self._go = find_go_table(elf)
        self._derived: dict[int, FunctionRules | None] = {}

    def rule_at(self, address: int) -> Rule | None:
        if self._go and (function := self._go.function_at(address)):
            row = go_unwind_row(self._go, function, address, self._elf.architecture)
            return row and Rule(row, restores_registers=False)
        if row := self._debug_frame.row_at(address):
            return Rule(row)
        if (extent := self._bounds.at(address)) is None:
            return None
        if extent.start not in self._derived:
            code = bytes(self._elf.read(extent.start, extent.end - extent.start))
            self._derived[extent.start] = derive_rules(code)
        return guessed_rule(self._derived[extent.start], address - extent.start)

    @cached_property
    def _debug_frame(self) -> UnwindTable:
        content = b""
        with suppress(*DAMAGE):
            sections = (it.content(".debug_frame") for it in (self._elf, self._debug_elf))
            content = bytes(next(filter(None, sections), b""))
        return UnwindTable(DebugFrame(0, content))

    @cached_property
    def _bounds(self) -> FunctionBounds:
        elf, unwind = self._elf, self._eh_frame
        symbols = CodeSymbols(elf, symbol_tables(elf, self._debug_elf), unwind)
        return FunctionBounds(elf, instruction_set(elf.architecture), symbols, unwind, self._go)
