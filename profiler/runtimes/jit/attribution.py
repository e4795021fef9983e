"""Decides which version of the code each sample met. Memory is read a little after a sample."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from profile_codelet.profiler.runtimes import marks
from profile_codelet.profiler.runtimes.jit.copies import NotCopiedError, ProcessCode
from profile_codelet.profiler.runtimes.jit.entries import Entry
from profile_codelet.profiler.runtimes.jit.function_copy import FunctionCopy


class Hit(NamedTuple):
    time_ns: int
    address: int


class Remapping(NamedTuple):
    """Memory was made executable. The kernel also reports a mapping that it has enlarged."""

    time_ns: int
    start: int
    end: int
    is_repeated: bool  # It had been mapped before, with the same bounds.


def marks_of(process: ProcessCode, hits: Sequence[Hit], remaps: Sequence[Remapping]) -> list[int]:
    """`hits` are in order of time, and `remaps` are those of the whole batch."""
    addresses = dict.fromkeys(hit.address for hit in hits)
    for address in addresses:
        if copy := process.present.at(address):
            process.check(copy)
    # What follows a replaced function is found from the latest samples, which are surely its.
    found: dict[int, FunctionCopy | int] = {}
    for hit in reversed(hits):
        if hit.address not in found:
            found[hit.address] = _present_at(process, hit.address)
    handovers = {old: _handover(old, hits, found, remaps) for old in process.replaced}
    repeated = [it for it in remaps if it.is_repeated]
    by_memory = (_mark(hit, found[hit.address], handovers, repeated) for hit in hits)
    timed = {address: process.timed_entries(address) for address in addresses}
    return [
        _mark_by_records(process, hit, timed[hit.address], mark) or mark
        for hit, mark in zip(hits, by_memory, strict=True)
    ]


def _mark_by_records(
    process: ProcessCode, hit: Hit, entries: Sequence[Entry], by_memory: int
) -> int | None:
    """A jitdump file says when each function came, even one that went between two readings.

    Records may be written late, so the last one counts only if memory still has its code.
    """
    known = bisect_right(entries, hit.time_ns, key=attrgetter("known_ns"))
    is_last = known == len(entries)
    if not known or (is_last and by_memory != marks.REPLACED):
        return None
    try:
        copy = process.copy_of(entries[known - 1])
    except NotCopiedError:
        return None
    present = process.present.at(hit.address)
    is_confirmed = not is_last or (present is not None and present.shape == copy.shape)
    return copy.version if is_confirmed and copy.can_run_at(hit.address) else None


def _present_at(process: ProcessCode, address: int) -> FunctionCopy | int:
    """Or else the mark for why there is none."""
    try:
        copy = process.copy_at(address)
    except NotCopiedError as error:
        return error.mark
    return copy if copy.can_run_at(address) else marks.REPLACED


def _handover(
    old: FunctionCopy,
    hits: Sequence[Hit],
    found: dict[int, FunctionCopy | int],
    remaps: Sequence[Remapping],
) -> tuple[float, float]:
    """The time up to which samples are the old version's, and that from which they are not.

    Between two readings, a sample that only one version has an instruction for tells.
    """
    until_ns: float = old.checked_ns
    from_ns: float = old.replaced_ns or math.inf
    covering = (it for it in remaps if it.start < old.end and old.start < it.end)
    if times_ns := [it.time_ns for it in covering if until_ns < it.time_ns < from_ns]:
        until_ns, from_ns = min(times_ns), max(times_ns)
    for time_ns, address in hits:
        if until_ns < time_ns < from_ns and old.start <= address < old.end:
            fits_old, fits_new = old.can_run_at(address), not isinstance(found[address], int)
            if fits_old and not fits_new:
                until_ns = time_ns
            elif fits_new and not fits_old:
                from_ns = time_ns
    return until_ns, from_ns


def _mark(
    hit: Hit,
    present: FunctionCopy | int,
    handovers: dict[FunctionCopy, tuple[float, float]],
    remaps: Sequence[Remapping],
) -> int:
    time_ns, address = hit
    for old, (until_ns, from_ns) in handovers.items():
        if old.start <= address < old.end and time_ns < from_ns:
            is_old = time_ns <= until_ns and old.can_run_at(address)
            return old.version if is_old else marks.REPLACED
    if isinstance(present, int):
        return present
    if any(
        it.start <= address < it.end and time_ns < it.time_ns < present.copied_ns for it in remaps
    ):
        return marks.REPLACED
    return present.version
