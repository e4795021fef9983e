"""The rates of memory and of the core's units, which the machine's neighbours use too.

Another virtual machine can halve them for seconds at a time. So they are measured in short turns,
which the caller spreads out, and each keeps its best.
"""

import math
import time

from profile_codelet.profiler.machine.bandwidth import (
    AccessTimes,
    measure_access_times,
    measure_streams_ns,
)
from profile_codelet.profiler.machine.core_timings import QUICK_S, checked_timings
from profile_codelet.profiler.machine.operation_loops import OperationTimer
from profile_codelet.profiler.machine.peak import measure_peak, vector_widths
from profile_codelet.profiler.model.machine import Peak
from profile_codelet.profiler.model.timings import CoreTimings

_PEAK_TURN_S = 0.01


class SharedResources:
    """`memory` is a power of two that no cache holds. Its contents are overwritten."""

    def __init__(self, memory: memoryview, line_bytes: int) -> None:
        self._memory, self._line_bytes = memory, line_bytes
        self._operations = OperationTimer()
        self._peaks: dict[int, list[Peak]] = {bits: [] for bits in vector_widths()}
        self._owed_s = 0.0
        self.memory_times = AccessTimes(math.inf, math.inf, math.inf)
        self.streams_ns = math.inf

    def measure_for(self, seconds: float) -> None:
        """In whole turns. What they take too much is taken off the next calls."""
        self._owed_s += seconds
        while self._owed_s > 0:
            started_s = time.monotonic()
            self._take_turn()
            self._owed_s -= time.monotonic() - started_s

    @property
    def peaks(self) -> tuple[Peak, ...]:
        return tuple(max(turns, key=lambda it: it.gflops) for turns in self._peaks.values())

    def timings(self) -> CoreTimings | None:
        return checked_timings(self._operations.cycles())

    def _take_turn(self) -> None:
        self._operations.run(QUICK_S)
        for bits, turns in self._peaks.items():
            turns.append(measure_peak(bits, _PEAK_TURN_S))
        times = measure_access_times(self._memory, len(self._memory), self._line_bytes, 0)
        self.memory_times = AccessTimes(*map(min, self.memory_times, times))
        self.streams_ns = min(self.streams_ns, measure_streams_ns(self._memory))
