"""Where a loop's data lies, and how long the levels take to deliver it.

Sizes only suggest a level: a caller may come back to data early, and other loops may drive it out.
So there is a likely level and a farthest one, and the measured pace rules out any that is too slow.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from profile_codelet.profiler.analysis.bounds.supply import Supply, level_holding
from profile_codelet.profiler.analysis.cost.streams import LINE_BYTES
from profile_codelet.profiler.model.work import ArrayAccess

MOST_OF_CEILING = 1.6
"""Reads and writes overlap, and a cache keeps a little: so a loop can beat the probe this far."""
SMALLEST_L1_BYTES = 32 << 10
_UNEVEN_FILL = 2  # A cache begins to miss before it is full.
_DRIVEN_OUT = 16  # A loop with less of a cache than this may well refill it unnoticed.
_PARTLY_HELD = 4  # A cache keeps a good part of data up to this many times its size.
_PAGE_BYTES = 4096  # Steps of whole pages use one set of a cache in 64.
_POOREST_NS_PER_BYTE, _POOREST_LATENCY_NS = 0.35, 200.0  # Of any machine, for want of ceilings.


class Placed(NamedTuple):
    """An array with the data that passes before its lines are used again; infinite if unknown."""

    access: ArrayAccess
    reuse_bytes: float
    most_bytes: float

    @property
    def is_streamed(self) -> bool:
        return self.access.pattern in ("contiguous", "strided")

    @property
    def is_scattered(self) -> bool:
        """No prefetcher follows it. A long stride is also streamed: its lines take bandwidth."""
        if self.access.pattern != "strided":
            return not self.is_streamed
        stride_bytes = self.access.stride_bytes
        return stride_bytes is None or abs(stride_bytes) > max(self.access.moved_bytes, LINE_BYTES)

    @property
    def lines(self) -> float:
        return self.access.moved_bytes / LINE_BYTES


class Delivery(NamedTuple):
    """An iteration's streams. The rest is of `level`, the one that takes the longest."""

    ns: float
    level: Supply
    moved_bytes: float
    level_ns: float
    reuse_bytes: float
    streams: int


class Misses(NamedTuple):
    """An iteration's scattered lines from beyond L1: the time if they overlap, and if none do."""

    least_ns: float
    most_ns: float
    level: Supply
    lines: float
    array: Placed


def place_arrays(
    arrays: Sequence[ArrayAccess], footprint_bytes: int | None, threads: float, run_bytes: float
) -> list[Placed]:
    """`run_bytes` is all the data of the run's hot loops, and `threads` those of a process."""
    placed = []
    moved_bytes = sum(array.moved_bytes for array in arrays)
    for array in _counted_once([it for it in arrays if it.moved_bytes > 0], footprint_bytes):
        size = float(array.range_bytes or math.inf)
        most = _UNEVEN_FILL * size
        if array.reuse_bytes is not None:
            size, most = array.reuse_bytes, _UNEVEN_FILL * array.reuse_bytes
        elif array.stride_bytes:
            # The other arrays move on while this one is walked once.
            size = size if array.range_bytes else footprint_bytes or size
            size = (
                min(size * moved_bytes / array.moved_bytes, footprint_bytes or math.inf) / threads
            )
            most = max(_UNEVEN_FILL * size, min(_DRIVEN_OUT * size, run_bytes / threads))
        if step := array.stride_bytes:
            most = max(most, size * min(step & -step, _PAGE_BYTES) / max(array.moved_bytes, 64))
        placed.append(Placed(array, size, most))
    return placed


def _counted_once(arrays: list[ArrayAccess], footprint_bytes: int | None) -> list[ArrayAccess]:
    """Streams that cover more than the footprint are rows of one array, and share their lines."""
    if not footprint_bytes or any(it.reuse_bytes or it.pattern != "contiguous" for it in arrays):
        return arrays
    share = footprint_bytes / max(footprint_bytes, sum(it.range_bytes or 0 for it in arrays))
    return [replace(it, moved_bytes=it.moved_bytes * share) for it in arrays]


class Traffic:
    """Of one iteration, which took `measured_ns`. `levels` is empty without ceilings."""

    def __init__(self, arrays: Sequence[Placed], levels: Sequence[Supply], measured_ns: float):
        self.arrays, self._levels, self._measured_ns = arrays, levels, measured_ns
        self._known = [it for it in arrays if levels and math.isfinite(it.reuse_bytes)]

    def level_of(self, array: Placed, size_bytes: float) -> int:
        return level_holding(self._levels, size_bytes, array.is_streamed)

    def level_of_shared(self, size_bytes: float) -> int:
        return level_holding(self._levels, size_bytes, is_threads_own=False)

    def likely(self) -> Delivery | None:
        """None where the streams stay in L1, whose accesses the core's cost includes."""
        return _together(self.likely_by_level())

    def likely_by_level(self) -> list[Delivery]:
        for farthest in reversed(range(len(self._levels))):
            parts = self._deliveries([it.reuse_bytes for it in self._known], farthest)
            if sum(part.ns for part in parts) <= MOST_OF_CEILING * self._measured_ns:
                return parts
        return []

    def farthest(self) -> Delivery | None:
        """None also where the loop is too fast for that, and no cache holds much of its data."""
        last = len(self._levels) - 1
        found = _together(self._deliveries([it.most_bytes for it in self._known], last))
        if found is None or found.ns <= MOST_OF_CEILING * self._measured_ns:
            return found
        held_bytes = [it.reuse_bytes / _PARTLY_HELD for it in self._known]
        nearest = _together(self._deliveries(held_bytes, last))
        return found if nearest is None or nearest.level != found.level else None

    def misses(self) -> Misses | None:
        found = [it for array in self.arrays if self._levels and (it := self._misses_of(array))]
        if not found:
            return None
        worst = max(found, key=lambda it: (it.least_ns, it.most_ns))
        lines = sum(it.lines for it in found)
        # The nearest level, from the likely one on, whose latency is long enough to matter.
        farthest = max(self.level_of(it.array, it.array.most_bytes) for it in found)
        levels = self._levels[self._levels.index(worst.level) : farthest + 1]
        slow = (it for it in levels if lines * it.latency_ns >= self._measured_ns / 2)
        least_ns, most_ns = sum(it.least_ns for it in found), sum(it.most_ns for it in found)
        return Misses(least_ns, most_ns, next(slow, levels[-1]), lines, worst.array)

    def _misses_of(self, array: Placed) -> Misses | None:
        far = self.level_of(array, array.most_bytes)
        if not (array.is_scattered and far):
            return None
        likely = self.level_of(array, array.reuse_bytes) if math.isfinite(array.reuse_bytes) else 0
        least_ns = array.lines * self._levels[likely].scattered_ns if likely else 0.0
        if least_ns > _PARTLY_HELD * self._measured_ns:
            return None  # Indices that are this fast stay near one another, and hit.
        most_ns = array.lines * self._levels[far].latency_ns
        return Misses(least_ns, most_ns, self._levels[max(1, likely)], array.lines, array)

    def worst_ns(self) -> float:
        """The most that the data can have cost: what this does not explain is the core's."""
        total_ns = 0.0
        for array in self.arrays:
            byte_ns, line_ns = _POOREST_NS_PER_BYTE, _POOREST_LATENCY_NS
            if self._levels:
                index = self.level_of(array, array.most_bytes)
                level = self._levels[index]
                rate = level.ns_per_byte(array.access.stores, streams=1)
                byte_ns = min(rate * level.crowding, max(rate, byte_ns)) if index else 0.0
                line_ns = level.latency_ns if index else 0.0
            elif array.reuse_bytes <= SMALLEST_L1_BYTES:
                continue
            total_ns += array.lines * (line_ns if array.is_scattered else LINE_BYTES * byte_ns)
        return total_ns

    def _deliveries(self, sizes_bytes: Sequence[float], farthest: int) -> list[Delivery]:
        by_level: dict[int, list[Placed]] = defaultdict(list)
        for array, size in zip(self._known, sizes_bytes, strict=True):
            if array.is_streamed and (index := min(self.level_of(array, size), farthest)):
                by_level[index].append(array)
        return [_delivered(self._levels[index], arrays) for index, arrays in by_level.items()]


def _together(parts: Sequence[Delivery]) -> Delivery | None:
    slowest = max(parts, key=lambda part: part.ns, default=None)
    return slowest and slowest._replace(ns=sum(part.ns for part in parts))


def _delivered(level: Supply, arrays: Sequence[Placed]) -> Delivery:
    accesses = [it.access for it in arrays]
    ns = sum(it.moved_bytes * level.ns_per_byte(it.stores, len(arrays)) for it in accesses)
    moved_bytes = sum(it.moved_bytes for it in accesses)
    reuse_bytes = max(it.reuse_bytes for it in arrays)
    return Delivery(ns, level, moved_bytes, ns, reuse_bytes, len(arrays))
