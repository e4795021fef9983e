"""Copies JIT code out of running processes that have no agent. Such code has no lines."""

import struct
from functools import partial

from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.gdb_list import (
    GdbList,
    find_descriptors,
)
from profile_codelet.profiler.runtimes.numba.objects import JitObject, LoadedObjects
from profile_codelet.profiler.system import procfs

# A process may end, exec or be half-way through changing the list while it is read.
_READ_ERRORS = (OSError, ValueError, IndexError, OverflowError, struct.error)


class OutsideReader:
    """`refused` holds the processes whose memory the system would not let us read."""

    def __init__(self) -> None:
        self.loaded: dict[int, LoadedObjects] = {}
        self.refused: set[int] = set()
        self._lists: dict[int, GdbList] = {}

    def refresh(self, pid: int) -> None:
        try:
            if pid not in self.refused:
                self._read(pid)
        except PermissionError:
            self.refused.add(pid)
        except _READ_ERRORS:
            self._lists.pop(pid, None)

    def _read(self, pid: int) -> None:
        if pid not in self._lists:
            descriptors = find_descriptors(procfs.folder(pid))
            if not descriptors:
                return
            self._lists[pid] = GdbList(descriptors, partial(_read_memory, pid))
        for content in self._lists[pid].new_objects():
            self.loaded.setdefault(pid, LoadedObjects()).add(JitObject(content))


def _read_memory(pid: int, address: int, size: int) -> bytes:
    data = procfs.read_memory(pid, address, size)
    if len(data) < size:
        raise ProcessLookupError(pid)
    return data
