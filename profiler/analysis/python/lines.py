"""A run's time by the user's Python lines, by package, and by the function being compiled."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from profile_codelet.profiler.analysis.python.packages import Packages
from profile_codelet.profiler.model.profile import CodeKey, Trace
from profile_codelet.profiler.model.python import (
    LEAST_LEADING_PCT,
    NO_PYTHON,
    Compilation,
    LineKey,
    PackageShare,
    PythonFigures,
    PythonLine,
    PythonStacks,
    RowShare,
)
from profile_codelet.profiler.model.recording import PAGE_FAULTS
from profile_codelet.profiler.runtimes.cpython.ownership import STANDARD_LIBRARY, package_of

INTERPRETER, NATIVE, KERNEL = range(3)
_INSTALLED_PROGRAM_SHARE = 0.5
_NAMELESS = ("<lambda>", "<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


@dataclass
class _LineSums:
    parts_s: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    by_row_s: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    functions: set[str] = field(default_factory=set)
    inclusive_s: float = 0.0
    elapsed_s: float = 0.0
    hits: int = 0
    faults: float = 0.0


def part_of_function(trace: Trace) -> list[int]:
    """For each function of the CodeMap: INTERPRETER, NATIVE or KERNEL."""
    modules = trace.recording.modules
    return [
        KERNEL
        if modules[it.module].kind == "kernel"
        else (INTERPRETER if it.category == "Python" else NATIVE)
        for it in trace.code.functions
    ]


def seconds_by_frame(trace: Trace) -> dict[int, float]:
    seconds: defaultdict[int, float] = defaultdict(float)
    for sample in trace.recording.samples:
        seconds[sample.frame] += sample.cpu_s
    return seconds


def python_figures(trace: Trace, row_of: Mapping[CodeKey, int]) -> PythonFigures | None:
    stacks, by_frame = trace.recording.python, seconds_by_frame(trace)
    if stacks is None or not (cpu_s := sum(by_frame.values())):
        return None
    lines = _lines(trace, _sums_by_line(trace, stacks, by_frame, row_of), 100 / cpu_s)
    return PythonFigures(
        tuple(sorted(lines, key=lambda it: (-it.share_pct, -it.inclusive_pct, it.file, it.line))),
        tuple(_packages(trace, stacks, by_frame, 100 / cpu_s)),
        tuple(_compilations(trace, stacks, by_frame, 100 / cpu_s)),
    )


def installed_program_notes(trace: Trace, figures: PythonFigures | None) -> Iterator[str]:
    """For a program that is itself an installed package."""
    stacks = trace.recording.python
    if not (stacks and figures and figures.packages):
        return
    if sum(it.share_pct for it in figures.lines) >= LEAST_LEADING_PCT:
        return
    by_package: defaultdict[str | None, float] = defaultdict(float)
    for frame, seconds in seconds_by_frame(trace).items():
        stack = trace.recording.frames[frame].python
        if stacks.activities[stack] == "library":
            names = [package_of(it.file) for it in stacks.places_on(stack)]
            installed = (it for it in reversed(names) if it not in (None, STANDARD_LIBRARY))
            by_package[next(installed, None)] += seconds
    name = max(by_package, key=by_package.__getitem__, default=None)
    if name and by_package[name] >= _INSTALLED_PROGRAM_SHARE * sum(by_package.values()):
        yield f"Hardly any Python of your own ran. For the lines of {name}, add --own {name}."


def function_name(qualified: str) -> str:
    """`step` for `run.<locals>.step`. A lambda or a comprehension is part of its function."""
    scopes = qualified.split(".<locals>.")
    return next((it for it in reversed(scopes) if not it.endswith(_NAMELESS)), "<module>")


def _sums_by_line(
    trace: Trace,
    stacks: PythonStacks,
    by_frame: Mapping[int, float],
    row_of: Mapping[CodeKey, int],
) -> dict[LineKey, _LineSums]:
    recording, parts = trace.recording, part_of_function(trace)
    sums: defaultdict[LineKey, _LineSums] = defaultdict(_LineSums)
    by_stack: defaultdict[int, float] = defaultdict(float)
    sums_of_frame: dict[int, _LineSums] = {}
    for index, frame in enumerate(recording.frames):
        if (own := stacks.own_frames[frame.python]) != NO_PYTHON:
            line = sums_of_frame[index] = sums[stacks.place_of(own).key]
            if seconds := by_frame.get(index):
                place = trace.code.places[index]
                line.parts_s[parts[place.function]] += seconds
                line.by_row_s[row_of[CodeKey(place.function, place.loop)]] += seconds
                by_stack[own] += seconds
    for sample in recording.samples:
        if found := sums_of_frame.get(sample.frame):
            found.hits += sample.hits
            found.elapsed_s += sample.elapsed_s
    for amount in recording.amounts.get(PAGE_FAULTS, ()):
        if found := sums_of_frame.get(amount.frame):
            found.faults += amount.value
    for stack, seconds in by_stack.items():
        own_places = [it for it in stacks.places_on(stack) if it.role == "own"]
        for key in {it.key for it in own_places}:
            sums[key].inclusive_s += seconds
        for where in own_places:
            sums[where.key].functions.add(where.function)
    return sums


def _lines(trace: Trace, sums: Mapping[LineKey, _LineSums], to_pct: float) -> Iterator[PythonLine]:
    recording = trace.recording
    for (file, number), line in sums.items():
        if not line.inclusive_s:
            continue
        source, rows = trace.code.sources.get(file), line.by_row_s
        yield PythonLine(
            file,
            number,
            function_name(min(line.functions, key=lambda it: (len(it), it))),
            sum(line.parts_s) * to_pct,
            line.parts_s[INTERPRETER] * to_pct,
            line.parts_s[NATIVE] * to_pct,
            line.parts_s[KERNEL] * to_pct,
            tuple(RowShare(it, rows[it] * to_pct) for it in sorted(rows, key=lambda r: -rows[r])),
            inclusive_pct=line.inclusive_s * to_pct,
            elapsed_pct=100 * line.elapsed_s / recording.wall_s if recording.wall_s else 0.0,
            samples=line.hits,
            page_faults=line.faults if PAGE_FAULTS in recording.amounts else None,
            text=source.lines.get(number) if source and not source.stale else None,
        )


def _packages(
    trace: Trace, stacks: PythonStacks, by_frame: Mapping[int, float], to_pct: float
) -> Iterator[PackageShare]:
    frames = trace.recording.frames
    in_python_s = sum(it for frame, it in by_frame.items() if frames[frame].python != NO_PYTHON)
    if in_python_s * to_pct < LEAST_LEADING_PCT or all(
        it.role == "compiled" for it in stacks.places
    ):
        return
    packages, parts = Packages(trace, stacks), part_of_function(trace)
    sums: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
    for frame, seconds in by_frame.items():
        sums[packages.of(frame)][parts[trace.code.places[frame].function]] += seconds * to_pct
    for name in sorted(sums, key=lambda it: -sum(sums[it])):
        yield PackageShare(name, sum(sums[name]), *sums[name])


def _compilations(
    trace: Trace, stacks: PythonStacks, by_frame: Mapping[int, float], to_pct: float
) -> Iterator[Compilation]:
    sums: defaultdict[tuple[str, str], float] = defaultdict(float)
    for frame, seconds in by_frame.items():
        stack = trace.recording.frames[frame].python
        if stack != NO_PYTHON and (place := stacks.place_of(stack)).role == "compiled":
            sums[place.function, place.file] += seconds
    for (function, file), seconds in Counter(sums).most_common():
        name = function_name(function) if function else None
        yield Compilation(name, file or None, seconds, seconds * to_pct)
