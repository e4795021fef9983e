"""What is known of each code address in one process: its place, and the step out of it."""

import struct
from typing import NamedTuple

from profile_codelet.profiler.sampling.architecture import Architecture
from profile_codelet.profiler.sampling.process.address_space import AddressSpace
from profile_codelet.profiler.sampling.process.code_files import CodeFile
from profile_codelet.profiler.sampling.settings import JitCode, JitLookup
from profile_codelet.profiler.sampling.unwinding.rules import Row
from profile_codelet.profiler.sampling.unwinding.steps import Step
from profile_codelet.profiler.sampling.unwinding.tables import (
    FileTable,
    UnwindTable,
    table_of_section,
)


class Site(NamedTuple):
    """`step` is None for code without unwind rules. climb.c reads `plain_step` by its position."""

    file: CodeFile | None
    offset: int
    step: Step | None = None
    plain_step: bytes | None = None


class SiteFinder:
    """Decoded rules are shared by all the processes that map a file."""

    def __init__(self, architecture: Architecture, jit_objects: JitLookup | None) -> None:
        self._architecture, self._jit_objects = architecture, jit_objects
        self._file_tables: dict[CodeFile, FileTable | None] = {}
        self._jit_tables: dict[JitCode, UnwindTable | None] = {}
        self._sites: dict[tuple[CodeFile, int], Site] = {}

    def find(self, space: AddressSpace, address: int) -> Site | None:
        """None where the process has no code."""
        file, offset = space.locate(address)
        if file is not None:
            if (file, offset) not in self._sites:
                self._sites[file, offset] = self._site(file, file, offset)
            return self._sites[file, offset]
        # The JIT is asked first: the fallback is late to see memory that only callers lie in.
        code = self._jit_objects(space.pid, address) if self._jit_objects else None
        if code is not None:
            return self._site(None, code, address)
        return Site(None, address) if space.holds_code_at(address) else None

    def _site(self, file: CodeFile | None, code: CodeFile | JitCode, place: int) -> Site:
        try:
            row = self._row(code, place)
            step = None if row is None else Step(row, self._architecture)
        except (LookupError, struct.error):
            step = None  # A damaged table costs only the stacks that need it.
        return Site(file, place, step, None if step is None else step.plain)

    def _row(self, code: CodeFile | JitCode, place: int) -> Row | None:
        table: FileTable | UnwindTable | None
        if isinstance(code, CodeFile):
            if code not in self._file_tables:
                self._file_tables[code] = None  # A failure is not tried again.
                self._file_tables[code] = FileTable(code.read_at)
            table = self._file_tables[code]
        else:
            if code not in self._jit_tables:
                self._jit_tables[code] = None
                self._jit_tables[code] = code.eh_frame and table_of_section(*code.eh_frame)
            table = self._jit_tables[code]
        return None if table is None else table.row_at(place)
