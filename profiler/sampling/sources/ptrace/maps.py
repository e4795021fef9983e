"""Notices changes to a process's executable memory, by reading its list of mappings."""

import math
import os
import time
from bisect import bisect_right
from operator import attrgetter

from profile_codelet.profiler.sampling.events import Map
from profile_codelet.profiler.sampling.process.description import executable_lines, parse_mapping
from profile_codelet.profiler.sampling.sources.ptrace.outbox import Outbox, Sample
from profile_codelet.profiler.system import procfs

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
            span = f"{mapping.start:x}-{mapping.end:x}"
            link = os.readlink(f"{procfs.folder(tid)}/map_files/{span}")
        except OSError as error:
            return isinstance(error, PermissionError)
        return link == mapping.path

    def can_afford_scan(self) -> bool:
        return self._paid_until_ns - _SCAN_ALLOWANCE_NS / _SCAN_CPU_SHARE < time.monotonic_ns()

    def scan(self, tid: int, dated_ns: int) -> list[Map]:
        """Returns what is new."""
        now_ns, before_ns = time.monotonic_ns(), time.thread_time_ns()
        known = self._by_line
        if lines := executable_lines(self._pid, tid):  # None if the thread has just ended.
            self._by_line = {
                line: known.get(line) or parse_mapping(line, self._pid, dated_ns) for line in lines
            }
        self._maps = list(self._by_line.values())
        new = [it for line, it in self._by_line.items() if line not in known]
        cost_ns = time.thread_time_ns() - before_ns
        self._paid_until_ns = max(self._paid_until_ns, now_ns) + cost_ns / _SCAN_CPU_SHARE
        steady_ns = max(_ROUTINE_INTERVAL_NS, cost_ns / _ROUTINE_CPU_SHARE)
        # A young process is still loading libraries, which may show up only as callers.
        self._routine_at_ns = now_ns + min(steady_ns, (now_ns - self._born_ns) / 2)
        return new


class Mappings:
    """Passes each sample on once its mapping is known. All that is later waits with it."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._watchers: dict[int, MapWatcher] = {}
        self._waiting: dict[int, list[Sample]] = {}  # By pid, for a scan.

    def pass_on(self, sample: Sample) -> None:
        watcher = self._watcher(sample.pid)
        mapping = watcher.find(sample.address)
        if mapping is not None and watcher.is_current(sample.tid, mapping):
            self._outbox.put_sample(sample)
        else:
            self._waiting.setdefault(sample.pid, []).append(sample)
            self._announce()
            self.catch_up(sample.pid, sample.tid)

    def catch_up(self, pid: int, tid: int) -> None:
        if pid in self._waiting and (watcher := self._watcher(pid)).can_afford_scan():
            self._outbox.put(*watcher.scan(tid, self._waiting[pid][0].time_ns - 1))
            self._stop_waiting(pid)

    def replace(self, pid: int) -> None:
        """After an exec."""
        self.forget(pid)
        self._outbox.put(*self._watcher(pid).scan(pid, time.monotonic_ns()))

    def forget(self, pid: int) -> None:
        self._stop_waiting(pid)
        self._watchers.pop(pid, None)

    def _stop_waiting(self, pid: int) -> None:
        """Code that went before it was seen stays unsampled, rather than pass for JIT code."""
        for sample in self._waiting.pop(pid, ()):
            if self._watcher(pid).find(sample.address):
                self._outbox.put_sample(sample)
        self._announce()

    def _watcher(self, pid: int) -> MapWatcher:
        if pid not in self._watchers:
            self._watchers[pid] = MapWatcher(pid)
        return self._watchers[pid]

    def _announce(self) -> None:
        oldest = next(iter(self._waiting.values()), None)
        self._outbox.complete_until_ns = oldest[0].time_ns - 2 if oldest else math.inf
