"""What is known of each code address in one process: its place, and the step out of it."""

from typing import NamedTuple

from profile_codelet.profiler.sampling.architecture import Architecture
from profile_codelet.profiler.sampling.folding.modules import CodeFile
from profile_codelet.profiler.sampling.folding.spaces import AddressSpace
from profile_codelet.profiler.sampling.settings import JitCode, JitLookup
from profile_codelet.profiler.sampling.unwinding.steps import Step
from profile_codelet.profiler.sampling.unwinding.tables import (
    FileTable,
    Rules,
    UnwindTable,
    jit_table,
)


class Site(NamedTuple):
    """`step` is None for code without unwind rules."""

    file: CodeFile | None
    offset: int
    step: Step | None


class SiteFinder:
    """Decoded rules are shared by all the processes that map a file."""

    def __init__(self, architecture: Architecture, jit_objects: JitLookup | None) -> None:
        self._architecture, self._jit_objects = architecture, jit_objects
        self._file_tables: dict[CodeFile, FileTable | None] = {}
        self._jit_tables: dict[JitCode, UnwindTable | None] = {}
        self._steps: dict[tuple[CodeFile, int], Step | None] = {}

    def find(self, space: AddressSpace, address: int) -> Site | None:
        """None where the process has no code."""
        file, offset = space.locate(address)
        if file is not None:
            if (file, offset) not in self._steps:
                self._steps[file, offset] = self._step(file, offset)
            return Site(file, offset, self._steps[file, offset])
        if not space.holds_code_at(address):
            return None
        code = self._jit_objects(space.pid, address) if self._jit_objects else None
        return Site(None, address, code and self._step(code, address))

    def _step(self, code: CodeFile | JitCode, place: int) -> Step | None:
        try:
            rules = self._rules(code, place)
            return rules and Step(rules, self._architecture)
        except Exception:
            # A damaged table can make pyelftools raise anything; it costs only this stack.
            return None

    def _rules(self, code: CodeFile | JitCode, place: int) -> Rules | None:
        table: FileTable | UnwindTable | None
        if isinstance(code, CodeFile):
            if code not in self._file_tables:
                self._file_tables[code] = None  # A failure is not tried again.
                self._file_tables[code] = FileTable(code.read_at, code.size_bytes)
            table = self._file_tables[code]
        else:
            if code not in self._jit_tables:
                self._jit_tables[code] = None
                self._jit_tables[code] = code.eh_frame and jit_table(*code.eh_frame)
            table = self._jit_tables[code]
        return table and table.rules_at(place)
