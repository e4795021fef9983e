"""The recent snapshots of each Python thread."""

from bisect import bisect_right, insort
from operator import attrgetter

from profile_codelet.profiler.runtimes.cpython.snapshots import IS_RUNNING, Snapshot

# A running thread gets a snapshot in every round, so an older one says nothing of it.
_STALE_NS, _STALE_ROUNDS = 40_000_000, 3
_TIME = attrgetter("time_ns")


class History:
    """A thread that sleeps gets no new snapshot until its stack changes."""

    def __init__(self, tid: int) -> None:
        self.tid = tid
        self._snapshots: list[Snapshot] = []
        self._settled_ns = 0

    def add(self, snapshot: Snapshot) -> None:
        if self._snapshots and snapshot.time_ns < self._snapshots[-1].time_ns:
            insort(self._snapshots, snapshot, key=_TIME)
        else:
            self._snapshots.append(snapshot)

    def running_at(self, time_ns: int, exact_ns: int, exact_flag: int) -> Snapshot | None:
        """The nearest that found it running. One that has the flag wins if it is that recent."""
        before, after = self._around(time_ns)
        if before and before.flags & exact_flag and time_ns - before.time_ns <= exact_ns:
            return before
        nearest, distance_ns = None, 0
        for it in (before, after):
            if it and it.flags & IS_RUNNING:
                apart_ns = abs(it.time_ns - time_ns)
                is_fresh = apart_ns < max(_STALE_NS, _STALE_ROUNDS * it.span_ns)
                if is_fresh and (nearest is None or apart_ns < distance_ns):
                    nearest, distance_ns = it, apart_ns
        return nearest

    def state_at(self, time_ns: int) -> Snapshot | None:
        """Running or not."""
        before, after = self._around(time_ns)
        if before is None:
            return after if after and after.time_ns - time_ns < _STALE_NS else None
        is_nearer = after and after.time_ns - time_ns < time_ns - before.time_ns
        return after if is_nearer and before.flags & IS_RUNNING else before

    def settle(self, until_ns: int) -> list[Snapshot]:
        """Those up to then that no earlier call has given."""
        start, end = (
            bisect_right(self._snapshots, it, key=_TIME) for it in (self._settled_ns, until_ns)
        )
        self._settled_ns = max(self._settled_ns, until_ns)
        return self._snapshots[start:end]

    def forget_before(self, time_ns: int) -> None:
        del self._snapshots[: max(0, bisect_right(self._snapshots, time_ns, key=_TIME) - 1)]

    def _around(self, time_ns: int) -> tuple[Snapshot | None, Snapshot | None]:
        snapshots = self._snapshots
        index = bisect_right(snapshots, time_ns, key=_TIME)
        before = snapshots[index - 1] if index else None
        return before, snapshots[index] if index < len(snapshots) else None
