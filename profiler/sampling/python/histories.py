"""The recent snapshots of each Python thread."""

from bisect import bisect_right, insort
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from profile_codelet.profiler.runtimes.cpython.snapshots import IS_AT_SAMPLE, IS_RUNNING, Snapshot
from profile_codelet.profiler.runtimes.cpython.stack_tree import Line

# A running thread gets a snapshot in every round, so an older one says nothing of it.
_STALE_NS, _STALE_ROUNDS = 40_000_000, 3
_TIME = attrgetter("time_ns")
_EACH_SIDE, _TELLING_SNAPSHOTS = 32, 4
_MIXTURE_LIFE_NS, _NEW_LINE_LIFE_NS = 25_000_000, 2_000_000


class Mixture(NamedTuple):
    """The lines that a thread ran around some time."""

    shares: dict[Line, float]
    stacks: dict[Line, int]  # One of each.
    # For each: from 0, where it lasts for many snapshots, to 1, where one says nothing of the next.
    independence: dict[Line, float]
    just_begun: Line | None  # The last one, while too little of it has been seen.

    @classmethod
    def of(cls, stacks: list[int], lines: list[Line]) -> "Mixture":
        counts = Counter(lines)
        edges = Counter(it for pair in pairwise(lines) if pair[0] != pair[1] for it in pair)
        shares = {line: count / len(lines) for line, count in counts.items()}
        independence = {}
        for line, count in edges.items():
            by_chance = 2 * counts[line] * (1 - shares[line])
            # A sample lies nearer to a snapshot than the next snapshot does; hence the square.
            independence[line] = min(1.0, count / by_chance) ** 2
        just_begun = lines[-1] if lines and counts[lines[-1]] < _TELLING_SNAPSHOTS else None
        return cls(shares, dict(zip(lines, stacks, strict=True)), independence, just_begun)

    def chances(self, nearest: Line, least_doubt: float) -> dict[Line, float]:
        """Of each line, for a sample whose nearest snapshot has that line.

        Two lines trade samples at the rate of the steadier, so that each keeps its share: a long
        line must not take samples from the short ones that follow it.
        """
        independence, doubt = self.independence, self.independence.get(nearest, 0.0)
        chances = {
            line: share * max(least_doubt, min(doubt, independence.get(line, 0.0)))
            for line, share in self.shares.items()
            if line != nearest
        }
        return {nearest: 1 - sum(chances.values()), **chances}


class History:
    """A thread that sleeps gets no new snapshot until its stack changes."""

    def __init__(self, tid: int, line_of: Callable[[int], Line]) -> None:
        self.tid, self._line_of = tid, line_of
        self._mixture, self._mixed_ns = Mixture.of([], []), 0
        self._snapshots: list[Snapshot] = []
        self._settled_ns = 0

    def add(self, snapshot: Snapshot) -> None:
        if self._snapshots and snapshot.time_ns < self._snapshots[-1].time_ns:
            insort(self._snapshots, snapshot, key=_TIME)
        else:
            self._snapshots.append(snapshot)

    def near_sample(self, time_ns: int, exact_ns: int) -> Snapshot | None:
        """The nearest that found it running, or else where it slept. One at a sample wins."""
        before, after = self._around(time_ns)
        if before and before.flags & IS_AT_SAMPLE and time_ns - before.time_ns <= exact_ns:
            return before
        nearest, distance_ns = None, 0
        for it in (before, after):
            if it and it.flags & IS_RUNNING:
                apart_ns = abs(it.time_ns - time_ns)
                is_fresh = apart_ns < max(_STALE_NS, _STALE_ROUNDS * it.span_ns)
                if is_fresh and (nearest is None or apart_ns < distance_ns):
                    nearest, distance_ns = it, apart_ns
        return nearest or (before if before and not before.flags & IS_RUNNING else None)

    def state_at(self, time_ns: int) -> Snapshot | None:
        """Running or not."""
        before, after = self._around(time_ns)
        if before is None:
            return after if after and after.time_ns - time_ns < _STALE_NS else None
        is_nearer = after and after.time_ns - time_ns < time_ns - before.time_ns
        return after if is_nearer and before.flags & IS_RUNNING else before

    def mixture_at(self, time_ns: int, stack: int) -> Mixture:
        """`stack` is that of the nearest snapshot."""
        line, mixture = self._line_of(stack), self._mixture
        is_new = line not in mixture.shares or line == mixture.just_begun
        if abs(time_ns - self._mixed_ns) > (_NEW_LINE_LIFE_NS if is_new else _MIXTURE_LIFE_NS):
            index = bisect_right(self._snapshots, time_ns, key=_TIME)
            around = self._snapshots[max(0, index - _EACH_SIDE) : index + _EACH_SIDE]
            stacks = [it.stack for it in around if it.flags & IS_RUNNING]
            self._mixture = Mixture.of(stacks, list(map(self._line_of, stacks)))
            self._mixed_ns = time_ns
        return self._mixture

    def settle(self, until_ns: int) -> list[Snapshot]:
        """Those up to then that no earlier call has given."""
        start, end = (
            bisect_right(self._snapshots, it, key=_TIME) for it in (self._settled_ns, until_ns)
        )
        self._settled_ns = max(self._settled_ns, until_ns)
        return self._snapshots[start:end]

    def forget_before(self, time_ns: int) -> None:
        index = bisect_right(self._snapshots, time_ns, key=_TIME)
        del self._snapshots[: max(0, index - _EACH_SIDE)]

    def _around(self, time_ns: int) -> tuple[Snapshot | None, Snapshot | None]:
        snapshots = self._snapshots
        index = bisect_right(snapshots, time_ns, key=_TIME)
        before = snapshots[index - 1] if index else None
        return before, snapshots[index] if index < len(snapshots) else None
