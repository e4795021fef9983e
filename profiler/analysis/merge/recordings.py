"""What merging ranks and joining repeats have in common."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from profile_codelet.profiler.analysis.merge.code import CodeUnion
from profile_codelet.profiler.model.profile import Subject
from profile_codelet.profiler.model.recording import (
    EVENT_PREFIX,
    PAGE_FAULTS,
    Amount,
    Pace,
    Recording,
)
from profile_codelet.profiler.model.work import WorkCount


def common_recording(recordings: Sequence[Recording], union: CodeUnion, parts: str) -> Recording:
    """Of recordings that were renumbered for the whole, which are its `parts`: ranks or repeats.

    The caller sets the threads and times.
    """
    partial = _partly_counted(recordings)
    warnings = [text for recording in recordings for text in recording.warnings]
    warnings += [
        f"Only {count} of the {len(recordings)} {parts} counted {_event_name(name)}, so there is "
        "no count for the whole."
        for name, count in partial.items()
    ]
    amounts: defaultdict[str, list[Amount]] = defaultdict(list)
    for recording in recordings:
        for name, each in recording.amounts.items():
            amounts[name] += each
    return replace(
        recordings[0],
        sampler=", ".join(dict.fromkeys(recording.sampler for recording in recordings)),
        event=", ".join(dict.fromkeys(recording.event for recording in recordings)),
        modules=union.modules,
        frames=union.frames,
        python=union.python,
        samples=tuple(sample for recording in recordings for sample in recording.samples),
        amounts={name: tuple(each) for name, each in amounts.items() if name not in partial},
        work=_common_work(recordings),
        has_stacks=any(recording.has_stacks for recording in recordings),
        lost=sum(recording.lost for recording in recordings),
        throttled=sum(recording.throttled for recording in recordings),
        warnings=tuple(dict.fromkeys(warnings)),
        pace=_mean_pace([recording.pace for recording in recordings if recording.pace]),
    )


def _partly_counted(recordings: Sequence[Recording]) -> dict[str, int]:
    """The events that some lack, with how many have each. `split_idle` checks its own amounts."""
    counts = Counter(name for recording in recordings for name in recording.amounts)
    events = (name for name in counts if name == PAGE_FAULTS or name.startswith(EVENT_PREFIX))
    return {name: counts[name] for name in events if counts[name] < len(recordings)}


def _event_name(amount: str) -> str:
    return "page faults" if amount == PAGE_FAULTS else amount.removeprefix(EVENT_PREFIX)


def _common_work(recordings: Sequence[Recording]) -> tuple[WorkCount, ...] | None:
    if all(recording.work is None for recording in recordings):
        return None
    return tuple(count for recording in recordings for count in recording.work or ())


def _mean_pace(paces: Sequence[Pace]) -> Pace | None:
    if not paces:
        return None
    error = math.hypot(*(pace.error for pace in paces)) / len(paces)
    return Pace(fmean(pace.work_ns for pace in paces), error)


def common_subject(subjects: Sequence[Subject], notes: Sequence[str] = ()) -> Subject:
    failures = [subject.exit_status for subject in subjects if subject.exit_status]
    clocks_ghz = [subject.clock_ghz for subject in subjects if subject.clock_ghz]
    return replace(
        subjects[0],
        ceilings=next(
            (subject.ceilings for subject in reversed(subjects) if subject.ceilings), None
        ),
        clock_ghz=fmean(clocks_ghz) if clocks_ghz else None,
        exit_status=failures[0] if failures else subjects[0].exit_status,
        complete=all(subject.complete for subject in subjects),
        notes=tuple(dict.fromkeys([*(note for it in subjects for note in it.notes), *notes])),
    )
