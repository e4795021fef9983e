"""Lays repeated runs of one program end to end."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from profile_codelet.profiler.analysis.merge.code import CodeUnion
from profile_codelet.profiler.analysis.merge.recordings import common_recording, common_subject
from profile_codelet.profiler.model.profile import CodeletRun, Trace
from profile_codelet.profiler.model.recording import Recording, Thread


def join_repeats(traces: Sequence[Trace]) -> Trace:
    """The n-th thread of every run counts as one thread, so that four threads stay four."""
    if len(traces) == 1:
        return traces[0]
    recordings = [trace.recording for trace in traces]
    wall_s = sum(recording.wall_s for recording in recordings)
    serial_s = tuple(seconds for recording in recordings for seconds in recording.serial_s)
    union = CodeUnion()
    threads: list[Thread] = []
    moved = []
    starts = [0]
    for trace in traces:
        frames = union.add(trace)
        threads += trace.recording.threads[len(threads) :]
        moved.append(_moved(trace.recording, frames, starts[-1]))
        starts.append(starts[-1] + len(trace.recording.serial_s))
    recording = replace(
        common_recording(moved, union, "repeats"),
        wall_s=wall_s,
        slice_s=wall_s / len(serial_s),
        serial_s=serial_s,
        threads=tuple(replace(thread, ended_s=wall_s) for thread in threads),
    )
    codelets = [trace.subject.codelet for trace in traces if trace.subject.codelet]
    subject = replace(
        common_subject([trace.subject for trace in traces]),
        codelet=_joined_codelet(codelets) if codelets else None,
    )
    return Trace(subject, recording, union.code_map(), tuple(starts[:-1]))


def _moved(recording: Recording, frames: Sequence[int], first_slice: int) -> Recording:
    return recording.renumbered(lambda thread, part, at: (thread, part + first_slice, frames[at]))


def _joined_codelet(runs: Sequence[CodeletRun]) -> CodeletRun:
    def counted(counts: list[int | None]) -> int | None:
        return None if None in counts else sum(filter(None, counts))

    errors = [run.relative_error for run in runs if run.relative_error is not None]
    return replace(
        runs[0],
        repetitions_by_repeat=tuple(count for run in runs for count in run.repetitions_by_repeat),
        median_s=median(run.median_s for run in runs),
        quartiles_s=(
            median(run.quartiles_s[0] for run in runs),
            median(run.quartiles_s[1] for run in runs),
        ),
        relative_error=max(errors, default=None),
        cycles=counted([run.cycles for run in runs]),
        instructions=counted([run.instructions for run in runs]),
    )
