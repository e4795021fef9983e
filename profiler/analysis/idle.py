"""Splits the time in which no thread ran."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from profile_codelet.profiler.model.profile import Trace
from profile_codelet.profiler.model.recording import AWAKE_S, BLOCKED_S, READY_S, Amount


def split_idle(trace: Trace, idle_s: float) -> tuple[float | None, float | None]:
    """The seconds preempted and the seconds blocked; unknown unless the scheduler told."""
    recording = trace.recording
    awake = recording.amounts.get(AWAKE_S)
    if awake is None or not _covers_all_parts(trace, awake):
        return None, None
    awake_s = _awake_in_any_rank_s(trace) if trace.subject.ranks else _total(awake)
    ran_s = recording.wall_s - idle_s
    # The samples tell how long the program ran, and their errors must not pass for waits.
    preempted_s = min(max(0.0, awake_s - ran_s), idle_s, _total(recording.amounts.get(READY_S, ())))
    return preempted_s, idle_s - preempted_s


def _total(amounts: Iterable[Amount]) -> float:
    return sum(amount.value for amount in amounts)


def _covers_all_parts(trace: Trace, awake: tuple[Amount, ...]) -> bool:
    """Each rank and each repeat that ran at all. A rank's amounts are all under one thread."""
    recording = trace.recording
    ran, told = {it.slice for it in recording.samples}, {it.slice for it in awake}
    for start, end in pairwise([*trace.repeat_slices, len(recording.serial_s)]):
        if told.isdisjoint(range(start, end)) and not ran.isdisjoint(range(start, end)):
            return False
    if not trace.subject.ranks:
        return True
    busy = {recording.threads[it.thread].rank for it in recording.samples if it.thread >= 0}
    return len({it.thread for it in awake}) >= min(len(busy), trace.subject.ranks)


def _awake_in_any_rank_s(trace: Trace) -> float:
    """Within a slice, ranks are taken to wake together, as they are for their elapsed time.

    It goes by shares, since one of the job's slices may have got two of a rank's.
    """
    recording = trace.recording
    times_s: defaultdict[tuple[int, int], list[float]] = defaultdict(lambda: [0.0, 0.0])
    for column, name in enumerate((AWAKE_S, BLOCKED_S)):
        for amount in recording.amounts.get(name, ()):
            times_s[amount.slice, amount.thread][column] += amount.value
    longest_s: defaultdict[int, float] = defaultdict(float)
    for (index, _), (awake_s, blocked_s) in times_s.items():
        length_s = min(recording.slice_s, recording.wall_s - index * recording.slice_s)
        if awake_s:
            longest_s[index] = max(longest_s[index], length_s * awake_s / (awake_s + blocked_s))
    return sum(longest_s.values())
