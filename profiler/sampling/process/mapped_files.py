"""Opens the very file that a process has mapped, or says why that can't be done."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from profile_codelet.profiler.objfile.elf import read_build_id
from profile_codelet.profiler.sampling.events import Map
from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.roots import Roots, inside

DELETED = " (deleted)"


class Opened(NamedTuple):
    """`path` is the file's under `root`, the process's. `failure` completes "The file "."""

    descriptor: int | None
    path: str
    root: str = ""
    failure: str = ""


class _Candidate(NamedTuple):
    path: str
    is_by_name: bool
    is_as_seen: bool = False  # By name, in what is known to be the process's own view.


class MappedFiles:
    """With `is_live` False the mappings are those of an earlier run."""

    def __init__(self, is_live: bool) -> None:
        self._is_live, self.roots = is_live, Roots()
        self._last_look: tuple[int, int, str | None] = 0, 0, None

    def open(self, mapping: Map) -> Opened:
        root = self._root_for(mapping) if self._is_live else ""
        path = mapping.path.removesuffix(DELETED)
        failure = "was closed" if mapping.path.startswith("/memfd:") else "was deleted"
        failure += " before it could be opened"
        if root is None and path == mapping.path:
            failure = "was not found, and its process had ended or may not be looked into"
        for candidate in self._candidates(mapping, root):
            try:
                descriptor = os.open(candidate.path, os.O_RDONLY | os.O_NONBLOCK)
            except OSError as error:
                if candidate.is_as_seen and not isinstance(error, FileNotFoundError):
                    failure = f"could not be opened ({error.strerror})"
                continue
            if self._is_mapped_file(descriptor, mapping, candidate):
                is_ours = not candidate.is_as_seen
                seen = self.roots.as_seen_from(root or "", path) if is_ours else path
                return Opened(descriptor, seen, root or "")
            os.close(descriptor)
            if candidate.is_as_seen:
                failure = "was replaced or changed before it could be opened"
        return Opened(None, path, root or "", failure)

    def _root_for(self, mapping: Map) -> str | None:
        """One look serves for all that a process had mapped by then."""
        pid, time_ns, root = self._last_look
        if pid != mapping.pid or time_ns < mapping.time_ns:
            time_ns, root = time.monotonic_ns(), self.roots.of(mapping.pid)
            self._last_look = mapping.pid, time_ns, root
        return root

    def _candidates(self, mapping: Map, root: str | None) -> Iterator[_Candidate]:
        if not mapping.path.endswith(DELETED):
            for other in [root] if root else self.roots.foreign if root is None else ():
                yield _Candidate(inside(other, mapping.path), True, other == root)
            shares_ours = root == "" or (root is None and not self.roots.foreign)
            yield _Candidate(mapping.path, True, shares_ours)
        if self._is_live:
            process = procfs.folder(mapping.pid)
            yield _Candidate(f"{process}/map_files/{mapping.start:x}-{mapping.end:x}", False)
            yield _Candidate(f"{process}/exe", False)
            yield from _open_in(process, mapping.path.removesuffix(DELETED))

    def _is_mapped_file(self, descriptor: int, mapping: Map, candidate: _Candidate) -> bool:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode):
            return False
        if mapping.build_id is not None:
            return read_build_id(partial(read_at, descriptor)) == mapping.build_id
        # An inode's number is used again at once after a deletion, so its age matters too.
        changed_ns = max(found.st_mtime_ns, found.st_ctime_ns * candidate.is_by_name)
        if (
            self._is_live
            and 0 <= time.time_ns() - changed_ns < time.monotonic_ns() - mapping.time_ns
        ):
            return False
        # Stacked file systems report one device and inode to stat and another to mmap.
        is_stacked = candidate.is_as_seen and found.st_dev != mapping.device
        return found.st_ino == mapping.inode or is_stacked


def read_at(descriptor: int, offset: int, size: int) -> memoryview:
    with suppress(OSError, OverflowError):
        return memoryview(os.pread(descriptor, min(size, os.fstat(descriptor).st_size), offset))
    return memoryview(b"")


def _open_in(process: str, path: str) -> Iterator[_Candidate]:
    """Opening any other of its descriptors, such as a pipe, could disturb the program."""
    with suppress(OSError), os.scandir(f"{process}/fd") as entries:
        for entry in entries:
            with suppress(OSError):
                if os.readlink(entry.path).removesuffix(DELETED) == path:
                    yield _Candidate(entry.path, False)
