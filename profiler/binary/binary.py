"""One module's functions and loops, analysed as they are asked for."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

from profile_codelet.profiler.binary.cold_parts import ColdParts
from profile_codelet.profiler.binary.control_flow import FlowGraph, FlowGraphs
from profile_codelet.profiler.binary.extents import Extents
from profile_codelet.profiler.binary.forest import Cycle
from profile_codelet.profiler.binary.function_source import FunctionSource, SourceLine
from profile_codelet.profiler.binary.jump_tables import JumpTables
from profile_codelet.profiler.binary.loop_parts import LoopParts
from profile_codelet.profiler.binary.loop_source import LoopLocator
from profile_codelet.profiler.binary.nests import Origins, loop_nests
from profile_codelet.profiler.binary.no_return import NoReturn
from profile_codelet.profiler.binary.numbering import LoopNumbering
from profile_codelet.profiler.binary.outline.files import Outlines
from profile_codelet.profiler.binary.places import LoopPlaces
from profile_codelet.profiler.binary.shared_loops import SharedLoops
from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.isa.instruction_sets import instruction_set
from profile_codelet.profiler.model.addresses import LinkAddress
from profile_codelet.profiler.model.code import (
    AddressRange,
    Function,
    Instruction,
    Loop,
)
from profile_codelet.profiler.model.recording import ModuleImage
from profile_codelet.profiler.objfile.code_symbols import Extent
from profile_codelet.profiler.objfile.cython_names import cython_names
from profile_codelet.profiler.objfile.debug_files import debug_file_of, debug_hint
from profile_codelet.profiler.objfile.dwarf.debug_info import DebugInfo, Description
from profile_codelet.profiler.objfile.elf import ET_REL, ElfFile
from profile_codelet.profiler.objfile.errors import DAMAGE, BinaryError
from profile_codelet.profiler.objfile.folding import folded_symbols, joined_names
from profile_codelet.profiler.objfile.go.lines import GoLines
from profile_codelet.profiler.objfile.linkage import Linkage
from profile_codelet.profiler.objfile.names import (
    NAMELESS,
    Names,
    generated_names,
    go_names,
    is_anonymous_region,
    is_openmp_body,
    names_of,
)
from profile_codelet.profiler.objfile.relocation import link_in_place
from profile_codelet.profiler.objfile.source_files import SourcePaths
from profile_codelet.profiler.objfile.symbols import symbol_tables

_Result = TypeVar("_Result")


class AnalysedCode(NamedTuple):
    """What a Binary has found so far, in a form that another process can take over."""

    functions: dict[Extent, Function]
    source_checksums: dict[str, bytes]


def open_binary(image: ModuleImage, first_loop_id: int = 0) -> "Binary":
    """An executable, a library or a relocatable object. Raises BinaryError for anything else."""
    elf = ElfFile(image.content, image.path)
    try:
        return Binary(elf, image, first_loop_id)
    except BinaryError:
        raise
    except DAMAGE as error:
        raise BinaryError(f"{image.path} is a truncated or damaged ELF file; rebuild it") from error


class Binary:
    """Damaged DWARF costs lines and adds to `warnings`; other damage raises one of DAMAGE."""

    def __init__(self, elf: ElfFile, image: ModuleImage, first_loop_id: int) -> None:
        self.elf, self.image, self._first_loop_id = elf, image, first_loop_id
        self.warnings: list[str] = []
        self.source_paths = SourcePaths(image)
        self._outlines = Outlines(image, self.source_paths.checksums)
        self.isa = instruction_set(elf.architecture)
        self._linkage = Linkage(elf, link_in_place(elf) if elf.type == ET_REL else {})
        self._debug_elf = debug_file_of(elf, image, self.warnings)
        if self.lacks_its_file:
            self.warnings.append(
                f"{image.path} {image.why_from_memory}, so it was copied from memory, which has "
                "only its exported names and no lines. Keep a copy, and name it with --debug-path."
            )
        tables = symbol_tables(elf, self._debug_elf)
        self._extents = Extents(elf, self.isa, tables, self._linkage)
        self._cold_parts = ColdParts(self._extents, tables)
        self._graphs = FlowGraphs(
            self._extents,
            self.isa,
            JumpTables(elf, self.isa, self._linkage),
            NoReturn(self._extents, self.isa, self._linkage),
        )
        self._numbering = LoopNumbering(elf.code_ranges, self._cold_parts, self._graphs)
        self._is_dwarf_damaged = False
        self._functions: dict[Extent, Function] = {}
        self._sources: dict[int, FunctionSource | None] = {}

    @property
    def has_lines(self) -> bool:
        return self._debug_elf.has_content(".debug_line")

    @property
    def lacks_its_file(self) -> bool:
        return bool(self.image.why_from_memory) and not self._debug_elf.section(".symtab")

    def debug_hint(self, module_name: str) -> str | None:
        """Why some code has no lines, unless a warning says so."""
        hint = debug_hint(module_name, self.elf, self._debug_elf)
        return None if self._is_dwarf_damaged or self.lacks_its_file else hint

    def is_go(self, address: int) -> bool:
        return bool(self._extents.go and self._extents.go.start <= address < self._extents.go.end)

    @property
    def next_loop_id(self) -> int:
        """Where another object's ids may start, if both are to pass for one module."""
        return self._first_loop_id + self._numbering.limit

    @property
    def analysed(self) -> AnalysedCode:
        return AnalysedCode(self._functions, self.source_paths.checksums)

    def take_over(self, earlier: AnalysedCode) -> None:
        """From a Binary of the same file, which had no warnings."""
        self._functions.update(earlier.functions)
        self.source_paths.checksums.update(earlier.source_checksums)

    def function_at(self, address: LinkAddress) -> Function | None:
        extent = self._extents.at(address)
        if extent is None:
            return None
        if extent not in self._functions:
            parts = self._cold_parts.whole_function(extent)
            self._functions.update(dict.fromkeys([extent, *parts], self._analyse(parts)))
        return self._functions[extent]

    def functions(self, among: Container[Extent] | None = None) -> Iterator[Function]:
        """In address order."""
        for parts in self._cold_parts.whole_functions(among):
            yield self._analyse(parts)
            del self._sources[parts[0].start]

    def names(self) -> Iterator[tuple[Extent, str, Names]]:
        """Every symbol of every function, without analysing any."""
        for extent in self._extents.all():
            for symbol in self._extents.aliases_at(extent.start) or [_symbol(extent)]:
                source = self._source([extent]) if is_anonymous_region(symbol) else None
                yield extent, symbol, self._names(symbol, source, extent.start)
                self._sources.pop(extent.start, None)

    def instruction_starts(self, span: AddressRange) -> list[int]:
        return list(self.isa.starts(self._extents.code(*span)))

    def listing(self, function: Function, ranges: Iterable[AddressRange]) -> Iterator[Instruction]:
        """The instructions in some of a function's ranges, which start on instructions."""
        source = self.source_of(function)
        for span in ranges:
            code = self._extents.code(*span)
            for address, size, text in self.isa.disassemble(code, self._callee_name):
                line = self._read_dwarf(_users_line, source, address)
                file, number = (line.file, line.number) if line else (None, None)
                data = code.cut(address, address + size).data
                yield Instruction(LinkAddress(address), data, text, file, number)

    def source_of(self, function: Function) -> FunctionSource | None:
        """Its methods raise one of DAMAGE for damaged DWARF."""
        return self._source([Extent(*span, function.symbol) for span in function.ranges])

    def flow_of(self, function: Function) -> FlowGraph:
        """The graph in which its loops were found."""
        extent = self._extents.at(function.ranges[0][0])
        assert extent, "the function came from this binary"
        return self._graphs.build(self._cold_parts.whole_function(extent))

    def code(self, start: int, end: int) -> Code:
        return self._extents.code(start, end)

    def code_of_function(self, entry: int) -> Code | None:
        """Without its cold parts."""
        extent = self._extents.at(entry)
        return self.code(entry, extent.end) if extent and extent.start == entry else None

    def _analyse(self, parts: list[Extent]) -> Function:
        symbol, source = _symbol(parts[0]), self._source(parts)
        if self.image.is_generated and (found := self._extents.symbols.at(parts[0].start)):
            symbol = found[0].generated_name
        folded = self._folded_names(parts[0], source)
        names = joined_names(folded) if folded else self._names(symbol, source, parts[0].start)
        declared = self._read_dwarf(source.declaration) if source else None
        return Function(
            name=names.short,
            full_name=names.full,
            symbol=symbol,
            ranges=tuple((LinkAddress(part.start), LinkAddress(part.end)) for part in parts),
            loops=self._loops(parts, source),
            file=declared.file if declared else None,
            line=declared.number if declared else None,
            producer=self._read_dwarf(source.producer) if source else None,
            folded=len(folded),
        )

    def _folded_names(self, entry: Extent, source: FunctionSource | None) -> list[Names]:
        """First that of the function whose lines are shown."""
        if self.image.function_names or self.image.is_generated or self.is_go(entry.start):
            return []
        symbols = folded_symbols(self.image.path, self._extents.symbols.at(entry.start))
        described = self._read_dwarf(source.described_symbols) if symbols and source else None
        symbols.sort(key=lambda symbol: symbol not in (described or ()))
        return [self._names(symbol, source, entry.start) for symbol in symbols]

    def _names(self, symbol: str, source: FunctionSource | None, address: int) -> Names:
        if given := self.image.function_names.get(symbol):
            return Names(given, given)
        if self.image.is_generated:
            return generated_names(symbol)
        if self.is_go(address):
            return go_names(symbol)
        enclosing = None
        if source and is_anonymous_region(symbol):
            enclosing = self._read_dwarf(source.enclosing_symbol)
        names = names_of(symbol, enclosing)
        module = os.path.basename(self.image.path).partition(".")[0]
        return Names(*cython_names(names.short, module) or names)

    def _short_name(self, address: int, symbol: str) -> str:
        return self._names(symbol, None, address).short

    def _loops(self, parts: list[Extent], source: FunctionSource | None) -> tuple[Loop, ...]:
        graph = self._graphs.build(parts)
        is_outlined = is_openmp_body(_symbol(parts[0]))

        def origins_of(cycles: Sequence[Cycle]) -> Origins:
            if not (source and cycles):
                return {}, {}
            return self._read_dwarf(self._origins, graph, cycles, source, is_outlined) or ({}, {})

        ids = (self._first_loop_id + number for number in self._numbering.ids(parts))
        return loop_nests(graph, ids, origins_of)

    def _origins(
        self, graph: FlowGraph, cycles: Sequence[Cycle], source: FunctionSource, is_outlined: bool
    ) -> Origins:
        shared = SharedLoops(graph, source, self._texts) if is_outlined else None
        locator = LoopLocator(graph, source, self._extents, self.isa)
        short_name = partial(self._short_name, graph.blocks[0].start)
        places = LoopPlaces(source, locator, shared, self._outlines, short_name).find(cycles)
        parts = LoopParts(graph, source, self._extents, self.isa, places).find(cycles)
        return {header: place.source for header, place in places.items()}, parts

    @cached_property
    def _debug_info(self) -> DebugInfo:
        return DebugInfo(self._debug_elf, self.image, self.warnings)

    def _source(self, parts: list[Extent]) -> FunctionSource | None:
        entry = parts[0].start
        if entry not in self._sources:
            found = self._read_dwarf(self._debug_info.describe, entry) if self.has_lines else None
            found = found or self._read_dwarf(self._describe_go, entry)
            self._sources[entry] = found and self._read_dwarf(
                FunctionSource, found, parts, self.source_paths, self._outlines.generated_c
            )
        return self._sources[entry]

    def _describe_go(self, entry: int) -> Description | None:
        table = self._extents.go
        function = table.function_at(entry) if table else None
        return Description(GoLines(table, function)) if table and function else None

    def _read_dwarf(self, read: Callable[..., _Result], *arguments: object) -> _Result | None:
        """After the first damage, nothing that the file's DWARF says is trusted."""
        if self._is_dwarf_damaged:
            return None
        try:
            return read(*arguments)
        except DAMAGE:
            self._is_dwarf_damaged = True
            self.warnings.append(
                f"The debug information in {self._debug_elf.name} is damaged, or of a kind that is "
                "not read here: lines are missing."
            )
            return None

    def _texts(self, start: int, end: int) -> Iterator[str]:
        code = self._extents.code(start, end)
        return (text for _, _, text in self.isa.disassemble(code, self._callee_name))

    def _callee_name(self, address: int) -> str | None:
        callee = self._extents.at(address)
        symbol = callee.symbol if callee else self._linkage.undefined.get(address)
        return self._short_name(address, symbol) if symbol else None


def _symbol(extent: Extent) -> str:
    return extent.symbol or f"{NAMELESS}{extent.start:x}"


def _users_line(source: FunctionSource | None, address: int) -> SourceLine | None:
    position = source.position_at(address) if source else None
    return position.users_line() if position else None
