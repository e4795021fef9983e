"""A row's source lines and instructions with their shares, from the saved profile alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from profile_codelet.profiler.model.annotation import (
    AnnotatedInstruction,
    AnnotatedLine,
    Annotation,
    instructions_in,
)
from profile_codelet.profiler.model.code import Instruction, SampledFunction, SourceFile
from profile_codelet.profiler.model.diagnosis import LoopAnalysis
from profile_codelet.profiler.model.profile import RowRun, Run

_LONGEST_GAP_LINES = 6
"""Lines without code are shown where they join two with code that are no further apart."""


def annotate_row(run: Run, figures: RowRun) -> Annotation:
    """Empty for a row whose instructions the profile does not hold."""
    timed = list(_timed_instructions(run, figures))
    total_s = sum(cpu_s for _, cpu_s, _ in timed)
    instructions = tuple(
        AnnotatedInstruction(
            entry.address,
            " ".join(entry.text.split()),
            entry.file,
            entry.line,
            100 * cpu_s / total_s if total_s else 0.0,
            marks,
        )
        for entry, cpu_s, marks in timed
    )
    sources = run.trace.code.sources
    lines = tuple(_lines(instructions, sources))
    files = dict.fromkeys(line.file for line in lines)
    stale = tuple(file for file in files if file in sources and sources[file].stale)
    return Annotation(lines, instructions, stale)


def _timed_instructions(
    run: Run, figures: RowRun
) -> Iterator[tuple[Instruction, float, tuple[str, ...]]]:
    for index, loop_id in figures.code:
        cpu_s = {
            address: seconds
            for heat in run.diagnosis.heat
            if heat.function == index
            for address, seconds in zip(heat.addresses, heat.cpu_s, strict=False)
        }
        function = run.trace.code.functions[index]
        marks = _marks(function, (one for one in run.diagnosis.loops if one.function == index))
        for entry in _listing(function, loop_id):
            yield entry, cpu_s.get(entry.address, 0.0), tuple(marks.get(entry.address, ()))


def _listing(function: SampledFunction, loop_id: int | None) -> Iterable[Instruction]:
    if loop_id is None:
        return function.listing
    loops = (loop for loop in function.function.all_loops() if loop.id == loop_id)
    ranges = [part for loop in loops for inner in loop.walk() for part in inner.ranges]
    return instructions_in(function, sorted(ranges))


def _marks(function: SampledFunction, analyses: Iterable[LoopAnalysis]) -> dict[int, list[str]]:
    marks: dict[int, list[str]] = defaultdict(list)
    for analysis in analyses:
        cost = analysis.cost
        everything = {entry.address for entry in _listing(function, analysis.loop)}
        groups: list[tuple[str, Iterable[int]]] = [
            ("cold", everything.difference(cost.path)),
            ("spill", cost.spills),
            ("chain", cost.chain.addresses if cost.chain and cost.chain.cycles > 1 else ()),
            *(
                (stream.pattern.replace("_", " "), stream.addresses)
                for stream in cost.streams
                if stream.pattern != "contiguous"
            ),
        ]
        for mark, addresses in groups:
            for address in set(addresses):
                marks[address].append(mark)
    return marks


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
