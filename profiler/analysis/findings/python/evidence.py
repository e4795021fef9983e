"""What ran beneath some of the user's lines, as the rules see it."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

from profile_codelet.profiler.analysis.findings.program import Program
from profile_codelet.profiler.analysis.findings.python.syntax import Script, own_expressions
from profile_codelet.profiler.analysis.python.lines import (
    INTERPRETER,
    KERNEL,
    NATIVE,
    function_name,
    part_of_function,
)
from profile_codelet.profiler.model.diagnosis import Finding
from profile_codelet.profiler.model.python import NO_PYTHON, LineKey, PythonPlace, PythonStacks
from profile_codelet.profiler.runtimes.cpython.ownership import package_of

LEAST_SAMPLES = 15
_LEAST_LINE_PCT = 0.5


class Cell(NamedTuple):
    """The time of one Python stack in one function, in its loops or outside them."""

    stack: int
    function: str
    package: str | None  # That the function's module was installed with.
    part: int
    is_in_loop: bool
    cpu_s: float
    elapsed_s: float
    hits: int


class Lines:
    """A run's Python stacks, without imports and compilation."""

    def __init__(self, program: Program, stacks: PythonStacks) -> None:
        self.program, self.stacks = program, stacks
        self.script = cache(lambda file: Script.of(program.code.sources.get(file)))
        self.path = cache(lambda stack: list(stacks.places_on(stack)))
        self._cells = _cells_by_stack(program, stacks)

    @cached_property
    def hot(self) -> list["Usage"]:
        """Each line's own time, the largest first."""
        by_line: defaultdict[LineKey, list[Cell]] = defaultdict(list)
        for stack, cells in self._cells.items():
            by_line[self.own_place(stack).key] += cells
        usages = (Usage(self, cells) for cells in by_line.values())
        least_s = _LEAST_LINE_PCT / 100 * self.program.run.cpu_s
        return sorted((it for it in usages if it.cpu_s >= least_s), key=lambda it: -it.cpu_s)

    def within(self, file: str, numbers: Container[int]) -> "Usage":
        """With the user's functions that these lines call."""
        stacks = (
            stack
            for stack in self._cells
            if any(it.file == file and it.line in numbers for it in self.path(stack))
        )
        return Usage(self, [cell for stack in stacks for cell in self._cells[stack]])

    def own_place(self, stack: int) -> PythonPlace:
        return self.stacks.place_of(self.stacks.own_frames[stack])

    def library_frames(self, stack: int) -> list[PythonPlace]:
        """Those beneath the user's line, the outermost first."""
        path = self.path(stack)
        return path[: next(at for at, it in enumerate(path) if it.role == "own")][::-1]

    def is_in_loop(self, place: PythonPlace) -> bool:
        script = self.script(place.file) if place.role == "own" else None
        return bool(script and script.loops(place.line))


@dataclass
class Usage:
    lines: Lines
    cells: list[Cell]

    @cached_property
    def cpu_s(self) -> float:
        return sum(it.cpu_s for it in self.cells)

    @property
    def hits(self) -> int:
        return sum(it.hits for it in self.cells)

    @property
    def share_pct(self) -> float:
        """Of the quiet time, as in `Program.share_pct`."""
        program = self.lines.program
        if program.is_crowded or program.quiet_wall_s <= 0:
            return 100 * self.cpu_s / program.run.cpu_s * program.running_share
        return 100 * sum(it.elapsed_s for it in self.cells) / program.quiet_wall_s

    @cached_property
    def places(self) -> list[PythonPlace]:
        """The user's lines, the hottest first."""
        seconds: defaultdict[LineKey, float] = defaultdict(float)
        found: dict[LineKey, PythonPlace] = {}
        for it in self.cells:
            place = self.lines.own_place(it.stack)
            seconds[found.setdefault(place.key, place).key] += it.cpu_s
        return [found[key] for key, _ in Counter(seconds).most_common()]

    @property
    def script(self) -> Script | None:
        """Of the hottest line, as are the next two."""
        return self.lines.script(self.places[0].file)

    @property
    def statement(self) -> ast.stmt | None:
        return self.script.statement(self.places[0].line) if self.script else None

    @property
    def expressions(self) -> list[ast.AST]:
        return own_expressions(self.statement) if self.statement else []

    @property
    def is_repeated(self) -> bool:
        """Whether most of it ran in a loop of the user's, or was called from one."""
        lines = self.lines
        in_loop = cache(lambda stack: any(map(lines.is_in_loop, lines.path(stack))))
        return self.fraction(lambda it: in_loop(it.stack)) > 0.5

    @property
    def interpreter(self) -> float:
        return self.fraction(lambda it: it.part == INTERPRETER)

    @property
    def kernel(self) -> float:
        return self.fraction(lambda it: it.part == KERNEL)

    @property
    def in_native_loops(self) -> float:
        return self.fraction(lambda it: it.part == NATIVE and it.is_in_loop)

    def only(self, wanted: Callable[[Cell], object]) -> "Usage":
        return Usage(self.lines, list(filter(wanted, self.cells)))

    def fraction(self, wanted: Callable[[Cell], object]) -> float:
        return self.only(wanted).cpu_s / self.cpu_s if self.cpu_s else 0.0

    def in_functions(self, pattern: str) -> "Usage":
        return self.only(lambda it: re.search(pattern, it.function))

    def in_calls(self, pattern: str, depth: int = 0) -> "Usage":
        """Beneath a library's Python frame that matches as `package:function`.

        That is the frame which the user's line calls, or with a depth of -1 the innermost.
        """

        @cache
        def matches(stack: int) -> bool:
            frames = self.lines.library_frames(stack)
            name = f"{package_of(frames[depth].file)}:{frames[depth].function}" if frames else ""
            return bool(re.search(pattern, name))

        return self.only(lambda it: matches(it.stack))

    def hottest_function(self) -> str:
        seconds: defaultdict[str, float] = defaultdict(float)
        for it in self.cells:
            seconds[it.function] += it.cpu_s
        return max(seconds, key=seconds.__getitem__)

    def finding(
        self,
        kind: str,
        title: str,
        evidence: str,
        advice: str,
        gain_pct: float,
        caveat: str | None = None,
        check: str | None = None,
        first: Iterable[PythonPlace] = (),
    ) -> Finding:
        """It stands at its lines of any weight, after those that are to come `first`."""
        seconds = Counter[LineKey]()
        for it in self.cells:
            seconds[self.lines.own_place(it.stack).key] += round(1e6 * it.cpu_s)
        least = 1e6 * _LEAST_LINE_PCT / 100 * self.lines.program.run.cpu_s
        places = [*first, *(it for it in self.places if seconds[it.key] >= least)] or self.places[
            :1
        ]
        named = {it.key: replace(it, function=function_name(it.function)) for it in places}
        lines = tuple(named.values())
        return Finding(
            kind, None, None, title, evidence, advice, gain_pct, caveat, check, (), lines
        )


def _cells_by_stack(program: Program, stacks: PythonStacks) -> dict[int, list[Cell]]:
    trace = program.run.trace
    sums: defaultdict[tuple[int, int, bool], list[float]] = defaultdict(lambda: [0.0, 0.0, 0])
    for sample in trace.recording.samples:
        stack, place = trace.recording.frames[sample.frame].python, trace.code.places[sample.frame]
        if stacks.own_frames[stack] != NO_PYTHON and stacks.activities[stack] == "own":
            entry = sums[stack, place.function, place.loop is not None]
            entry[:] = entry[0] + sample.cpu_s, entry[1] + sample.elapsed_s, entry[2] + sample.hits
    parts, cells = part_of_function(trace), defaultdict[int, list[Cell]](list)
    for (stack, index, is_in_loop), (cpu_s, elapsed_s, hits) in sums.items():
        sampled = trace.code.functions[index]
        name, module = sampled.function.name, trace.recording.modules[sampled.module]
        # A library's generated kernel is real work, even where it is unrolled or was not copied.
        is_in_loop |= module.kind == "anonymous"
        package = package_of(module.path)
        cell = Cell(stack, name, package, parts[index], is_in_loop, cpu_s, elapsed_s, int(hits))
        cells[stack].append(cell)
    return cells
