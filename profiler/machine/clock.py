"""The core's clock, measured: the time-stamp counter ticks at a rate of its own."""

import contextlib
import os
from collections.abc import Iterator

from profile_codelet.profiler.machine.native import _timed

_BURST_CYCLES = 100_000


def measure_clock_ghz(bursts: int = 20) -> float:
    """The clock just now. A burst lasts some 30 µs, and an interruption can only lengthen it."""
    return 1 / min(_timed.cycle_ns(_BURST_CYCLES) for _ in range(bursts))


@contextlib.contextmanager
def pinned() -> Iterator[None]:
    """Keep the calling thread, and so its caches, on the core that describe_cpu describes."""
    allowed = os.sched_getaffinity(0)
    with contextlib.suppress(OSError):  # Some sandboxes forbid it; the figures only get noisier.
        os.sched_setaffinity(0, {min(allowed)})
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, allowed)
