"""A row's source lines and instructions with their shares, from the saved profile alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

from profile_codelet.profiler.model.code import Instruction, Loop, SourceFile
from profile_codelet.profiler.model.diagnosis import LoopAnalysis
from profile_codelet.profiler.model.listing import instructions_in
from profile_codelet.profiler.model.profile import RowRun, Run

_LONGEST_GAP_LINES = 6
"""Lines without code are shown where they join two with code that are no further apart."""


@dataclass(frozen=True)
class AnnotatedLine:
    """`text` is None where the profile lacks the source, `share_pct` where the line has no code."""

    file: str
    line: int
    text: str | None
    share_pct: float | None


@dataclass(frozen=True)
class AnnotatedInstruction:
    """`marks` say what the loop analysis saw in it, such as `chain` or `spill`."""

    address: int
    text: str
    file: str | None
    line: int | None
    share_pct: float
    marks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Annotation:
    """The instructions' shares add up to 100, unless the row has no samples.

    `stale_files` were edited after the build, so their text may not match the lines.
    """

    lines: tuple[AnnotatedLine, ...]
    instructions: tuple[AnnotatedInstruction, ...]
    stale_files: tuple[str, ...] = ()


class Annotator:
    """Annotates rows of one run. What they need of a function is gathered once.

    An older profile does not say what is cold. People are then shown no such mark; `for_export`
    keeps the one that scripts have had for it, but only on code without any sample.
    """

    def __init__(self, run: Run, for_export: bool = False) -> None:
        self._code = run.trace.code
        self._cpu_s: dict[int, dict[int, float]] = defaultdict(dict)
        for heat in run.diagnosis.heat:
            self._cpu_s[heat.function].update(zip(heat.addresses, heat.cpu_s, strict=False))
        self._loops: dict[tuple[int, int], list[Loop]] = defaultdict(list)
        for index, sampled in enumerate(self._code.functions):
            for loop in sampled.function.all_loops():
                self._loops[index, loop.id].append(loop)
        self._marks: dict[tuple[int, int], list[str]] = defaultdict(list)
        for analysis in run.diagnosis.loops:
            cold = (
                self._unsampled(analysis) if for_export and analysis.cold is None else analysis.cold
            )
            for address, mark in _marks(analysis, cold or ()):
                self._marks[analysis.function, address].append(mark)

    def annotate(self, figures: RowRun) -> Annotation:
        """Empty for a row whose instructions the profile does not hold."""
        timed = [
            (key.function, entry, self._cpu_s[key.function].get(entry.address, 0.0))
            for key in figures.code
            for entry in self._listing(key.function, key.loop)
        ]
        total_s = sum(cpu_s for _, _, cpu_s in timed)
        instructions = tuple(
            AnnotatedInstruction(
                entry.address,
                " ".join(entry.text.split()),
                entry.file,
                entry.line,
                100 * cpu_s / total_s if total_s else 0.0,
                tuple(dict.fromkeys(self._marks.get((function, entry.address), ()))),
            )
            for function, entry, cpu_s in timed
        )
        sources = self._code.sources
        lines = tuple(_lines(instructions, sources))
        files = dict.fromkeys(line.file for line in lines)
        stale = tuple(file for file in files if file in sources and sources[file].stale)
        return Annotation(lines, instructions, stale)

    def _unsampled(self, analysis: LoopAnalysis) -> Iterator[int]:
        """The stretches off the hot path in which no time was seen."""
        listing = self._listing(analysis.function, analysis.loop)
        path, cpu_s = set(analysis.cost.path), self._cpu_s[analysis.function]
        for is_on_path, group in groupby((it.address for it in listing), key=path.__contains__):
            stretch = list(group)
            if not is_on_path and not any(map(cpu_s.get, stretch)):
                yield from stretch

    def _listing(self, function: int, loop_id: int | None) -> Iterable[Instruction]:
        sampled = self._code.functions[function]
        if loop_id is None:
            return sampled.listing
        loops = (inner for loop in self._loops[function, loop_id] for inner in loop.walk())
        return instructions_in(sampled, sorted(part for loop in loops for part in loop.ranges))


def _marks(analysis: LoopAnalysis, cold: Iterable[int]) -> Iterator[tuple[int, str]]:
    cost = analysis.cost
    groups: list[tuple[str, Iterable[int]]] = [
        ("cold", cold),
        ("spill", cost.spills),
        ("chain", cost.chain.addresses if cost.chain and cost.chain.cycles > 1 else ()),
        *(
            (stream.pattern.replace("_", " "), stream.addresses)
            for stream in cost.streams
            if stream.pattern != "contiguous"
        ),
    ]
    return ((address, mark) for mark, addresses in groups for address in set(addresses))


def _lines(
    instructions: Iterable[AnnotatedInstruction], sources: Mapping[str, SourceFile]
) -> Iterator[AnnotatedLine]:
    """The hottest file comes first."""
    shares: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for entry in instructions:
        if entry.file and entry.line:
            shares[entry.file][entry.line] += entry.share_pct
    for file in sorted(shares, key=lambda file: -sum(shares[file].values())):
        texts = sources[file].lines if file in sources else {}
        previous = None
        for line, share_pct in sorted(shares[file].items()):
            if previous is not None and line - previous <= _LONGEST_GAP_LINES:
                between = (number for number in range(previous + 1, line) if number in texts)
                yield from (AnnotatedLine(file, number, texts[number], None) for number in between)
            yield AnnotatedLine(file, line, texts.get(line), share_pct)
            previous = line
