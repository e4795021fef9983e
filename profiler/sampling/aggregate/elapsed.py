"""Divides each instant of the wall clock among the threads that were running."""

from bisect import bisect_right
from operator import itemgetter

from profile_codelet.profiler.sampling.aggregate.timeline import Key, Timeline

_LONGEST_STINT_NS = 100_000_000
_TIME = itemgetter(0)


class _Stint:
    """The stretch of one thread's time that a hit stands for."""

    __slots__ = ("cpu_ns", "key", "share_at_start_ns", "waits")

    def __init__(self, key: Key, cpu_ns: float, waits: bool) -> None:
        self.key, self.cpu_ns, self.waits = key, cpu_ns, waits
        self.share_at_start_ns: float | None = None


class ElapsedSweep:
    """Enters hits into a timeline, each with its share of elapsed time.

    The sweep keeps the share that a thread would have if it had worked all along, and another for
    one that had waited all along. A stint's share is the growth of its kind's between its ends.
    """

    def __init__(self, timeline: Timeline, period_ns: float) -> None:
        self._timeline = timeline
        self._longest_ns = max(_LONGEST_STINT_NS, 2 * period_ns)
        self._edges: list[tuple[float, _Stint]] = []
        self._now_ns = 0.0
        self._running = [0, 0]  # Indexed by `waits`, like the shares.
        self._share_ns = [0.0, 0.0]

    def add(self, start_ns: float, end_ns: float, key: Key, cpu_ns: float, waits: bool) -> None:
        stint = _Stint(key, cpu_ns, waits)
        if start_ns < end_ns - self._longest_ns:
            start_ns = end_ns - self._longest_ns
        self._edges += ((start_ns, stint), (end_ns, stint))

    def advance(self, now_ns: float) -> None:
        """Sweeps as far as no later hit can reach back."""
        self._edges.sort(key=_TIME)
        self._sweep(bisect_right(self._edges, now_ns - self._longest_ns, key=_TIME))

    def flush(self) -> None:
        self._edges.sort(key=_TIME)
        self._sweep(len(self._edges))

    def _sweep(self, count: int) -> None:
        running, share_ns, now_ns = self._running, self._share_ns, self._now_ns
        slice_at = self._timeline.slice_at
        for time_ns, stint in self._edges[:count]:
            if time_ns > now_ns:
                passed_ns = time_ns - now_ns
                if running[0]:
                    share_ns[0] += passed_ns / running[0]
                    if running[0] == 1:
                        slice_at(time_ns - passed_ns / 2).serial_ns += passed_ns
                elif running[1]:
                    share_ns[1] += passed_ns / running[1]
                now_ns = time_ns
            if stint.share_at_start_ns is None:
                stint.share_at_start_ns = share_ns[stint.waits]
                running[stint.waits] += 1
                continue
            running[stint.waits] -= 1
            cell = slice_at(time_ns - stint.cpu_ns / 2).cells[stint.key]
            cell.hits += 1
            cell.cpu_ns += stint.cpu_ns
            cell.elapsed_ns += share_ns[stint.waits] - stint.share_at_start_ns
        self._now_ns = now_ns
        del self._edges[:count]
