"""The relocatable objects that a JIT compiler loaded, and the functions in them."""

from bisect import bisect_right, insort
from dataclasses import dataclass
from functools import cached_property

from profile_codelet.profiler.isa.derived_rules import FunctionRules, derive_rules
from profile_codelet.profiler.objfile.eh_frame import EhFrame, UnwindTable
from profile_codelet.profiler.objfile.unwind_rules import UnwindRow
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent import elf
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.origin import (
    Origin,
    read_origins,
)


@dataclass(frozen=True, eq=False)
class JitFunction:
    """`origin` is None for code that was compiled without the agent."""

    owner: "JitObject"
    symbol: str
    address: int
    offset: int
    size: int
    origin: Origin | None

    @property
    def code(self) -> bytes:
        """Not relocated, so the same wherever it is loaded."""
        return self.owner.content[self.offset : self.offset + self.size]

    @cached_property
    def derived_rules(self) -> FunctionRules | None:
        return derive_rules(self.code)


class JitObject:
    """An ELF object whose section headers hold its load addresses."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self._sections = elf.read_sections(content)
        self.code_ranges = tuple(
            (section.address, section.address + section.size)
            for section in self._sections
            if section.is_code and section.address and section.size
        )

    @cached_property
    def unwind_table(self) -> UnwindTable:
        for section in self._sections:
            if section.name == ".eh_frame" and section.address:
                content = self.content[section.offset : section.offset + section.size]
                return UnwindTable(EhFrame(section.address, content))
        return UnwindTable(EhFrame(0, b""))

    def unwind_row(self, address: int) -> UnwindRow | None:
        """Without line tables LLVM writes no rules for a function that can't throw, which is most
        of what Numba compiled before it had the agent."""
        written, function = self.unwind_table.row_at(address), self.function_at(address)
        if written is not None or function is None:
            return written
        rules = function.derived_rules
        return rules.row_at(address - function.address) if rules else None

    @cached_property
    def functions(self) -> tuple[JitFunction, ...]:
        origins = read_origins(self.content)
        found = (
            JitFunction(
                self, name, section.address + value, section.offset + value, size, origins.get(name)
            )
            for name, section, value, size in elf.function_symbols(self.content, self._sections)
        )
        return tuple(sorted(found, key=lambda function: function.offset))

    def function_at(self, address: int) -> JitFunction | None:
        return next((f for f in self.functions if 0 <= address - f.address < f.size), None)


class LoadedObjects:
    """The objects of one process, by address. Numba never unloads one."""

    def __init__(self) -> None:
        self.objects: list[JitObject] = []
        self._ranges: list[tuple[int, int, int]] = []

    def add(self, loaded: JitObject) -> None:
        for start, end in loaded.code_ranges:
            insort(self._ranges, (start, end, len(self.objects)))
        self.objects.append(loaded)

    def object_at(self, address: int) -> JitObject | None:
        index = bisect_right(self._ranges, address, key=lambda entry: entry[0]) - 1
        if index < 0 or address >= self._ranges[index][1]:
            return None
        return self.objects[self._ranges[index][2]]
