"""Times the same loops on several threads at once."""

import math
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from profile_codelet.profiler.machine.quick.guard import NoProbeError, check_core_share
from profile_codelet.profiler.system.affinity import share_out_cpus, try_to_pin

_BURST_NS = 250_000
_BURST_NS_PER_THREAD = 30_000  # Each needs the GIL between bursts, and must seldom wait for it.
_TURN_BURSTS, _LEAST_TURN_BURSTS = 24, 5
_FIRST_UNITS = 1000
_HOPELESS_CORE_SHARE = 0.7


class TimedLoop(NamedTuple):
    """`run` does about so many units of work, and gives the ns per unit and the units done."""

    run: Callable[[int], tuple[float, int]]
    turns: int = 1  # Its share of the time.


class Timings(NamedTuple):
    bursts_ns: list[list[list[float]]]  # Per unit; by loop, thread and burst.
    core_share: float  # The threads' CPU time over the time that their bursts took.

    def typical_ns(self, loop: int) -> float:
        """A thread's lower quartile: its very best bursts are those in which others paused."""
        quartiles = (statistics.quantiles(it, method="inclusive") for it in self.bursts_ns[loop])
        return statistics.harmonic_mean([lower for lower, _, _ in quartiles])


def time_together(threads: int, rounds: int, prepare: Callable[[], Sequence[TimedLoop]]) -> Timings:
    """Each thread calls `prepare` on its own CPUs, so that its memory is near it."""
    team = _Team(threads, rounds, prepare)
    with ThreadPoolExecutor(threads) as pool:
        try:
            members = [pool.submit(team.run, cpus) for cpus in share_out_cpus(threads)]
            results = [member.result() for member in members]
            if team.failure:
                raise team.failure
        except (RuntimeError, MemoryError) as error:
            raise NoProbeError("the probe could not have its threads or its memory") from error
        finally:
            team.start.abort()
    by_loop = [list(each) for each in zip(*(bursts for bursts, _ in results), strict=True)]
    return Timings(by_loop, statistics.fmean(share for _, share in results))


class _Team:
    """All change loops by one timetable. At a barrier the first would rest, and speed the last."""

    def __init__(self, threads: int, rounds: int, prepare: Callable[[], Sequence[TimedLoop]]):
        self._rounds, self._prepare = rounds, prepare
        self._burst_ns = max(_BURST_NS, threads * _BURST_NS_PER_THREAD)
        self._turn_s = max(_TURN_BURSTS * _BURST_NS, _LEAST_TURN_BURSTS * self._burst_ns) / 1e9
        self._started_s = math.inf
        self._shares: dict[int, float] = {}
        self.start = threading.Barrier(threads, self._note_start)
        self.failure: Exception | None = None

    def _note_start(self) -> None:
        self._started_s = time.monotonic()

    def run(self, cpus: Sequence[int]) -> tuple[list[list[float]], float]:
        try:
            try_to_pin(0, cpus)
            loops = self._prepare()
            self.start.wait()
            return self._follow_timetable(loops)
        except Exception as error:
            self.failure = self.failure or error
            self.start.abort()
            return [], 0.0

    def _follow_timetable(self, loops: Sequence[TimedLoop]) -> tuple[list[list[float]], float]:
        bursts: list[list[float]] = [[] for _ in loops]
        units = [_FIRST_UNITS] * len(loops)
        deadline_s, used_ns, timed_ns = self._started_s, time.thread_time_ns(), 0.0
        for _ in range(self._rounds):
            for index, loop in enumerate(loops):
                deadline_s += loop.turns * self._turn_s
                turn: list[float] = []
                while len(turn) < 3 or time.monotonic() < deadline_s:
                    unit_ns, done = loop.run(units[index])
                    turn.append(max(unit_ns, 1 / done))  # A coarse clock may read 0.
                    timed_ns += unit_ns * done
                    units[index] = round(min(self._burst_ns / min(turn), 1000 * done)) + 1
                bursts[index] += turn[1:]  # The first fills the cache.
            share = min(1.0, (time.thread_time_ns() - used_ns) / max(1.0, timed_ns))
            self._shares[threading.get_ident()] = share
            if self.start.broken:
                break
            check_core_share(statistics.fmean([*self._shares.values()]), _HOPELESS_CORE_SHARE)
        return bursts, share
