"""Measures how fast the program's CPUs are while it runs.

A CPU second is no fixed amount of work: the clock changes, and in a virtual machine so does the
load on the core's other hardware thread. Comparisons need to know when that happened.
"""

import contextlib
import math
import os
import time

from profile_codelet.profiler.model.recording import Pace
from profile_codelet.profiler.sampling.pace._burst import time_burst_ns
from profile_codelet.profiler.system import procfs

INTERVAL_S = 0.025
LEAST_READINGS = 5
# A longer gap means that the program slept, not that the next reading stands for more of it.
LONGEST_GAP_S = 0.15


class Pacer:
    """Visits the CPU of a running thread now and then, to time some microseconds of fixed work."""

    def __init__(self) -> None:
        self._visited_s = -math.inf
        self._count = 0
        self._seconds = self._work = self._variance = self._last_speed = 0.0

    def pace(self) -> Pace | None:
        """Speeds are averaged, not times: a slow spell gets more readings for the same work."""
        if self._count < LEAST_READINGS:
            return None
        return Pace(self._seconds / self._work, math.sqrt(self._variance) / self._work)

    def visit(self, pid: int, tid: int, least_gap_s: float = 0.0) -> None:
        """Call it just before sleeping: until then the caller stays on the thread's CPU."""
        now_s = time.monotonic()
        if now_s < self._visited_s + max(INTERVAL_S, least_gap_s):
            return
        gap_s = min(now_s - self._visited_s, LONGEST_GAP_S) if self._count else INTERVAL_S
        self._visited_s = now_s
        stat, allowed = procfs.stat(pid, tid), os.sched_getaffinity(0)
        # A real-time thread would not let a visitor run or leave.
        if stat is None or stat.is_real_time or stat.cpu not in allowed:
            return
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, {stat.cpu})
            try:
                self.add(time_burst_ns(), gap_s)
            finally:
                os.sched_setaffinity(0, allowed)

    def add(self, reading_ns: int, gap_s: float) -> None:
        """The error comes from the steps between readings, since a slow drift is no error."""
        speed = 1 / max(1, reading_ns)
        if self._count:
            self._variance += (gap_s * (speed - self._last_speed)) ** 2 / 2
        self._count += 1
        self._seconds += gap_s
        self._work += gap_s * speed
        self._last_speed = speed
