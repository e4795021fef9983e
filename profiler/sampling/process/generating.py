"""The processes that run generated code: who they are, and where they list that code."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from profile_codelet.profiler.isa.instruction_sets import host_instruction_set
from profile_codelet.profiler.runtimes.jit.copies import ProcessCode, Room
from profile_codelet.profiler.runtimes.jit.gdb import descriptor_distance
from profile_codelet.profiler.runtimes.jit.resolution import Context
from profile_codelet.profiler.runtimes.jit.side_files import Owner
from profile_codelet.profiler.runtimes.jit.sources import Identity, NameSources
from profile_codelet.profiler.sampling.process.description import age_ns
from profile_codelet.profiler.sampling.process.tree import ProcessTree
from profile_codelet.profiler.system import procfs


class GeneratingProcesses:
    """`owner` stands for all, where they are those of a file."""

    def __init__(
        self,
        tree: ProcessTree,
        owner: Owner | None,
        span_at: Callable[[int, int], tuple[int, int] | None],
    ) -> None:
        self.contexts: dict[int, Context] = {}
        self._tree, self._owner, self._span_at = tree, owner, span_at
        self._isa, self._room = host_instruction_set(), Room()
        self._current: dict[int, NameSources] = {}
        self._all: list[NameSources] = []
        self._distances: dict[tuple[int, int], int | None] = {}

    def context(self, pid: int, parents: Mapping[int, int]) -> Context:
        sources, known = self._sources(pid, parents), self.contexts.get(pid)
        if known and known.code.sources is sources:
            return known
        if known:
            known.code.start_afresh(sources)
        span_at = partial(self._span_at, pid)
        code = known.code if known else ProcessCode(self._isa, sources, span_at, self._room)
        like = self._tree.files.surroundings(pid, sources.identity.root)
        self.contexts[pid] = Context(code, like, self._tree.process(pid).file_names)
        return self.contexts[pid]

    def forget(self, pid: int) -> None:
        """Its program has ended. A file's recording can't judge perf maps until its own end."""
        if (sources := self._current.pop(pid, None)) and self._tree.is_live:
            sources.finish(time.monotonic_ns())
            sources.close()

    def close(self) -> None:
        for sources in self._all:
            sources.close()

    def _sources(self, pid: int, parents: Mapping[int, int]) -> NameSources:
        if pid not in self._current:
            earlier = {child: parent for child, parent in parents.items() if child != pid}
            parent = self._sources(parents[pid], earlier) if pid in parents else None
            self._current[pid] = NameSources(
                self._identity(pid), partial(self._descriptors, pid), parent
            )
            self._all.append(self._current[pid])
        return self._current[pid]

    def _identity(self, pid: int) -> Identity:
        """One that has ended already is taken to have been ours."""
        if self._owner:
            return Identity(pid, pid, "", self._owner)
        users = (procfs.status_field(pid, "Uid") or str(os.getuid())).split()
        if stat := procfs.stat(pid):
            lived_ns = age_ns(stat, time.clock_gettime_ns(time.CLOCK_BOOTTIME))
        else:
            first = self._tree.threads.latest.get(pid)
            lived_ns = time.monotonic_ns() - (first.started_ns if first else self._tree.start_ns)
        owner = Owner(set(map(int, users)), time.time() - lived_ns / 1e9)
        root = self._tree.files.mapped.roots.of(pid) or ""
        return Identity(pid, procfs.innermost_id(pid) or pid, root, owner)

    def _descriptors(self, pid: int) -> Iterator[int]:
        """Each library that has a JIT compiler in it has a list of its own."""
        regions = {region.file: region for region in self._tree.process(pid).space.all_regions()}
        for number, region in regions.items():
            key = number, (region.start - region.bias) % (1 << 64)
            if key not in self._distances:
                image = self._tree.files[number].image()
                path = image.content if image and isinstance(image.content, str) else None
                self._distances[key] = descriptor_distance(path, key[1]) if path else None
            if (distance := self._distances[key]) is not None:
                yield region.start + distance
