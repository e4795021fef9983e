"""Where a loop's data lies, and how long the levels take to deliver it.

Sizes only suggest a level: a caller may come back to data early, and other loops may drive it out.
So there is a likely level and a farthest one, and the measured pace rules out any that is too slow.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from profile_codelet.profiler.analysis.bounds.supply import Supply, level_holding
from profile_codelet.profiler.analysis.cost.streams import LINE_BYTES
from profile_codelet.profiler.model.work import ArrayAccess

MOST_OF_CEILING = 1.6
"""Several streams at once can beat the probe's one, but not by more than this."""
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
    for array in (array for array in arrays if array.moved_bytes > 0):
        size = float(array.range_bytes or footprint_bytes or math.inf)
        most = _UNEVEN_FILL * size
        if array.reuse_bytes is not None:
            size, most = array.reuse_bytes, _UNEVEN_FILL * array.reuse_bytes
        elif array.pattern in ("contiguous", "strided"):
            # The other arrays move on while this one is walked once.
            size = (
                min(size * moved_bytes / array.moved_bytes, footprint_bytes or math.inf) / threads
            )
            most = max(_UNEVEN_FILL * size, min(_DRIVEN_OUT * size, run_bytes / threads))
        if step := array.stride_bytes:
            most = max(most, size * min(step & -step, _PAGE_BYTES) / max(array.moved_bytes, 64))
        placed.append(Placed(array, size, most))
    return placed


class Traffic:
    """Of one iteration, which took `measured_ns`. `levels` is empty without ceilings."""

    def __init__(self, arrays: Sequence[Placed], levels: Sequence[Supply], measured_ns: float):
        self.arrays, self._levels, self._measured_ns = arrays, levels, measured_ns
        self._known = [it for it in arrays if levels and math.isfinite(it.reuse_bytes)]

    def level_of(self, array: Placed, size_bytes: float) -> int:
        return level_holding(self._levels, size_bytes, array.is_streamed)

    def likely(self) -> Delivery | None:
        """None where the streams stay in L1, whose accesses the core's cost includes."""
        for farthest in reversed(range(len(self._levels))):
            found = self._delivery([it.reuse_bytes for it in self._known], farthest)
            if found is None or found.ns <= MOST_OF_CEILING * self._measured_ns:
                return found
        return None

    def farthest(self) -> Delivery | None:
        """None also where the loop is too fast for that, and no cache holds much of its data."""
        last = len(self._levels) - 1
        found = self._delivery([it.most_bytes for it in self._known], last)
        if found is None or found.ns <= MOST_OF_CEILING * self._measured_ns:
            return found
        nearest = self._delivery([it.reuse_bytes / _PARTLY_HELD for it in self._known], last)
        return found if nearest is None or nearest.level != found.level else None

    def misses(self) -> Misses | None:
        costs = []
        for array in (it for it in self._known if it.is_scattered):
            likely, far = (
                self.level_of(array, size) for size in (array.reuse_bytes, array.most_bytes)
            )
            least_ns = array.lines * self._levels[likely].scattered_ns if likely else 0.0
            # Indices that are faster than this stay near one another, and hit.
            if far and least_ns <= _PARTLY_HELD * self._measured_ns:
                costs.append((array, likely, far, least_ns))
        if not costs:
            return None
        array, likely, far, _ = max(costs, key=lambda cost: (cost[3], cost[2]))
        least_ns = sum(cost[3] for cost in costs)
        most_ns = sum(it.lines * self._levels[level].latency_ns for it, _, level, _ in costs)
        lines = sum(it.lines for it, level, _, _ in costs if level == likely)
        reaches = likely and lines * self._levels[likely].latency_ns >= self._measured_ns / 2
        return Misses(least_ns, most_ns, self._levels[likely if reaches else far], lines, array)

    def worst_ns(self) -> float:
        """The most that the data can have cost: what this does not explain is the core's."""
        total_ns = 0.0
        for array in self.arrays:
            byte_ns, line_ns = _POOREST_NS_PER_BYTE, _POOREST_LATENCY_NS
            if self._levels:
                index = self.level_of(array, array.most_bytes)
                level = self._levels[index]
                rate = level.write_ns_per_byte if array.access.stores else level.read_ns_per_byte
                byte_ns = min(rate * level.crowding, max(rate, byte_ns)) if index else 0.0
                line_ns = level.latency_ns if index else 0.0
            elif array.reuse_bytes <= SMALLEST_L1_BYTES:
                continue
            total_ns += array.lines * (line_ns if array.is_scattered else LINE_BYTES * byte_ns)
        return total_ns

    def _delivery(self, sizes_bytes: Sequence[float], farthest: int) -> Delivery | None:
        spent_ns: dict[int, float] = defaultdict(float)
        moved_bytes: dict[int, float] = defaultdict(float)
        reuse_bytes: dict[int, float] = defaultdict(float)
        for array, size in zip(self._known, sizes_bytes, strict=True):
            if array.is_streamed and (index := min(self.level_of(array, size), farthest)):
                level, access = self._levels[index], array.access
                byte_ns = level.write_ns_per_byte if access.stores else level.read_ns_per_byte
                spent_ns[index] += access.moved_bytes * byte_ns
                moved_bytes[index] += access.moved_bytes
                reuse_bytes[index] = max(reuse_bytes[index], array.reuse_bytes)
        if not spent_ns:
            return None
        most = max(spent_ns, key=spent_ns.__getitem__)
        total_ns, level = sum(spent_ns.values()), self._levels[most]
        return Delivery(total_ns, level, moved_bytes[most], spent_ns[most], reuse_bytes[most])
