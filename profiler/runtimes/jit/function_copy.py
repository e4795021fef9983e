"""One version of one generated function, and a table of them by address."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.isa.derived_rules import FunctionRules, derive_rules
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.isa.sweep import function_holding, sweep
from profile_codelet.profiler.runtimes.jit.entries import Entry
from profile_codelet.profiler.runtimes.jit.sources import NameSources

_START = attrgetter("code.address")


def are_alike(isa: InstructionSet, one: Code, other: Code) -> bool:
    """The same, but for addresses that a runtime may have patched."""
    return one == other or isa.shape(one) == isa.shape(other)


@dataclass(eq=False)
class FunctionCopy:
    """It was in memory from `copied_ns` to `checked_ns`, and had gone by `replaced_ns`."""

    isa: InstructionSet
    code: Code
    sources: NameSources
    copied_ns: int
    checked_ns: int
    replaced_ns: int | None = None
    version: int = 0
    patched: bytes | None = None  # As last read, if addresses in it have changed.
    written: Entry | None = None  # The record that it was taken from, if not from memory.

    @property
    def start(self) -> int:
        return self.code.address

    @property
    def end(self) -> int:
        return self.code.end

    @cached_property
    def shape(self) -> bytes:
        return self.isa.shape(self.code)

    @cached_property
    def rules(self) -> FunctionRules | None:
        return derive_rules(self.code.data)

    @cached_property
    def _inside_instructions(self) -> bytearray:
        inside = bytearray(len(self.code.data))
        for function in sweep(self.isa, self.code):
            for stretch in function.stretches:
                first, last = stretch.start - self.start, stretch.end - self.start
                inside[first:last] = b"\1" * (last - first)
                for address in self.isa.starts(self.code.cut(stretch.start, stretch.end)):
                    inside[address - self.start] = 0
        return inside

    def can_run_at(self, address: int) -> bool:
        """False in the middle of an instruction, where a sample must be of other code."""
        return (
            self.start <= address < self.end and not self._inside_instructions[address - self.start]
        )


class CopyTable:
    """They do not overlap."""

    def __init__(self) -> None:
        self._copies: list[FunctionCopy] = []

    def at(self, address: int) -> FunctionCopy | None:
        return function_holding(self._copies, address)

    def overlapping(self, start: int, end: int) -> Iterator[FunctionCopy]:
        first = max(0, bisect_right(self._copies, start, key=_START) - 1)
        near = self._copies[first : bisect_left(self._copies, end, key=_START)]
        return (copy for copy in near if copy.end > start)

    def add(self, copy: FunctionCopy) -> None:
        self._copies.insert(bisect_left(self._copies, copy.start, key=_START), copy)

    def remove(self, copy: FunctionCopy) -> None:
        del self._copies[bisect_left(self._copies, copy.start, key=_START)]
