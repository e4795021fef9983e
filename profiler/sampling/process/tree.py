"""The processes of a program, kept up to date from its events."""

from array import array
from typing import NamedTuple

from profile_codelet.profiler.model.recording import (
    COMPILER,
    KERNEL,
    NO_SEARCH,
    Module,
    SearchPaths,
)
from profile_codelet.profiler.sampling.batch import COMPILER_ADDRESS, KERNEL_ADDRESS, Samples
from profile_codelet.profiler.sampling.events import Event, Exec, Exit, Fork, Map, Name
from profile_codelet.profiler.sampling.process.address_space import AddressSpace, Region
from profile_codelet.profiler.sampling.process.code_files import CodeFiles
from profile_codelet.profiler.sampling.process.description import readable_maps
from profile_codelet.profiler.sampling.process.moved_text import original_of
from profile_codelet.profiler.sampling.process.ranks import initial_environment, rank_of_process
from profile_codelet.profiler.sampling.process.threads import ThreadTable

_NOT_YET_NS = 1 << 63


class Process(NamedTuple):
    space: AddressSpace
    file_names: set[str]  # Of all the code that it has mapped.


class ProcessTree:
    """With `is_live` False the events come from a file, and their processes are gone."""

    def __init__(self, is_live: bool, search: SearchPaths = NO_SEARCH) -> None:
        self.is_live = is_live
        self.start_ns = _NOT_YET_NS
        """When the recording began."""
        self.threads = ThreadTable()
        self.files = CodeFiles(is_live, search)
        self._processes: dict[int, Process] = {}
        self._unranked: set[int] = set()
        self._file_maps: dict[tuple[int, int], list[Map]] = {}  # The latest, by pid and time.

    def process(self, pid: int) -> Process:
        if pid not in self._processes:
            space = AddressSpace(array("Q"), self.files.anonymous(pid).number)
            for address, module in ((KERNEL_ADDRESS, KERNEL), (COMPILER_ADDRESS, COMPILER)):
                space.map(Region(address, address + 1, address, self.files.stand_in(module).number))
            self._processes[pid] = Process(space, set())
        return self._processes[pid]

    def module_at(self, pid: int, address: int) -> Module:
        return self.files[self.process(pid).space.file_at(address)].module

    def thread_column(self, samples: Samples) -> "array[int]":
        if self._unranked:
            for pid in self._unranked.intersection(samples.pid):
                self._find_rank(pid)
        ids = list(zip(samples.pid, samples.tid, strict=True))
        first_seen_ns = dict(zip(reversed(ids), reversed(samples.time_ns), strict=True))
        indices = {
            key: self.threads.find_or_add(*key, first_seen_ns[key]).index
            for key in dict.fromkeys(ids)
        }
        return array("i", map(indices.__getitem__, ids))

    def apply(self, event: Event) -> None:
        match event:
            case Map() if event.start < event.end < COMPILER_ADDRESS:
                self._map(event)
            case Fork() if not self.threads.is_living(event.pid, event.tid):
                self._fork(event)
            case Name(time_ns, pid, tid, name, age_ns):
                self.threads.find_or_add(pid, tid, time_ns - age_ns).name = name
            case Exec():
                self._exec(event)
            case Exit(time_ns, pid, tid):
                self.threads.end(pid, tid, time_ns)
                if not self.threads.is_living(pid):
                    self._processes.pop(pid, None)
                    self._unranked.discard(pid)

    def _map(self, mapping: Map) -> None:
        space, file_names = self.process(mapping.pid)
        file = self.files.file_of(mapping)
        if file is not None:
            bias = mapping.start - mapping.offset
            space.map(Region(mapping.start, mapping.end, bias, file.number))
            file_names.add(file.module.name)
            return
        covers_file = space.files_in(mapping.start, mapping.end) - {space.anonymous_file}
        space.map(Region(mapping.start, mapping.end, 0, space.anonymous_file))
        may_be_moved = (covers_file or mapping.is_older) and not mapping.path.startswith("[v")
        if self.is_live and may_be_moved and (original := self._moved_from(mapping)):
            self._map(original)

    def _moved_from(self, mapping: Map) -> Map | None:
        if (key := (mapping.pid, mapping.time_ns)) not in self._file_maps:
            self._file_maps = {key: readable_maps(*key)}
        others = [it for it in self._file_maps[key] if it.inode != mapping.inode]
        return original_of(mapping, others, self.files.mapped)

    def _fork(self, fork: Fork) -> None:
        if fork.parent_pid in self._unranked:
            self._find_rank(fork.parent_pid)
        creator = self.threads.latest.get(fork.parent_tid)
        thread = self.threads.add(fork.pid, fork.tid, fork.time_ns)
        if creator is not None:
            thread.name, thread.rank = creator.name, creator.rank
        parent = self._processes.get(fork.parent_pid)
        if fork.pid != fork.parent_pid and parent is not None:
            space = parent.space.forked(self.files.anonymous(fork.pid).number)
            self._processes[fork.pid] = Process(space, parent.file_names.copy())

    def _exec(self, event: Exec) -> None:
        """Whichever thread called exec goes on alone, under the process's id."""
        time_ns, pid, name = event
        for thread in self.threads.of_process(pid):
            self.threads.end(pid, thread.tid, time_ns)
        leader = self.threads.find_or_add(pid, pid, time_ns)
        leader.name, leader.rank = name, None
        self.threads.revive(leader)
        self._processes.pop(pid, None)
        if self.is_live:
            self._find_rank(pid)

    def _find_rank(self, pid: int) -> None:
        """An exec is announced before it is complete, and till then its environment is empty."""
        if not (env := initial_environment(pid)):
            self._unranked.add(pid)
            return
        self._unranked.discard(pid)
        rank = rank_of_process(pid, env)
        for thread in self.threads.of_process(pid):
            thread.rank = rank
