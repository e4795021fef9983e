"""Notices changes to a process's executable memory, of which ptrace reports nothing."""

import os
import time
from bisect import bisect_right
from operator import attrgetter

from profile_codelet.profiler.sampling.events import Map
from profile_codelet.profiler.sampling.process.description import executable_lines, parse_mapping

# /proc has only the whole list of mappings. Reading it for each new one would cost their square,
# so scans may take this share of a core, and the allowance lets a few of them follow at once.
_SCAN_CPU_SHARE, _SCAN_ALLOWANCE_NS = 0.05, 5_000_000
# Without a sign of change, it is read this seldom.
_ROUTINE_INTERVAL_NS, _ROUTINE_CPU_SHARE = 250_000_000, 0.002


class MapWatcher:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._by_line: dict[bytes, Map] = {}
        self._maps: list[Map] = []
        self._born_ns = time.monotonic_ns()
        self._routine_at_ns = self._paid_until_ns = 0.0

    def find(self, address: int) -> Map | None:
        index = bisect_right(self._maps, address, key=attrgetter("start")) - 1
        return self._maps[index] if index >= 0 and address < self._maps[index].end else None

    def is_current(self, tid: int, mapping: Map) -> bool:
        """Checks the one mapping, since another library may have been loaded in its place."""
        if time.monotonic_ns() > self._routine_at_ns:
            return False
        if not mapping.inode:
            return True
        try:
            link = os.readlink(f"/proc/{tid}/map_files/{mapping.start:x}-{mapping.end:x}")
        except OSError as error:
            return isinstance(error, PermissionError)
        return link == mapping.path

    def can_afford_scan(self) -> bool:
        return self._paid_until_ns - _SCAN_ALLOWANCE_NS / _SCAN_CPU_SHARE < time.monotonic_ns()

    def scan(self, tid: int, dated_ns: int) -> list[Map]:
        """Returns what is new."""
        now_ns, before_ns = time.monotonic_ns(), time.thread_time_ns()
        known = self._by_line
        self._by_line = {
            line: known.get(line) or parse_mapping(line, self._pid, dated_ns)
            for line in executable_lines(self._pid, tid)
        }
        self._maps = list(self._by_line.values())
        new = [mapping for line, mapping in self._by_line.items() if line not in known]
        cost_ns = time.thread_time_ns() - before_ns
        self._paid_until_ns = max(self._paid_until_ns, now_ns) + cost_ns / _SCAN_CPU_SHARE
        steady_ns = max(_ROUTINE_INTERVAL_NS, cost_ns / _ROUTINE_CPU_SHARE)
        # A young process is still loading libraries, which may show up only as callers.
        self._routine_at_ns = now_ns + min(steady_ns, (now_ns - self._born_ns) / 2)
        return new
