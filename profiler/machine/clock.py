"""The core's clock, measured: the time-stamp counter ticks at a rate of its own."""

import os
from contextlib import AbstractContextManager

from profile_codelet.profiler.machine.native import _timed
from profile_codelet.profiler.system.affinity import confined_to

_BURST_CYCLES = 100_000


def measure_clock_ghz(bursts: int = 20) -> float:
    """The clock just now. A burst lasts some 30 µs, and an interruption can only lengthen it."""
    return 1 / min(_timed.cycle_ns(_BURST_CYCLES) for _ in range(bursts))


def pinned() -> AbstractContextManager[None]:
    """Keep the calling thread, and so its caches, on the core that describe_cpu describes."""
    return confined_to([min(os.sched_getaffinity(0))])
