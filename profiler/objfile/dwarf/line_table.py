"""One compilation unit's table of source lines."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple, Protocol

from profile_codelet.profiler.objfile.cursor import Cursor, string_at
from profile_codelet.profiler.objfile.dwarf import _scan
from profile_codelet.profiler.objfile.dwarf import constants as dw
from profile_codelet.profiler.objfile.elf import ElfFile


class FileEntry(NamedTuple):
    """`name` may be relative to `build_folder`. clang records the `md5` of what it compiled."""

    build_folder: str
    name: str
    md5: bytes | None = None


class Lines(Protocol):
    """What is asked of a `LineTable`, and of the tables that stand in for one."""

    build_folder: str

    def rows(self, start: int, end: int) -> dict[int, tuple[int, int]]: ...

    def columns(self, start: int, end: int) -> dict[int, tuple[int, int]]: ...

    def first_row(self, address: int) -> tuple[int, int] | None: ...

    def file(self, number: int) -> FileEntry | None: ...


class _Sequence(NamedTuple):
    start: int
    end: int
    first_row: int
    last_row: int


class _Rows(NamedTuple):
    addresses: memoryview
    files: memoryview
    lines: memoryview
    columns: memoryview
    sequences: list[_Sequence]


class LineTable:
    def __init__(self, elf: ElfFile, offset: int, build_folder: str) -> None:
        self._elf, self.build_folder = elf, build_folder
        header = Cursor(elf.content(".debug_line"), offset)
        self.end, self._offset_size = header.initial_length()
        self._version = header.unsigned(2)
        if not 2 <= self._version <= 5:
            raise ValueError(f"a line table has unknown version {self._version}")
        header.take(2 if self._version == 5 else 0)
        program_at = header.unsigned(self._offset_size) + header.position
        self._program = header.data[program_at : self.end]
        instruction_bytes = header.unsigned(1)
        header.take(2 if self._version >= 4 else 1)
        self._steps = instruction_bytes, header.signed(1), header.unsigned(1)
        self._operand_counts = header.take(header.unsigned(1) - 1)
        self._names = Cursor(header.data[:program_at], header.position)

    def rows(self, start: int, end: int) -> dict[int, tuple[int, int]]:
        """The file number and line of each run of code, by its address. Line 0 is none."""
        addresses, files, lines, _, _ = self._decoded
        rows: dict[int, tuple[int, int]] = {}
        for sequence, low, high in self._after(start, end):
            if low > sequence.first_row:
                rows[start] = files[low - 1], lines[low - 1]
            # Of several rows at one address, the last holds.
            places = zip(files[low:high], lines[low:high], strict=True)
            rows.update(zip(addresses[low:high], places, strict=True))
            if sequence.end < end:
                rows[sequence.end] = 0, 0
        return rows

    def columns(self, start: int, end: int) -> dict[int, tuple[int, int]]:
        """The line and column of the rows that start between two addresses, by address."""
        addresses, _, lines, columns, _ = self._decoded
        return {
            addresses[row]: (lines[row], columns[row])
            for sequence, low, high in self._after(start, end)
            for row in range(max(low - 1, sequence.first_row), high)
            if addresses[row] >= start
        }

    def first_row(self, address: int) -> tuple[int, int] | None:
        """The file number and line of the first of the rows at an address."""
        addresses, files, lines, _, _ = self._decoded
        for sequence, after, _ in self._after(address, address + 1):
            if (row := bisect_left(addresses, address, sequence.first_row, after)) < after:
                return files[row], lines[row]
        return None

    def ranges(self) -> list[tuple[int, int]]:
        return [(sequence.start, sequence.end) for sequence in self._decoded.sequences]

    def _after(self, start: int, end: int) -> Iterator[tuple[_Sequence, int, int]]:
        """In each sequence, the span of the rows after `start` and before `end`."""
        addresses, sequences = self._decoded.addresses, self._decoded.sequences
        first = max(bisect_right(sequences, start, key=itemgetter(0)) - 1, 0)
        for sequence in sequences[first : bisect_right(sequences, end - 1, key=itemgetter(0))]:
            if sequence.end > start:
                low = bisect_right(addresses, start, sequence.first_row, sequence.last_row)
                yield sequence, low, bisect_left(addresses, end, low, sequence.last_row)

    @cached_property
    def _decoded(self) -> _Rows:
        packed, ends = _scan.line_program(self._program, self._operand_counts, *self._steps)
        words, halves = memoryview(packed).cast("Q"), memoryview(packed).cast("I")
        addresses = words[::3]
        sequences = [
            _Sequence(addresses[first], addresses[end - 1], first, end - 1)
            for first, end in zip([0, *ends], ends, strict=False)
            if dw.LAST_TOMBSTONE < addresses[first] < addresses[end - 1]
        ]
        # Functions that the linker folded into one each keep their lines. The first one's hold.
        first_ones = {(it.start, it.end): it for it in reversed(sequences)}.values()
        return _Rows(addresses, halves[2::6], halves[3::6], words[2::3], sorted(first_ones))

    def file(self, number: int) -> FileEntry | None:
        folders, files = self._folders_and_files
        index = number if self._version == 5 else number - 1
        if not 0 <= index < len(files):
            return None
        name, folder, md5 = files[index]
        return FileEntry(folders[0], os.path.join(folders[folder] if folder else "", name), md5)

    @cached_property
    def _folders_and_files(self) -> tuple[list[str], list[tuple[str, int, bytes | None]]]:
        names = Cursor(self._names.data, self._names.position)
        if self._version == 5:
            folders = [name for name, _, _ in self._described_entries(names)]
            return folders or [""], list(self._described_entries(names))
        folders = [self.build_folder, *iter(names.string, "")]
        files: list[tuple[str, int, bytes | None]] = []
        while name := names.string():
            folder, _time, _size = names.uleb128(), names.uleb128(), names.uleb128()
            files.append((name, folder, None))
        return folders, files or list(self._files_in_program())

    def _files_in_program(self) -> Iterator[tuple[str, int, bytes | None]]:
        """Before DWARF 5 they may be defined among the rows, as `perf inject` does."""
        program = Cursor(self._program)
        while program.position < len(program.data):
            opcode = program.unsigned(1)
            if opcode == 0:
                extended = Cursor(program.take(program.uleb128()))
                if extended.data and extended.unsigned(1) == dw.LNE_DEFINE_FILE:
                    yield extended.string(), extended.uleb128(), None
            elif opcode == dw.LNS_FIXED_ADVANCE_PC:
                program.take(2)
            elif opcode <= len(self._operand_counts):
                for _ in range(self._operand_counts[opcode - 1]):
                    program.uleb128()

    def _described_entries(self, names: Cursor) -> Iterator[tuple[str, int, bytes | None]]:
        layout = [(names.uleb128(), names.uleb128()) for _ in range(names.unsigned(1))]
        count = names.uleb128()
        for _ in range(count if layout else 0):
            fields = {content: self._field(names, form) for content, form in layout}
            md5 = fields.get(dw.LNCT_MD5)
            yield (
                str(fields[dw.LNCT_PATH]),
                int(fields.get(dw.LNCT_DIRECTORY_INDEX, 0)),
                md5 if isinstance(md5, bytes) and any(md5) else None,
            )

    def _field(self, names: Cursor, form: int) -> str | int | bytes:
        if form in (dw.FORM_LINE_STRP, dw.FORM_STRP):
            table = ".debug_str" if form == dw.FORM_STRP else ".debug_line_str"
            return string_at(self._elf.content(table), names.unsigned(self._offset_size))
        if form == dw.FORM_STRING:
            return names.string()
        if form == dw.FORM_UDATA:
            return names.uleb128()
        if form in (dw.FORM_DATA16, dw.FORM_BLOCK):
            return bytes(names.take(16 if form == dw.FORM_DATA16 else names.uleb128()))
        return names.unsigned(dw.DATA_FORM_BYTES[form])
