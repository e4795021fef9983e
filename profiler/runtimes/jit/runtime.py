"""The runtime of all generated code that no other runtime knows."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from profile_codelet.profiler.isa.derived_rules import guessed_rule
from profile_codelet.profiler.model.recording import Capture
from profile_codelet.profiler.objfile.unwind_rules import Rule
from profile_codelet.profiler.runtimes import marks
from profile_codelet.profiler.runtimes.protocol import Runtime

if TYPE_CHECKING:
    from profile_codelet.profiler.runtimes.jit.function_copy import FunctionCopy
    from profile_codelet.profiler.runtimes.jit.resolution import Context


class Processes(Protocol):
    """What the sampling knows of them."""

    contexts: "dict[int, Context]"

    def context_for_copying(self, pid: int, address: int) -> "Context | None":
        """None unless that is executable memory which can be read now."""


class JitRuntime(Runtime):
    """It is idle, and imports nothing, until the sampling has met such code."""

    def __init__(self, others: Sequence[Runtime] = ()) -> None:
        self._others = others
        self.processes: Processes | None = None

    def is_foreign(self, pid: int, address: int) -> bool:
        return any(other.owns(pid, address) for other in self._others)

    def unwind_rule(self, pid: int, address: int) -> Rule | None:
        copy = self._copy_at(pid, address)
        return guessed_rule(copy.rules, marks.split(address)[0] - copy.start) if copy else None

    def code_before(self, pid: int, address: int, size: int) -> bytes:
        copy = self._copy_at(pid, address - 1)
        return copy.code.cut(max(copy.start, address - size), address).data if copy else b""

    def resolve(self, capture: Capture) -> Capture:
        if self.processes is None or not self.processes.contexts:
            return capture
        from profile_codelet.profiler.isa.instruction_sets import host_instruction_set
        from profile_codelet.profiler.runtimes.jit.resolution import resolve

        for context in self.processes.contexts.values():
            context.code.sources.finish(time.monotonic_ns())
        return resolve(capture, host_instruction_set(), self.processes.contexts, self.is_foreign)

    def _copy_at(self, pid: int, offset: int) -> "FunctionCopy | None":
        """A return address comes less one, and unmarked: its function is copied only now."""
        address, mark = marks.split(offset)
        if self.processes is None or self.is_foreign(pid, address):
            return None
        if not mark and (context := self.processes.context_for_copying(pid, address)):
            return context.code.caller_at(address)
        if (context := self.processes.contexts.get(pid)) is None:
            return None
        return context.code.version_at(address, mark) if mark else context.code.present.at(address)
