"""Notices changes to a process's executable memory, of which ptrace reports nothing."""

import os
import time
from bisect import bisect_right

from profile_codelet.profiler.sampling.events import Map
from profile_codelet.profiler.sampling.process import description

_RESCAN_NS = 250_000_000
_RESCAN_CPU_SHARE = 0.002


class MapWatcher:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._maps: list[Map] = []
        self._starts: list[int] = []
        self._rescan_at_ns = 0.0
        self._born_ns = time.monotonic_ns()

    def find(self, address: int) -> Map | None:
        index = bisect_right(self._starts, address) - 1
        return self._maps[index] if index >= 0 and address < self._maps[index].end else None

    def is_current(self, tid: int, mapping: Map) -> bool:
        """Checks the one mapping, since another library may have been loaded in its place."""
        if time.monotonic_ns() > self._rescan_at_ns:
            return False
        if not mapping.inode:
            return True
        try:
            link = os.readlink(f"/proc/{tid}/map_files/{mapping.start:x}-{mapping.end:x}")
        except OSError as error:
            return isinstance(error, PermissionError)
        return link == mapping.path

    def scan(self, tid: int) -> list[Map]:
        """Returns what is new."""
        now_ns, before_ns = time.monotonic_ns(), time.thread_time_ns()
        known = {mapping[1:] for mapping in self._maps}
        self._maps = description.executable_maps(self._pid, tid, now_ns)
        self._starts = [mapping.start for mapping in self._maps]
        cost_ns = time.thread_time_ns() - before_ns
        steady_ns = max(_RESCAN_NS, cost_ns / _RESCAN_CPU_SHARE)
        # A young process is still loading libraries, which may show up only as callers.
        self._rescan_at_ns = now_ns + min(steady_ns, (now_ns - self._born_ns) / 2)
        return [mapping for mapping in self._maps if mapping[1:] not in known]
