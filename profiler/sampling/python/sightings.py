"""Chooses a Python stack for a sample that has no snapshot of its own.

Snapshots around a sample tell which lines were running then. Samples whose stack is certain tell
which native code each line runs. A line is drawn in proportion to the product of the two.
"""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache

from profile_codelet.profiler.runtimes.cpython.stack_tree import Line, StackTree
from profile_codelet.profiler.sampling.python.histories import Mixture

_SITE_BITS, _REGION_BITS, _PAGE_BITS = 8, 16, 12
_LONGEST_LOAN_NS = 100_000_000
_MOST_SITES = 100_000
_DEVIATIONS_OF_CHANCE = 2

_Counts = dict[Line | None, int]
"""None has the sum."""
_NONE: _Counts = {}


class Sightings:
    """Of one process. A site of code with few samples borrows from its region and its file."""

    def __init__(self, tree: StackTree, file_at: Callable[[int], int]) -> None:
        self._line_of, self._draw = tree.line_of, random.Random(0).random
        self._file_of_page = lru_cache(4096)(lambda page: file_at(page << _PAGE_BITS))
        self._at_site: defaultdict[int, _Counts] = defaultdict(dict)
        self._in_region: defaultdict[int, _Counts] = defaultdict(dict)
        self._in_file: defaultdict[int, _Counts] = defaultdict(dict)
        self._anywhere: _Counts = {}
        self._expected: defaultdict[Line, float] = defaultdict(float)
        self._latest: dict[tuple[int, Line], tuple[int, int]] = {}  # A time and a stack.

    def add(self, address: int, time_ns: int, stack: int, shares: Mapping[Line, float]) -> None:
        """`shares` are the chances that the snapshots gave each line."""
        if len(self._latest) > _MOST_SITES:
            self._at_site.clear()
            self._latest.clear()
        line, site, region = self._line_of(stack), address >> _SITE_BITS, address >> _REGION_BITS
        in_file = self._in_file[self.file_at(address)]
        for counts in (self._at_site[site], self._in_region[region], in_file, self._anywhere):
            counts[line], counts[None] = counts.get(line, 0) + 1, counts.get(None, 0) + 1
        for each, share in shares.items():
            self._expected[each] += share
        self._latest[site, line] = time_ns, stack

    def file_at(self, address: int) -> int:
        return self._file_of_page(address >> _PAGE_BITS)

    def has_seen_near(self, address: int, stack: int) -> bool:
        return self._line_of(stack) in self._in_region.get(address >> _REGION_BITS, _NONE)

    def choose(
        self, address: int, time_ns: int, nearest: int, mixture: Mixture, least_doubt: float = 0.0
    ) -> int:
        line = near_line = self._line_of(nearest)
        if (least_doubt or line in mixture.independence) and self._anywhere:
            line = self._drawn(address, near_line, mixture.chances(near_line, least_doubt))
        seen_ns, seen = self._latest.get((address >> _SITE_BITS, line), (0, None))
        if seen is not None and (line != near_line or time_ns - seen_ns < _LONGEST_LOAN_NS):
            return seen
        return nearest if line == near_line else mixture.stacks[line]

    def _drawn(self, address: int, near_line: Line, chances: Mapping[Line, float]) -> Line:
        at_site = self._at_site.get(address >> _SITE_BITS, _NONE)
        in_region = self._in_region.get(address >> _REGION_BITS, _NONE)
        in_file = self._in_file.get(self.file_at(address), _NONE)
        region_count, file_count = in_region.get(None, 0) + 1, in_file.get(None, 0) + 1
        # A line that is new may run anything.
        average = (at_site.get(None, 0) + 1) / self._anywhere[None]
        chosen, total = near_line, 0.0
        for line, chance in chances.items():
            around = (in_region.get(line, 0) + in_file.get(line, 0) / file_count) / region_count
            weight = (at_site.get(line, 0) + around + average) / (self._exposure(line) + 1)
            weight *= chance
            total += weight
            if self._draw() * total < weight:
                chosen = line
        return chosen

    def _exposure(self, line: Line) -> float:
        """Snapshots also find a line in the kernel or waiting for a core, where no sample does."""
        expected = self._expected.get(line, 0.0)
        return max(
            self._anywhere.get(line, 0), expected - _DEVIATIONS_OF_CHANCE * math.sqrt(expected)
        )
