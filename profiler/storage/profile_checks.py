"""Checks that a loaded profile's indices and nesting hold, so that no report trips over them."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple

from profile_codelet.profiler.model.code import Loop
from profile_codelet.profiler.model.profile import Profile, Row, RowRun, Run, Subject, Trace
from profile_codelet.profiler.model.python import NO_PYTHON, PythonStacks
from profile_codelet.profiler.model.recording import (
    NO_THREAD,
    UNFOLLOWED,
    Amount,
    Recording,
    SampleGroup,
)
from profile_codelet.profiler.model.summary import Summary
from profile_codelet.profiler.model.work import LoopBody, Work, WorkCount
from profile_codelet.profiler.storage.profile_values import ROUNDING, impossible_values

MOST_LOOP_DEPTH = 200
MOST_BITS = 1 << 16


class DamageError(ValueError):
    """The file has the right types, and its contents contradict one another."""


def check_trace(trace: Trace) -> None:
    check_values(trace)
    _check_trace(trace)


def check_values(root: object) -> None:
    for fault in impossible_values(root):
        raise DamageError(fault)


def _check_trace(trace: Trace) -> None:
    recording, code = trace.recording, trace.code
    slices, frames = len(recording.serial_s), recording.frames
    _require(recording.wall_s >= 0 and recording.slice_s > 0 and slices > 0, "it has no time axis")
    covered_s = (slices - 1) * recording.slice_s, slices * recording.slice_s
    _require(covered_s[0] / 2 <= recording.wall_s <= covered_s[1] * 2, "its slices miss its length")
    if pace := recording.pace:
        _require(0.5 < pace.work_ns < 1e12 and 0 <= pace.error < 100, "its pace is impossible")
    _require(len(code.places) == len(frames), "a frame has no place in the code")
    _require(all(UNFOLLOWED <= it.caller < i for i, it in enumerate(frames)), "a stack is circular")
    modules = [it.module for it in frames] + [it.module for it in code.functions]
    _require_within(modules, len(recording.modules), "module")
    _require_within(trace.repeat_slices, slices, "time slice")
    _require(bool(trace.repeat_slices), "it has no run")
    sums: list[Sequence[SampleGroup | Amount]] = [recording.samples, *recording.amounts.values()]
    for each in filter(None, sums):
        columns = list(zip(*each, strict=True))
        _check_indices(recording, *columns[:3])
        _require(min(map(min, columns[3:])) >= 0, "a sample is negative")
    _check_python(recording)
    if recording.work:
        _check_work_counts(recording, recording.work)
    _check_ceilings(trace.subject)
    known = _code_keys(trace)
    _require(all((it.function, it.loop) in known for it in code.places), "a loop is missing")
    for index, sampled in enumerate(code.functions):
        ids = [it.loop for it in sampled.remarks or ()]
        ids += [it.part_of for it in sampled.function.all_loops() if it.part_of is not None]
        _require(all((index, it) in known for it in ids), "a loop that is referred to is missing")
    if codelet := trace.subject.codelet:
        counts = codelet.repetitions_by_repeat
        _require(len(counts) == len(trace.repeat_slices), "the repeats don't add up")
        _require(codelet.median_s > 0 and min(counts) > 0, "the codelet has no repetition")


def _check_python(recording: Recording) -> None:
    stacks = recording.python or PythonStacks((), ())
    frames = stacks.frames
    _require(all(NO_PYTHON <= it.caller < i for i, it in enumerate(frames)), "a stack is circular")
    _require_within((it.place for it in frames), len(stacks.places), "Python line")
    used = (it.python for it in recording.frames)
    _require_within(used, len(frames), "Python frame", least=NO_PYTHON)


def _check_indices(
    recording: Recording, threads: Iterable[int], slices: Iterable[int], frames: Iterable[int]
) -> None:
    _require_within(threads, len(recording.threads), "thread", least=NO_THREAD)
    _require_within(slices, len(recording.serial_s), "time slice")
    _require_within(frames, len(recording.frames), "frame")


def _check_work_counts(recording: Recording, counts: Sequence[WorkCount]) -> None:
    _check_indices(recording, *list(zip(*counts, strict=True))[:3])
    # Not even rounding may leave it below zero, since its root is taken.
    _require(min(it.variance for it in counts) >= 0, "a variance is negative")
    for it in counts:
        _check_body(it.body)


def _check_work(work: Work) -> None:
    _require(work.uncounted_pct <= 100 + ROUNDING, "more than a row's time is uncounted")
    _check_body(work.body)


def _check_body(body: LoopBody | None) -> None:
    if body:
        _require(max(body.element_bits, body.vector_bits) <= MOST_BITS, "a vector is too wide")


def _check_ceilings(subject: Subject) -> None:
    _require(subject.clock_ghz is None or subject.clock_ghz > 0, "its clock stands still")
    _require(not subject.ceilings or subject.ceilings.is_sound, "its ceilings are impossible")


def check_profile(profile: Profile) -> None:
    check_values(profile)
    _check_tree(profile.rows, len(profile.runs))
    for index, run in enumerate(profile.runs):
        _check_trace(run.trace)
        _check_run(run, [figures for row in profile.rows if (figures := row.runs[index])])
        linked = [node.row for node in run.stacks if node.row is not None]
        linked += [it.row for line in (run.python.lines if run.python else ()) for it in line.rows]
        recording = run.trace.recording
        places = recording.python.places if recording.python and recording.has_stacks else ()
        in_stacks = (node.python for node in run.stacks if node.python is not None)
        _require_within(in_stacks, len(places), "Python line")
        for row in profile.rows:
            if figures := row.runs[index]:
                calls = (*figures.callers, *figures.callees, *figures.calling_loops)
                linked += [call.row for call in calls]
        _require_within(linked, len(profile.rows), "row")


def _check_tree(rows: Sequence[Row], runs: int) -> None:
    ancestors: list[int] = []
    for index, row in enumerate(rows):
        _require_depth(row.depth)
        _require(row.id == index and 0 <= row.depth <= len(ancestors), "rows are out of order")
        del ancestors[row.depth :]
        _require(row.parent == (ancestors[-1] if ancestors else None), "rows are out of order")
        _require(len(row.runs) == runs and len(row.changes) in (0, runs), "a row lacks a run")
        is_plain = not (row.irreducible or row.part or row.part_of is not None)
        _require(row.kind == "loop" or is_plain, "a function is marked as a loop")
        ancestors.append(index)


def _check_run(run: Run, figures: Sequence[RowRun]) -> None:
    for work in filter(None, (it.work for it in figures)):
        _check_work(work)
    known = _code_keys(run.trace)
    named: list[tuple[int, int | None]] = [key for it in figures for key in it.code]
    diagnosis = run.diagnosis
    named += [(it.function, it.loop) for it in diagnosis.findings if it.function is not None]
    named += [key for it in diagnosis.findings for key in it.loops]
    named += [(it.function, it.loop) for it in diagnosis.loops]
    named += [(it.function, it.loop) for it in diagnosis.verdicts]
    ranks = (it.finding for it in diagnosis.verdicts if it.finding is not None)
    _require_within(ranks, len(diagnosis.findings), "finding")
    _require((diagnosis.combined_gain_pct or 0) <= 100 + ROUNDING, "it gains more than all")
    if run.summary:
        _check_summary(run.summary)
    named += [(it.function, None) for it in diagnosis.heat]
    _require(all(len(it.addresses) == len(it.cpu_s) for it in diagnosis.heat), "heat is cut off")
    streams = (stream for it in diagnosis.loops for stream in it.cost.streams)
    strides = (it.stride_bytes for it in streams if it.pattern == "strided")
    _require(None not in strides, "a stride is missing")
    if roof := diagnosis.roofline:
        _require(roof.ceiling_gflops > 0, "its roofline has no ceiling")
    _require(known.issuperset(named), "a row's code is missing")
    _require(
        all(node.parent is None or 0 <= node.parent < i for i, node in enumerate(run.stacks)),
        "a stack is circular",
    )


def _check_summary(summary: Summary) -> None:
    shares = [summary.runtime_cpu_pct, summary.rate and summary.rate.counted_pct]
    shares += astuple(summary.vectors) if summary.vectors else ()
    shares += [sum(astuple(summary.elapsed))] if summary.elapsed else []
    _require(all((it or 0) <= 100 + ROUNDING for it in shares), "a share is more than all")


def _code_keys(trace: Trace) -> set[tuple[int, int | None]]:
    keys: set[tuple[int, int | None]] = set()
    for index, sampled in enumerate(trace.code.functions):
        keys.add((index, None))
        level: Sequence[Loop] = sampled.function.loops
        depth = 0
        while level:
            _require_depth(depth := depth + 1)
            keys.update((index, loop.id) for loop in level)
            level = [child for loop in level for child in loop.children]
    return keys


def _require_depth(depth: int) -> None:
    _require(depth <= MOST_LOOP_DEPTH, f"loops nest deeper than the limit of {MOST_LOOP_DEPTH}")


def _require_within(indices: Iterable[int], count: int, noun: str, least: int = 0) -> None:
    _require(all(least <= index < count for index in set(indices)), f"a {noun} is missing")


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise DamageError(fault)
