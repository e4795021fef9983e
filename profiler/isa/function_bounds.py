"""Where a file's functions start and end: by symbols, Go's table, unwind entries, or the code."""

from collections.abc import Iterator

from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.isa.sweep import function_holding, sweep
from profile_codelet.profiler.objfile.code_symbols import CodeSymbols, Extent
from profile_codelet.profiler.objfile.eh_frame import UnwindTable
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.go.table import GoTable

MOST_SWEPT_BYTES = 32 << 20
_PADDING_UNDER_BYTES = 16


class FunctionBounds:
    """Pieces never overlap, and an address gets the same one whatever was looked up before it."""

    def __init__(
        self,
        elf: ElfFile,
        isa: InstructionSet,
        symbols: CodeSymbols,
        unwind: UnwindTable,
        go: GoTable | None,
    ) -> None:
        self._elf, self._isa, self._symbols, self._unwind, self._go = elf, isa, symbols, unwind, go
        self._swept: dict[Extent, list[Extent]] = {}

    def at(self, address: int) -> Extent | None:
        piece = self._symbols.piece_at(address)
        if piece is None:
            return None
        if self._go and (function := self._go.function_at(address)):
            return Extent(function.start, function.end, function.name)
        if piece.symbol is not None:
            if piece.symbol and self._symbols.may_hide_others(piece):
                return function_holding(self._parts(piece), address)
            return piece if piece.symbol else piece._replace(symbol=None)
        if entry := self._unwind.entry_at(address):
            start = max(entry.start, piece.start)
            return Extent(start, min(entry.end, piece.end), self._symbols.labels.get(start))
        return function_holding(self._parts(self._gap(piece, address)), address)

    def starts_between(self, start: int, end: int) -> Iterator[int]:
        """Of the functions in a span where neither symbols nor tables have any."""
        if end - start >= _PADDING_UNDER_BYTES and (piece := self._symbols.piece_at(start)):
            undescribed = self._gap(piece, start) if piece.symbol is None else piece
            yield from (it.start for it in self._parts(undescribed) if start <= it.start < end)

    def _gap(self, piece: Extent, address: int) -> Extent:
        start = max(piece.start, self._unwind.previous_end(address) or 0)
        end = min(piece.end, self._unwind.next_start(address) or piece.end)
        if self._go and address < self._go.start:
            end = min(end, self._go.start)
        elif self._go:
            start = max(start, self._go.end)
        return Extent(start, end, None)

    def _parts(self, span: Extent) -> list[Extent]:
        if span not in self._swept:
            self._swept[span] = list(self._sweep(span))
        return self._swept[span]

    def _sweep(self, span: Extent) -> Iterator[Extent]:
        """Where all functions have names, only a label can end that of a symbol without a size."""
        size, labels = span.end - span.start, self._symbols.labels
        is_padding = size < _PADDING_UNDER_BYTES and span.start not in labels
        if span.symbol is None and (is_padding or size > MOST_SWEPT_BYTES):
            return
        code = Code(span.start, bytes(self._elf.read(span.start, min(size, MOST_SWEPT_BYTES))))
        found: list[Extent] = []
        for function in sweep(self._isa, code):
            # A function may start with what looks like padding.
            before = range(found[-1].end if found else span.start, function.start)
            start = next(filter(labels.__contains__, before[-_PADDING_UNDER_BYTES:]), None)
            start = function.start if start is None else start
            found.append(Extent(start, function.end, labels.get(start)))
        if span.symbol is None:
            yield from found
            return
        named = [span, *(it for it in found[1:] if it.symbol or self._symbols.is_stripped)]
        ends = [*(it.start for it in named[1:]), span.end]
        yield from (it._replace(end=end) for it, end in zip(named, ends, strict=True))
