"""Cuts a stretch of time out of a recorded run."""

from collections.abc import Sequence
from dataclasses import replace

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Trace
from profile_codelet.profiler.model.work import WorkCount


def cut_window(trace: Trace, start_s: float, end_s: float) -> Trace:
    """Times count from the program's start, and move to the nearest edges of slices.

    Splitting a slice would invent where in it the samples fell.
    """
    recording = trace.recording
    delay_s, slice_s, slices = recording.delay_s, recording.slice_s, len(recording.serial_s)
    if start_s >= delay_s + recording.wall_s or end_s <= delay_s:
        raise UserError(
            f"the window from {start_s:g} to {end_s:g} s lies outside the recording, "
            f"which covers {delay_s:.3g} to {delay_s + recording.wall_s:.3g} s"
        )
    first = min(max(round((start_s - delay_s) / slice_s), 0), slices - 1)
    reaches_end = end_s >= delay_s + recording.wall_s
    end = slices if reaches_end else max(round((end_s - delay_s) / slice_s), first + 1)
    cut_s = first * slice_s
    wall_s = min(end * slice_s, recording.wall_s) - cut_s
    inside = recording.renumbered(
        lambda thread, part, frame: (thread, part - first, frame) if first <= part < end else None
    )
    window = replace(
        inside,
        started_unix_s=recording.started_unix_s + cut_s,
        delay_s=delay_s + cut_s,
        wall_s=wall_s,
        paging=None,
        work=recording.work and _work_in(inside.work or (), recording.work, (end - first) / slices),
        serial_s=recording.serial_s[first:end],
        threads=tuple(
            replace(thread, started_s=thread.started_s - cut_s, ended_s=thread.ended_s - cut_s)
            for thread in recording.threads
        ),
    )
    # A codelet's repetitions and counters were taken over the whole run.
    subject = replace(trace.subject, codelet=None)
    return replace(trace, subject=subject, recording=window, repeat_slices=(0,))


def _work_in(
    inside: Sequence[WorkCount], whole: Sequence[WorkCount], share_of_run: float
) -> tuple[WorkCount, ...]:
    """A slice's part of a count rests on the slice's samples, even where the whole is exact."""
    bodies = {count.frame: count.body for count in whole if count.body}
    counts = []
    for count in inside:
        doubt = (1 - share_of_run) * (count.iterations or 0.0) ** 2 / max(1.0, count.hits)
        counts.append(
            count._replace(variance=count.variance + doubt, body=bodies.pop(count.frame, None))
        )
    return tuple(counts)
