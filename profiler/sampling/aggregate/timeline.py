"""Totals per thread, frame and slice of time, in slices that coarsen as the run grows."""

from collections import defaultdict
from dataclasses import dataclass, field
from operator import attrgetter

FINAL_SLICES = 50
_MOST_SLICES = 128
_FEWEST_SLICES = 8
_MOST_CELLS = 400_000
_SHORTEST_SLICE_NS = 2_000_000

Key = tuple[int, int]
"""A thread and a frame."""


@dataclass(slots=True)
class Cell:
    hits: int = 0
    cpu_ns: float = 0.0
    elapsed_ns: float = 0.0

    def absorb(self, other: "Cell", share: float = 1.0) -> None:
        self.hits += round(other.hits * share)
        self.cpu_ns += other.cpu_ns * share
        self.elapsed_ns += other.elapsed_ns * share


@dataclass
class Slice:
    """`accounted_ns` is what the system's clocks say, by thread; `serial_ns` as in Recording."""

    cells: defaultdict[Key, Cell] = field(default_factory=lambda: defaultdict(Cell))
    accounted_ns: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    serial_ns: float = 0.0

    def absorb_totals(self, other: "Slice", share: float) -> None:
        self.serial_ns += other.serial_ns * share
        for thread, accounted_ns in other.accounted_ns.items():
            self.accounted_ns[thread] += accounted_ns * share

    def absorb(self, other: "Slice") -> None:
        self.absorb_totals(other, 1.0)
        for key, cell in other.cells.items():
            self.cells[key].absorb(cell)


class Timeline:
    """Times count from the start of the recording."""

    def __init__(self) -> None:
        self._slice_ns = _SHORTEST_SLICE_NS
        self._slices: list[Slice] = []

    def slice_at(self, time_ns: float) -> Slice:
        index = int(time_ns // self._slice_ns)
        if 0 <= index < len(self._slices):
            return self._slices[index]
        while time_ns >= self._slice_ns * _MOST_SLICES:
            self._coarsen()
        index = max(0, int(time_ns // self._slice_ns))
        self._slices += [Slice() for _ in range(len(self._slices), index + 1)]
        return self._slices[index]

    def account(self, thread: int, start_ns: int, end_ns: int, cpu_ns: float) -> None:
        """Spreads CPU time evenly over the period between two readings of a clock."""
        start_ns = max(0, min(start_ns, end_ns - 1))
        end_ns = max(end_ns, start_ns + 1)
        self.slice_at(end_ns)
        width_ns = self._slice_ns
        for index in range(start_ns // width_ns, (end_ns - 1) // width_ns + 1):
            overlap_ns = min(end_ns, (index + 1) * width_ns) - max(start_ns, index * width_ns)
            self._slices[index].accounted_ns[thread] += cpu_ns * overlap_ns / (end_ns - start_ns)

    def limit_cells(self) -> None:
        """Many threads with many stacks trade the resolution of time for memory."""
        while len(self._slices) > _FEWEST_SLICES and (
            sum(map(len, map(attrgetter("cells"), self._slices))) > _MOST_CELLS
        ):
            self._coarsen()

    def resliced(self, wall_ns: int) -> list[Slice]:
        """A copy in equal slices: FINAL_SLICES of them, unless the run is too short for that."""
        count = max(1, min(FINAL_SLICES, wall_ns // self._slice_ns))
        result = [Slice() for _ in range(count)]
        for index, old in enumerate(self._slices):
            start = index * self._slice_ns * count / wall_ns
            end = min((index + 1) * self._slice_ns * count / wall_ns, count)
            first = min(int(start), count - 1)
            if end <= first + 1:
                result[first].absorb(old)
            else:
                _split(old, (first + 1 - start) / (end - start), result[first], result[first + 1])
        return result

    def _coarsen(self) -> None:
        kept = self._slices[::2]
        for first, second in zip(kept, self._slices[1::2], strict=False):
            first.absorb(second)
        self._slices = kept
        self._slice_ns *= 2


def _split(old: Slice, early_share: float, early: Slice, late: Slice) -> None:
    """Hits stay whole; what rounding takes from one cell it gives to the thread's next."""
    early.absorb_totals(old, early_share)
    late.absorb_totals(old, 1 - early_share)
    owed: defaultdict[int, float] = defaultdict(float)
    for key, cell in old.cells.items():
        due = owed[key[0]] + cell.hits * early_share
        early_hits = min(cell.hits, max(0, round(due)))
        owed[key[0]] = due - early_hits
        for target, hits in ((early, early_hits), (late, cell.hits - early_hits)):
            if hits:
                target.cells[key].absorb(cell, hits / cell.hits)
