"""CPython as a runtime that makes code. Its stacks come with the samples, in `Batch.python`."""

from collections.abc import Mapping, Set

from profile_codelet.profiler.objfile.unwind_rules import Rule
from profile_codelet.profiler.runtimes.cpython.trampolines import Trampolines
from profile_codelet.profiler.runtimes.protocol import Runtime


class CPythonRuntime(Runtime):
    def __init__(self) -> None:
        self._trampolines = Trampolines()

    def catch_up(self, file_names: Mapping[int, Set[str]]) -> None:
        self._trampolines.note_processes(file_names)

    def owns(self, pid: int, address: int) -> bool:
        return self._trampolines.unwind_row(pid, address) is not None

    def unwind_rule(self, pid: int, address: int) -> Rule | None:
        row = self._trampolines.unwind_row(pid, address)
        return row and Rule(row)
