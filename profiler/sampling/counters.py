"""Hardware totals for the calling thread. Open one counter in each worker, and add them up."""

from collections.abc import Iterable
from typing import NamedTuple


class Counts(NamedTuple):
    """In user mode."""

    cycles: int
    instructions: int


class ThreadCounter:
    """Counts the thread that makes it, from `start` to `stop`; any thread may call those."""

    def __init__(self) -> None:
        from py_perf_event import Hardware, Measure

        try:
            self._measure = Measure([Hardware.CPU_CYCLES, Hardware.INSTRUCTIONS])
        except (OSError, RuntimeError):
            self._measure = None

    def start(self) -> None:
        if self._measure is not None:
            self._measure.enable()

    def stop(self) -> Counts | None:
        """None without counters, and where they saw only a part of the time.

        That happens when other users hold them, or the thread moved to another kind of core.
        """
        if self._measure is None:
            return None
        self._measure.disable()
        read = self._measure.read()
        counts = Counts(*read.measurements)
        return counts if counts.cycles and read.time_running_ns >= read.time_enabled_ns else None


def total_counts(counts: Iterable[Counts | None]) -> Counts | None:
    """None unless every thread was counted."""
    parts = list(counts)
    known = [part for part in parts if part is not None]
    if not known or len(known) < len(parts):
        return None
    return Counts(sum(part.cycles for part in known), sum(part.instructions for part in known))
