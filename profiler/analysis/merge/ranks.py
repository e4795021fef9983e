"""Sets the ranks of one job side by side on a common clock."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from profile_codelet.profiler.analysis.merge.code import CodeUnion
from profile_codelet.profiler.analysis.merge.elapsed import RankClock, share_elapsed
from profile_codelet.profiler.analysis.merge.recordings import common_recording, common_subject
from profile_codelet.profiler.model.ceilings import Ceilings
from profile_codelet.profiler.model.code import CodeMap
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Subject, Trace
from profile_codelet.profiler.model.recording import NO_THREAD, Recording, Thread
from profile_codelet.profiler.objfile.spinning import helps_to_wait, spins

MOST_SLICES = 100
MOST_NAMED_RANKS = 8


def merge_ranks(traces: Iterable[Trace]) -> Trace:
    """Takes the traces one by one, so that only one copy of the code is held at a time."""
    union = CodeUnion()
    subjects, recordings, frames_by_rank = [], [], []
    for trace in traces:
        frames_by_rank.append(union.add(trace))
        subjects.append(trace.subject)
        recordings.append(trace.recording)
    code = union.code_map()
    offsets_s, clock_notes = _start_offsets_s(recordings)
    wall_s = max(at + recording.wall_s for at, recording in zip(offsets_s, recordings, strict=True))
    slice_s = max(wall_s / MOST_SLICES, *(recording.slice_s for recording in recordings))
    slices = max(1, math.ceil(wall_s / slice_s - 1e-9))
    waits = _waiting_frames(union, code)
    clocks = [
        RankClock(recording, [waits[frame] for frame in frames], offset_s, slice_s, slices)
        for recording, frames, offset_s in zip(recordings, frames_by_rank, offsets_s, strict=True)
    ]
    serial_s = share_elapsed(clocks, slices)
    threads: list[Thread] = []
    moved = []
    for position, clock in enumerate(clocks):
        moved.append(_moved_recording(clock, frames_by_rank[position], len(threads)))
        threads += [_moved_thread(it, position, clock.offset_s) for it in clock.recording.threads]
    recording = replace(
        common_recording(moved, union, "ranks"),
        started_unix_s=min(recording.started_unix_s for recording in recordings),
        wall_s=wall_s,
        slice_s=slice_s,
        serial_s=serial_s,
        threads=tuple(threads),
    )
    ranks = _checked_ranks(recordings)
    notes = [*clock_notes, *_missing_rank_notes(ranks)]
    if len({subject.title.split(" ")[0] for subject in subjects}) > 1:
        notes.append("The merged profiles are of different programs.")
    if len({subject.cpu for subject in subjects}) > 1:
        notes.append("The ranks ran on different CPUs, so no one machine's ceilings apply.")
    hosts = {subject.host: subject.cpu_quota for subject in subjects}
    # Ranks on one host are taken to share a quota, as they do in a container.
    quotas = list(filter(None, hosts.values()))
    subject = replace(
        common_subject(subjects, notes),
        host=subjects[0].host if len(hosts) == 1 else f"{len(hosts)} hosts",
        cpu=", ".join(dict.fromkeys(subject.cpu for subject in subjects)),
        ceilings=_shared_ceilings(subjects),
        codelet=None,
        cpu_quota=sum(quotas) if len(quotas) == len(hosts) else None,
        ranks=sum(subject.ranks or 1 for subject in subjects),
    )
    return Trace(subject, recording, code)


def _shared_ceilings(subjects: Sequence[Subject]) -> Ceilings | None:
    """Those for the most threads. The ranks on a node are at least those that have a file."""
    known = [subject.ceilings for subject in subjects if subject.ceilings]
    if not known or len({subject.cpu for subject in subjects}) > 1:
        return None
    on_host = Counter(subject.host for subject in subjects)
    on_node = (
        max(on_host[it.host], (it.ceilings and it.ceilings.ranks_on_node) or 1) for it in subjects
    )
    return replace(max(known, key=lambda it: it.threads), ranks_on_node=round(fmean(on_node)))


def _waiting_frames(union: CodeUnion, code: CodeMap) -> list[bool]:
    """As the recorder decided it for each rank."""
    modules = union.modules
    spinning = [spins(modules[it.module], it.function.symbol) for it in code.functions]
    helping = [helps_to_wait(module) for module in modules]
    waits: list[bool] = []
    for frame, place in zip(union.frames, code.places, strict=True):
        helps = helping[frame.module] and frame.caller >= 0 and waits[frame.caller]
        waits.append(spinning[place.function] or helps)
    return waits


def _start_offsets_s(recordings: Sequence[Recording]) -> tuple[list[float], list[str]]:
    first_s = min(recording.started_unix_s for recording in recordings)
    offsets_s = [recording.started_unix_s - first_s for recording in recordings]
    if max(offsets_s) <= max(recording.wall_s for recording in recordings) / 2:
        return offsets_s, []
    note = (
        f"By their hosts' clocks the ranks started {max(offsets_s):.3g} s apart, too far for one "
        "job. They are lined up at their starts."
    )
    return [0.0] * len(recordings), [note]


def _moved_recording(clock: RankClock, frames: Sequence[int], first_thread: int) -> Recording:
    slices, waits, factors = clock.nearest_slices(), clock.spins, clock.factors()
    samples = tuple(
        it._replace(elapsed_s=it.elapsed_s * factors[it.slice][waits[it.frame]])
        for it in clock.recording.samples
    )

    def renumber(thread: int, part: int, frame: int) -> tuple[int, int, int]:
        return thread if thread == NO_THREAD else thread + first_thread, slices[part], frames[frame]

    return replace(clock.recording, samples=samples).renumbered(renumber)


def _moved_thread(thread: Thread, position: int, offset_s: float) -> Thread:
    return replace(
        thread,
        rank=position if thread.rank is None else thread.rank,
        started_s=thread.started_s + offset_s,
        ended_s=thread.ended_s + offset_s,
    )


def _checked_ranks(recordings: Sequence[Recording]) -> set[int]:
    counts = Counter(
        rank for it in recordings for rank in {t.rank for t in it.threads} if rank is not None
    )
    repeated = sorted(rank for rank, count in counts.items() if count > 1)
    if repeated:
        raise UserError(
            f"rank {repeated[0]} is in {counts[repeated[0]]} of the files; merge the files of one "
            "job, each once, or leave out --merge to compare runs"
        )
    return set(counts)


def _missing_rank_notes(ranks: set[int]) -> list[str]:
    missing = max(ranks, default=-1) + 1 - len(ranks)
    if missing <= 0:
        return []
    absent = (rank for rank in range(max(ranks)) if rank not in ranks)
    named = [str(rank) for rank, _ in zip(absent, range(MOST_NAMED_RANKS), strict=False)]
    return [f"Ranks without a file: {', '.join(named)}{', …' if missing > len(named) else ''}."]
