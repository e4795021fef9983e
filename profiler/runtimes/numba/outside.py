"""Copies JIT code out of running processes that have no agent. Such code has no lines."""

import os
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.gdb_list import (
    GdbList,
    find_descriptors,
)
from profile_codelet.profiler.runtimes.numba.objects import AddressSpace, JitObject

POLL_INTERVAL_S = 0.2
# A process may end, exec or be half-way through changing the list while it is read.
_READ_ERRORS = (OSError, ValueError, IndexError, OverflowError, struct.error)


class OutsideReader:
    """`refused` holds the processes whose memory the system would not let us read."""

    def __init__(self, has_agent: Callable[[int], bool]) -> None:
        self.spaces: dict[int, AddressSpace] = {}
        self.refused: set[int] = set()
        self._has_agent = has_agent
        self._lists: dict[int, GdbList] = {}
        self._own_pid = os.getpid()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._watchers: list[threading.Thread] = []

    def watch(self, pid: int) -> None:
        """Keep reading the process and its descendants: their code is gone once they end."""
        watcher = threading.Thread(target=self._poll, args=(pid,), name="jit-watch", daemon=True)
        self._watchers.append(watcher)
        watcher.start()

    def close(self) -> None:
        self._closed.set()
        for watcher in self._watchers:
            watcher.join()

    def refresh(self, pid: int) -> None:
        # A fork may have caught the lock held, and has no thread to release it.
        if os.getpid() != self._own_pid or pid in self.refused or self._has_agent(pid):
            return
        with self._lock:
            try:
                self._read(pid)
            except PermissionError:
                self.refused.add(pid)
            except _READ_ERRORS:
                self._lists.pop(pid, None)

    def _read(self, pid: int) -> None:
        if pid not in self._lists:
            descriptors = find_descriptors(f"/proc/{pid}")
            if not descriptors:
                return
            self._lists[pid] = GdbList(descriptors, partial(_read_memory, pid))
        for content in self._lists[pid].new_objects():
            self.spaces.setdefault(pid, AddressSpace()).add(JitObject(content))

    def _poll(self, root: int) -> None:
        while True:
            for pid in _family(root):
                self.refresh(pid)
            if self._closed.wait(POLL_INTERVAL_S):
                return


def _read_memory(pid: int, address: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        data = os.pread(memory.fileno(), size, address)
    if len(data) < size:
        raise ProcessLookupError(pid)
    return data


def _family(pid: int) -> Iterator[int]:
    """Follows main threads alone, so that a poll costs the same with a thousand threads."""
    yield pid
    with suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from _family(int(child))
