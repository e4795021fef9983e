"""The processes that a program leaves behind, which belong to it for as long as they work."""

import time

from profile_codelet.profiler.sampling.process.cpu_clocks import CpuClocks

_IDLE_S = 2.0
_BUSY_NS = 20_000_000
_MOST_LISTED = 5


class Survivors:
    """A daemon must not hold the recording open for ever: `notes` tells of those given up on."""

    def __init__(self, clocks: CpuClocks) -> None:
        self.notes: tuple[str, ...] = ()
        self._clocks = clocks
        self._busy_at_s, self._busy_cpu_ns = 0.0, 0

    def still_work(self) -> bool:
        pids = self._clocks.running_processes()
        now_s, cpu_ns = time.monotonic(), self._clocks.program_clock().cpu_ns
        if not self._busy_at_s or cpu_ns - self._busy_cpu_ns > _BUSY_NS:
            self._busy_at_s, self._busy_cpu_ns = now_s, cpu_ns
        if pids and now_s - self._busy_at_s > _IDLE_S:
            listed = ", ".join(map(str, pids[:_MOST_LISTED]))
            self.notes = (f"The program left idle processes behind ({listed}); they run on.",)
            return False
        return bool(pids)
