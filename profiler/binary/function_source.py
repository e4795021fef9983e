"""What DWARF says of one function: its declaration, and the position of each instruction."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice

from msgspec import Struct

from profile_codelet.profiler.objfile.code_symbols import Extent
from profile_codelet.profiler.objfile.cython_names import is_cython_symbol
from profile_codelet.profiler.objfile.cython_source import HELPERS, GeneratedC
from profile_codelet.profiler.objfile.dwarf import constants as dw
from profile_codelet.profiler.objfile.dwarf.debug_info import Description
from profile_codelet.profiler.objfile.dwarf.line_table import Lines
from profile_codelet.profiler.objfile.dwarf.unit import HAS_CODE, Entry
from profile_codelet.profiler.objfile.library_sources import is_library_source
from profile_codelet.profiler.objfile.names import names_of
from profile_codelet.profiler.objfile.source_files import SourcePaths

_MAX_ORIGINS = 4


class SourceLine(Struct, frozen=True, gc=False):
    file: str
    number: int


class InlinedCall(Struct, frozen=True, gc=False):
    """One copy of an inlined function. `site` is where it was called."""

    identity: int
    site: SourceLine | None


class SourcePosition(Struct, frozen=True, gc=False):
    """`calls` lead from the function itself, frame 0, to the frame in which `line` stands."""

    calls: tuple[InlinedCall, ...]
    line: SourceLine

    def users_line(self) -> SourceLine:
        """In the innermost frame that is the user's code; if none is, in the innermost."""
        if not is_library_source(self.line.file):
            return self.line
        sites = (call.site for call in reversed(self.calls))
        return next((at for at in sites if at and not is_library_source(at.file)), self.line)


SourceRun = tuple[int, int, SourcePosition]
"""The start and end of a stretch of code that has one position."""


class FunctionSource:
    def __init__(
        self,
        description: Description,
        parts: Sequence[Extent],
        paths: SourcePaths,
        generated_c: Callable[[str], GeneratedC | None],
    ) -> None:
        self._lines, self._unit, self._subprogram = description
        self._parts, self._paths = parts, paths
        self._files: dict[tuple[Lines, int], str | None] = {}
        self.cython: GeneratedC | None = None
        """If it is set, all lines are those of the Cython source."""
        self._cython_file = ""
        if is_cython_symbol(parts[0].symbol or "") and (declared := self.declaration()):
            found = generated_c(declared.file)
            if found and found.origin(declared.number):
                self.cython, self._cython_file = found, declared.file

    def declaration(self) -> SourceLine | None:
        file = line = None
        for entry in self._origins:
            line = line or entry.number(dw.AT_DECL_LINE)
            file = file or self._file(entry.unit.lines, entry.number(dw.AT_DECL_FILE))
        if file and line:
            return self._as_written(file, line)
        rows = islice(self._lines.rows(self._parts[0].start, self._parts[0].end).values(), 8)
        return next(filter(None, (self._line(file, line) for file, line in rows)), None)

    def opening(self) -> SourcePosition | None:
        """That of its opening brace, though its first instruction may be inlined code."""
        row = self._lines.first_row(self._parts[0].start)
        line = self._line(*row) if row else None
        return SourcePosition((), line) if line else None

    def described_symbols(self) -> set[str]:
        """Those that the function's own entry has. Of folded functions, it is one's."""
        texts = (it.text(at) for it in self._origins for at in (dw.AT_LINKAGE_NAME, dw.AT_NAME))
        return set(filter(None, texts))

    def producer(self) -> str | None:
        """After link-time optimisation, the unit of the function's origin has the real flags."""
        units = [entry.unit for entry in reversed(self._origins)] + [self._unit]
        return next(filter(None, (u.root.text(dw.AT_PRODUCER) for u in units if u)), None)

    def compiled_file(self) -> tuple[str, str]:
        """The folder that the compiler ran in, and the source file as it was named there."""
        if self._unit is None:
            return "", ""
        return self._lines.build_folder, self._unit.root.text(dw.AT_NAME) or ""

    def enclosing_symbol(self) -> str | None:
        """The last named function defined before this one in its file."""
        own, unit = self._subprogram, self._unit
        if own is None or unit is None:
            return None
        limit = own.number(dw.AT_DECL_LINE) or 0
        candidates = []
        for entry in unit.entries_under(unit.root.offset, dw.TAG_SUBPROGRAM, (dw.AT_DECL_LINE, 0)):
            line = entry.number(dw.AT_DECL_LINE) or 0
            in_file = entry.number(dw.AT_DECL_FILE) == own.number(dw.AT_DECL_FILE)
            if in_file and line <= limit and dw.AT_DECLARATION not in entry.values:
                named = entry.origin() or entry
                name = named.text(dw.AT_LINKAGE_NAME) or named.text(dw.AT_NAME)
                if name and "omp_" not in name:
                    candidates.append((line, name))
        return max(candidates)[1] if candidates else None

    def inlined_symbol(self, call: InlinedCall) -> str | None:
        """The symbol that the function would have out of line, or else its qualified name."""
        origins = _with_origins(self._unit.entry(call.identity)) if self._unit else []
        for entry in origins:
            symbol = entry.text(dw.AT_LINKAGE_NAME) or entry.text(dw.AT_MIPS_LINKAGE_NAME)
            # The demangler fails on some generic lambdas.
            if symbol and not names_of(symbol).short.startswith("_Z"):
                return symbol
        return _qualified_name(origins[-1]) if origins else None

    def first_line(self, frame: Sequence[InlinedCall]) -> int:
        """Where the function of an inline frame is defined; 0 if that is not known."""
        if not (frame and self._unit):
            declared = self.declaration()
            return declared.number if declared else 0
        origins = _with_origins(self._unit.entry(frame[-1].identity))
        line = next(filter(None, (entry.number(dw.AT_DECL_LINE) for entry in origins)), 0)
        return self._as_written(self._cython_file, line).number

    def position_at(self, address: int) -> SourcePosition | None:
        starts, positions = self._runs
        index = bisect_right(starts, address) - 1
        return positions[index] if index >= 0 else None

    def runs(self, start: int, end: int) -> list[SourceRun]:
        """Those between two addresses. Code without a position is left out."""
        starts, positions = self._runs
        first, last = max(bisect_right(starts, start) - 1, 0), bisect_left(starts, end)
        edges = [max(start, starts[first]), *starts[first + 1 : last], end]
        runs = zip(edges, edges[1:], positions[first:last], strict=False)
        return [(low, high, position) for low, high, position in runs if position]

    def columns(self, start: int, end: int) -> set[tuple[int, int]]:
        """The lines and columns of the code between two addresses, in whatever file."""
        return set(self._lines.columns(start, end).values())

    @cached_property
    def _origins(self) -> list[Entry]:
        return _with_origins(self._subprogram)

    @cached_property
    def _runs(self) -> tuple[list[int], list[SourcePosition | None]]:
        """Where each run starts, and its position. The last one has none."""
        rows = {part.end: (0, 0) for part in self._parts}
        for part in self._parts:
            rows |= self._lines.rows(part.start, part.end)
        inlined = list(self._inlined_ranges())
        edges = sorted({*rows, *(edge for start, end, _ in inlined for edge in (start, end))})
        stacks: list[tuple[InlinedCall, ...]] = [()] * len(edges)
        for start, end, calls in inlined:
            first, last = bisect_left(edges, start), bisect_left(edges, end)
            stacks[first:last] = [calls] * (last - first)
        starts: list[int] = []
        positions: list[SourcePosition | None] = []
        line_of, row, previous = cache(self._line), (0, 0), None
        for address, calls in zip(edges, stacks, strict=True):
            row = rows.get(address, row)
            # Compilers start a row at each column, so most rows only continue the last run.
            if (row, calls) != previous:
                previous, line = (row, calls), line_of(*row)
                starts.append(address)
                positions.append(SourcePosition(calls, line) if line else None)
        return starts, positions

    def _inlined_ranges(self) -> Iterator[tuple[int, int, tuple[InlinedCall, ...]]]:
        """Callers come before their callees."""
        if self._subprogram is None:
            return
        unit, offset = self._subprogram[:2]
        calls: tuple[InlinedCall, ...] = ()
        for entry in unit.entries_under(offset, dw.TAG_INLINED_SUBROUTINE, HAS_CODE):
            site = self._line(entry.number(dw.AT_CALL_FILE), entry.number(dw.AT_CALL_LINE))
            calls = (*calls[: entry.level], InlinedCall(entry.offset, site))
            for start, end in entry.ranges():
                yield start, end, calls

    def _line(self, file_number: int | None, number: int | None) -> SourceLine | None:
        file = self._file(self._lines, file_number)
        return self._as_written(file, number) if file and number else None

    def _as_written(self, file: str, number: int) -> SourceLine:
        if self.cython is None or file != self._cython_file:
            return SourceLine(file, number)
        return SourceLine(*self.cython.origin(number) or (HELPERS, number))

    def _file(self, table: Lines | None, number: int | None) -> str | None:
        if table is None or number is None:
            return None
        if (table, number) not in self._files:
            entry, symbol = table.file(number), self._parts[0].symbol or ""
            self._files[table, number] = self._paths.path_of(entry, symbol) if entry else None
        return self._files[table, number]


def _with_origins(entry: Entry | None) -> list[Entry]:
    chain: list[Entry] = []
    while entry and len(chain) < _MAX_ORIGINS:
        chain.append(entry)
        entry = entry.origin()
    return chain


def _qualified_name(function: Entry) -> str | None:
    """gcc records no symbol for a function that is local to its file."""
    name, unit = function.text(dw.AT_NAME), function.unit
    if name is None or unit.root.number(dw.AT_LANGUAGE) in dw.C_LANGUAGES:
        return name
    scopes = [
        _with_origins(scope)[-1].text(dw.AT_NAME) for scope in unit.scopes_of(function.offset)
    ]
    if name.startswith("operator()") and scopes and scopes[-1] is None:
        name = "{lambda}"
    return "::".join(filter(None, [*scopes, name]))
