"""Leaves start-up, imports and compilation out of a run."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from profile_codelet.profiler.model.profile import Trace
from profile_codelet.profiler.model.python import NO_PYTHON
from profile_codelet.profiler.model.recording import AWAKE_S, READY_S, Amount, Recording
from profile_codelet.profiler.model.work import WorkCount

_PASSING = ("import", "compiled", "outside")
# A slice with less than this left, and no line of the user's, goes whole, with its waits.
_LEAST_KEPT_SHARE = 0.25
_SCALED = ("hits", "iterations", "bias", "flops", "bytes", "own_s", "cpu_s")


def steady_state(trace: Trace) -> Trace:
    """The wall time loses what they took of it. If they are all there is, nothing is left out."""
    recording = trace.recording
    passes = _passing_frames(trace)
    kept_slices = _kept_slices(recording, passes)
    numbers = {old: new for new, old in enumerate(kept_slices)}
    steady = recording.renumbered(
        lambda thread, part, frame: (
            None if passes[frame] or part not in numbers else (thread, numbers[part], frame)
        )
    )
    whole_s, steady_s = (sum(it.cpu_s for it in each.samples) for each in (recording, steady))
    if len(steady.samples) == len(recording.samples):
        return _noted(trace, "No start-up, imports or compilation were found to leave out.")
    if not any(it.hits for it in steady.samples):
        return _noted(trace, "Nothing is left out: the run is all start-up, imports or compiling.")
    lengths_s = _lengths_s(recording, passes, kept_slices)
    shares = [it / recording.slice_s for it in lengths_s]
    amounts = {name: _shortened(name, each, shares) for name, each in steady.amounts.items()}
    wall_s = max(sum(lengths_s), sum(it.elapsed_s for it in steady.samples))
    steady = replace(
        steady,
        wall_s=wall_s,
        slice_s=wall_s / len(kept_slices),
        serial_s=tuple(recording.serial_s[old] * shares[new] for old, new in numbers.items()),
        amounts=amounts,
        work=recording.work and _steady_work(trace, steady, numbers),
        paging=None,
    )
    starts = (min(bisect_left(kept_slices, it), len(numbers) - 1) for it in trace.repeat_slices)
    note = (
        f"Start-up, imports and compilation are left out: {whole_s - steady_s:.3g} of "
        f"{whole_s:.3g} s of CPU time. The timeline closes the gaps."
    )
    return _noted(replace(trace, recording=steady, repeat_slices=tuple(starts)), note)


def _noted(trace: Trace, note: str) -> Trace:
    """A run that has had them left out before keeps the note of that time."""
    if any(it.startswith("Start-up, imports") for it in trace.subject.notes):
        return trace
    return replace(trace, subject=replace(trace.subject, notes=(*trace.subject.notes, note)))


def _passing_frames(trace: Trace) -> list[bool]:
    stacks, functions = trace.recording.python, trace.code.functions
    return [
        functions[place.function].category == "JIT compile"
        or bool(stacks and stacks.activities[frame.python] in _PASSING)
        for frame, place in zip(trace.recording.frames, trace.code.places, strict=True)
    ]


def _kept_slices(recording: Recording, passes: Sequence[bool]) -> list[int]:
    stacks, count = recording.python, len(recording.serial_s)
    whole_s, kept_s, has_line = [0.0] * count, [0.0] * count, [False] * count
    for it in recording.samples:
        whole_s[it.slice] += it.cpu_s
        if not passes[it.frame]:
            kept_s[it.slice] += it.cpu_s
            own = stacks.own_frames[recording.frames[it.frame].python] if stacks else NO_PYTHON
            has_line[it.slice] |= own != NO_PYTHON and it.hits > 0
    return [n for n in range(count) if has_line[n] or kept_s[n] >= _LEAST_KEPT_SHARE * whole_s[n]]


def _lengths_s(recording: Recording, passes: Sequence[bool], slices: Sequence[int]) -> list[float]:
    passed_s: defaultdict[int, float] = defaultdict(float)
    for it in recording.samples:
        passed_s[it.slice] += it.elapsed_s * passes[it.frame]
    slice_s, wall_s = recording.slice_s, recording.wall_s
    return [max(0.0, min(slice_s, wall_s - n * slice_s) - passed_s[n]) for n in slices]


def _shortened(name: str, amounts: Iterable[Amount], shares: Sequence[float]) -> tuple[Amount, ...]:
    if name not in (AWAKE_S, READY_S):
        return tuple(amounts)
    return tuple(it._replace(value=it.value * shares[it.slice]) for it in amounts)


def _steady_work(
    trace: Trace, steady: Recording, numbers: Mapping[int, int]
) -> tuple[WorkCount, ...]:
    """A function that also ran in an import keeps the part of its counts that its time does."""
    places = trace.code.places
    whole_s: defaultdict[tuple[int, int | None], float] = defaultdict(float)
    kept_s: defaultdict[tuple[int, int | None], float] = defaultdict(float)
    for it in trace.recording.samples:
        whole_s[places[it.frame].function, numbers.get(it.slice)] += it.cpu_s
    for it in steady.samples:
        kept_s[places[it.frame].function, it.slice] += it.cpu_s
    bodies = {count.frame: count.body for count in trace.recording.work or () if count.body}
    counts = []
    for count in steady.work or ():
        key = places[count.frame].function, count.slice
        if share := kept_s[key] / whole_s[key] if whole_s[key] else 1.0:
            values = {name: (it := getattr(count, name)) and it * share for name in _SCALED}
            counts.append(count._replace(**values, body=bodies.pop(count.frame, None)))
    return tuple(counts)
