"""All the sources of names of one process."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from profile_codelet.profiler.runtimes.jit.entries import Entries, Entry
from profile_codelet.profiler.runtimes.jit.gdb import GdbObjects
from profile_codelet.profiler.runtimes.jit.jitdump import Jitdump
from profile_codelet.profiler.runtimes.jit.perf_map import PerfMap
from profile_codelet.profiler.runtimes.jit.side_files import CLOCK_SLACK_S, Owner, SideFile
from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.roots import inside


class Identity(NamedTuple):
    """A process, as far as its files go. `own_pid` is the id that it knows itself by."""

    pid: int
    own_pid: int
    root: str
    owner: Owner


class NameSources:
    """A fork's code may be named by its `parent`. `descriptors` gives the heads of GDB's lists."""

    def __init__(
        self,
        identity: Identity,
        descriptors: Callable[[], Iterable[int]],
        parent: "NameSources | None",
    ) -> None:
        self.identity, self._descriptors, self._parent = identity, descriptors, parent
        self._perf_map, self._has_ended = PerfMap(), False
        self._files: dict[str, SideFile] = {}
        self._jitdumps: list[Entries] = []
        self._add_file(f"/tmp/perf-{identity.own_pid}.map", self._perf_map)
        self._gdb = GdbObjects(partial(procfs.read_memory, identity.pid))

    def add_jitdump(self, path: str, now_ns: int) -> None:
        if path not in self._files:
            lived_s = time.time() - self.identity.owner.started_unix_s + CLOCK_SLACK_S
            jitdump = Jitdump(self.identity.own_pid, now_ns - 1e9 * lived_s)
            self._add_file(path, jitdump).refresh(now_ns)
            self._jitdumps.append(jitdump.entries)

    def timed_entries(self, address: int) -> list[Entry]:
        """Of all the functions that have lain there, oldest first."""
        found = (it for entries in self._jitdumps for it in entries.covering(address))
        return sorted((it for it in found if it.is_timed), key=attrgetter("known_ns"))

    def refresh_files(self, now_ns: int) -> None:
        for file in () if self._has_ended else self._files.values():
            file.refresh(now_ns)
        if self._parent:
            self._parent.refresh_files(now_ns)

    def refresh_list(self, now_ns: int, is_thorough: bool) -> None:
        self._gdb.refresh(self._descriptors(), now_ns, is_thorough)

    def finish(self, now_ns: int) -> None:
        self.refresh_files(now_ns)
        self._perf_map.finish(now_ns)

    def own(self) -> list[Entries]:
        return list(filter(None, [self._gdb.entries, *(it.entries for it in self._files.values())]))

    def lineage(self) -> Iterator["NameSources"]:
        sources: NameSources | None = self
        while sources:
            yield sources
            sources = sources._parent

    def notes(self) -> Iterator[str]:
        yield from filter(None, (file.note for file in self._files.values()))
        if damage := self._gdb.entries.damage:
            pid = self.identity.pid
            yield f"The list that process {pid} keeps for GDB {damage}, so names may be missing."

    def close(self) -> None:
        """What has been read stays."""
        self._has_ended = True
        for file in self._files.values():
            file.close()

    def _add_file(self, path: str, parser: Jitdump | PerfMap) -> SideFile:
        root, owner = self.identity.root, self.identity.owner
        folder = inside(root, os.path.dirname(path))
        if not os.path.isdir(folder):  # Under a chroot, a path may be as we see it.
            folder = os.path.dirname(path)
        self._files[path] = SideFile(f"{folder}/{os.path.basename(path)}", path, owner, parser)
        return self._files[path]
