"""Measures how fast the program's CPUs are while it runs.

A CPU second is no fixed amount of work: the clock changes, and in a virtual machine so does the
load on the core's other hardware thread. Comparisons need to know when that happened.
"""

import contextlib
import math
import os
import time

from profile_codelet.profiler.sampling import procfs
from profile_codelet.profiler.sampling.pace._burst import time_burst_ns

INTERVAL_S = 0.025
LEAST_READINGS = 5
# A reading further than this from the fastest was interrupted; no neighbour slows a core so much.
MOST_SLOWDOWN = 3
_CPU_FIELD, _REAL_TIME_PRIORITY_FIELD = 36, 37  # of /proc/PID/stat, counted from the state


class Pacer:
    """Visits the CPU of a running thread now and then, to time some microseconds of fixed work."""

    def __init__(self) -> None:
        self._count, self._total_ns, self._fastest_ns = 0, 0, math.inf
        self._next_s = 0.0

    @property
    def pace_ns(self) -> float | None:
        """The mean time of that work."""
        return self._total_ns / self._count if self._count >= LEAST_READINGS else None

    def visit(self, pid: int, tid: int) -> None:
        """Call it just before sleeping: until then the caller stays on the thread's CPU."""
        if time.monotonic() < self._next_s:
            return
        self._next_s = time.monotonic() + INTERVAL_S
        cpu, allowed = _cpu_of(pid, tid), os.sched_getaffinity(0)
        if cpu is None or cpu not in allowed:
            return
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, {cpu})
            try:
                self._add(time_burst_ns())
            finally:
                os.sched_setaffinity(0, allowed)

    def _add(self, reading_ns: int) -> None:
        self._fastest_ns = min(self._fastest_ns, reading_ns)
        if reading_ns <= MOST_SLOWDOWN * self._fastest_ns:
            self._count += 1
            self._total_ns += reading_ns


def _cpu_of(pid: int, tid: int) -> int | None:
    """None for a real-time thread, which would not let a visitor run or leave."""
    fields = procfs.read(f"/proc/{pid}/task/{tid}/stat").rpartition(b") ")[2].split()
    return (
        int(fields[_CPU_FIELD]) if fields and not int(fields[_REAL_TIME_PRIORITY_FIELD]) else None
    )
