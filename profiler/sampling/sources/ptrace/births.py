"""Finds a program's new threads and processes without tracing it, among the ids given out."""

import os
import re
import time
from collections.abc import Collection, Iterator
from itertools import chain
from typing import NamedTuple

from profile_codelet.profiler.system import procfs

_FAMILY = re.compile(rb"\nTgid:\t(\d+)\n.*?\nPPid:\t(\d+)\n", re.DOTALL)
_MOST_IDS_TO_TRY = 4096
_LISTING_CPU_SHARE = 0.02
# One look cannot rule an id out. It is given out a moment before /proc shows it, an environment
# reads as empty during an exec, and the parent may be undecided for either reason.
_PATIENCE_S, _RETRY_S = 2.0, 0.002


class Birth(NamedTuple):
    pid: int
    tid: int
    parent_pid: int  # Of a thread: its own process.


class Births:
    """An orphan has lost the link to the program, and is known by `mark` in its environment."""

    def __init__(self, root: int, mark: bytes) -> None:
        self._mark = mark
        self._adopters = set(_ancestors(root))
        try:
            self._counter: int | None = os.open("/proc/sys/kernel/ns_last_pid", os.O_RDONLY)
        except OSError:
            self._counter = None
        self._last_id = self._read_last_id()
        self._older = procfs.process_ids()
        self._next_listing_s = 0.0
        self._undecided: dict[int, tuple[float, float]] = {}  # When first tried, and when next.

    def find(self, pids: Collection[int]) -> Iterator[Birth]:
        """Parents first. The caller adds each process to `pids`; a birth may come twice."""
        now_s = time.monotonic()
        due = [tid for tid, (_, again_s) in self._undecided.items() if again_s <= now_s]
        for tid in chain(due, self._new_ids(pids, now_s)):
            first_s, _ = self._undecided.pop(tid, (now_s, 0))
            if birth := self._recognize(tid, pids):
                yield birth
            elif (age_s := now_s - first_s) < _PATIENCE_S:
                self._undecided[tid] = first_s, now_s + max(_RETRY_S, 8 * age_s)

    def _recognize(self, tid: int, pids: Collection[int]) -> Birth | None:
        found = _FAMILY.search(procfs.read(f"{procfs.folder(tid)}/status"))
        if not found:
            return None
        pid, parent = (procfs.own_id(int(listed)) for listed in found.groups())
        if pid != tid:
            return Birth(pid, tid, pid) if pid in pids else None
        return Birth(pid, tid, parent) if parent in pids or self._is_orphan(pid, parent) else None

    def _new_ids(self, pids: Collection[int], now_s: float) -> Iterator[int]:
        earlier, latest = self._last_id, self._read_last_id()
        if latest and 0 <= latest - earlier <= _MOST_IDS_TO_TRY:
            self._last_id = latest
            yield from range(earlier + 1, latest + 1)
        elif now_s >= self._next_listing_s:  # The ids have wrapped around, or there is no counter.
            before_s, self._last_id, listed = time.thread_time(), latest, procfs.process_ids()
            self._older &= listed
            yield from sorted(listed - self._older, key=lambda pid: (pid <= earlier, pid))
            yield from [tid for pid in list(pids) for tid in procfs.thread_ids(pid)]
            self._next_listing_s = now_s + (time.thread_time() - before_s) / _LISTING_CPU_SHARE

    def _read_last_id(self) -> int:
        return 0 if self._counter is None else int(os.pread(self._counter, 16, 0))

    def _is_orphan(self, pid: int, parent: int) -> bool:
        if parent == os.getpid():
            return True
        return parent in self._adopters and self._mark in procfs.read(
            f"{procfs.folder(pid)}/environ"
        )


def _ancestors(pid: int) -> Iterator[int]:
    """Only one of these can adopt an orphan of `pid`."""
    yield 1
    while (stat := procfs.stat(pid)) and (pid := stat.parent_pid):
        yield pid
