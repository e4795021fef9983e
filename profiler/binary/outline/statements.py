"""A source file's loop statements, and which of them hold a line."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

MOST_UNROLLED_TRIPS = 16

_LOOP_DIRECTIVE = re.compile(r"\b(for|do|simd|taskloop|distribute|loop)\b|paralleldo")
_COLLAPSE = re.compile(r"\bcollapse\s*\(\s*(\d+)")
_CHUNKS = re.compile(r"\bschedule\s*\((?!\s*(static|auto)\s*\))")


@dataclass(frozen=True)
class Directive:
    """An OpenMP directive for the loop after it."""

    line: int
    collapsed: int  # The number of loops that it applies to.
    in_chunks: bool  # A thread has a loop over its chunks around the loop itself.

    @staticmethod
    def read(line: int, text: str) -> "Directive | None":
        """`text` follows the `omp`, in lower case."""
        if text.lstrip().startswith(("end", "declare", "ordered")):
            return None
        if not _LOOP_DIRECTIVE.search(text.partition("(")[0]):
            return None
        collapse = _COLLAPSE.search(text)
        return Directive(line, int(collapse[1]) if collapse else 1, bool(_CHUNKS.search(text)))


@dataclass(eq=False)
class LoopStatement:
    """From its keyword in line `first` to the end of its body in `last`."""

    first: int
    last: int
    control: range  # The lines of its condition and step. In a `do ... while` they come last.
    parent: "LoopStatement | None"
    directive: Directive | None = None
    is_short: bool = False  # Its bounds are literals, so it may have been unrolled completely.

    @property
    def line(self) -> int:
        return self.control.start

    @property
    def start(self) -> int:
        return self.directive.line if self.directive else self.first

    def holds(self, line: int) -> bool:
        return self.start <= line <= self.last

    def outward(self) -> Iterator["LoopStatement"]:
        statement: LoopStatement | None = self
        while statement:
            yield statement
            statement = statement.parent

    def collapsed_into(self) -> "LoopStatement":
        """The loop whose `collapse` takes this one in, or else itself."""
        for level, outer in enumerate(self.outward()):
            if outer.directive and outer.directive.collapsed > level:
                return outer
        return self


@dataclass
class Outline:
    """`loops` are in source order.

    `array_statements` are Fortran's that may be loops by themselves, by each of their lines. With
    `branches_at_ends`, the compiler gives a loop's branch its last line, or none.
    """

    loops: Sequence[LoopStatement]
    is_fortran: bool = False
    array_statements: Mapping[int, range] = field(default_factory=dict)
    branches_at_ends: bool = False

    def __post_init__(self) -> None:
        self._starts = [loop.start for loop in self.loops]
        self._loops_by_line = Counter(loop.line for loop in self.loops)

    def around(self, line: int) -> list[LoopStatement]:
        """The loops that hold a line, innermost first."""
        index = bisect_right(self._starts, line) - 1
        return [it for it in self.loops[index].outward() if it.holds(line)] if index >= 0 else []

    def is_alone_on_line(self, loop: LoopStatement) -> bool:
        return self._loops_by_line[loop.line] == 1
