"""Moves the sums of a Timeline into the equal slices of a recording."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from profile_codelet.profiler.model.recording import Amount
from profile_codelet.profiler.sampling.aggregate._timeline import Timeline

MOST_CELLS = 400_000
"""Of a Timeline: about 40 MB while recording, and what a report adds up in a few seconds."""

_SLICES = 50


@dataclass(slots=True)
class TimeCell:
    """The time of one thread at one frame in one slice. Without hits, it was not sampled."""

    hits: int = 0
    cpu_ns: float = 0.0
    elapsed_ns: float = 0.0


Slice = defaultdict[tuple[int, int], TimeCell]
"""By thread and frame."""


def time_slices(timeline: Timeline, wall_ns: int) -> list[Slice]:
    """Fifty of them, unless the timeline is coarser than that.

    Hits stay whole: what rounding takes from one cell it gives to the thread's next.
    """
    count = max(1, min(_SLICES, int(wall_ns // timeline.slice_ns)))
    slices: list[Slice] = [defaultdict(TimeCell) for _ in range(count)]
    owed: defaultdict[tuple[int, int], float] = defaultdict(float)
    for index, thread, frame, hits, cpu_ns, elapsed_ns in timeline.cells():
        (first, share), *_ = _overlaps(index, timeline.slice_ns * count / wall_ns, count)
        due = owed[index, thread] + hits * share
        early_hits = min(hits, max(0, round(due)))
        owed[index, thread] = due - early_hits
        for target, moved in ((first, early_hits), (first + 1, hits - early_hits)):
            if moved:
                cell = slices[min(target, count - 1)][thread, frame]
                cell.hits += moved
                cell.cpu_ns += cpu_ns * moved / hits
                cell.elapsed_ns += elapsed_ns * moved / hits
    return slices


def amounts(timeline: Timeline, wall_ns: int, count: int) -> Iterator[Amount]:
    """In `count` slices, each sum divided in proportion among those that it overlaps."""
    for index, thread, frame, _, amount, _ in timeline.cells():
        for target, share in _overlaps(index, timeline.slice_ns * count / wall_ns, count):
            yield Amount(thread, target, frame, amount * share)


@lru_cache(maxsize=256)
def _overlaps(index: int, width: float, count: int) -> list[tuple[int, float]]:
    """The new slices that an old one falls in, with its shares. `width` is in new slices."""
    start, end = index * width, min((index + 1) * width, count)
    if end <= start:
        return [(count - 1, 1.0)]
    return [
        (target, (min(end, target + 1) - max(start, target)) / (end - start))
        for target in range(int(start), math.ceil(end))
    ]
