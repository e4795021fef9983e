"""Reads the CPU time that the system accounts to a program, to hold the samples against."""

import os
import resource
import time
from collections.abc import Iterable
from dataclasses import dataclass

from profile_codelet.profiler.sampling.events import (
    Event,
    Exit,
    Fork,
    ProgramClock,
    ThreadClock,
)
from profile_codelet.profiler.system import procfs


@dataclass
class _Process:
    """`parent` is None for the first process and for orphans: none of ours will collect them."""

    parent: "_Process | None"
    cpu_ns: int = 0
    system_ns: int = 0
    children_cpu_ns: int = 0
    children_system_ns: int = 0


class CpuClocks:
    """Follows the processes of one program.

    A process that lives for a few milliseconds is never read. Its time turns up in its parent's
    clock for children, once the parent has waited for it.
    """

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._root = _Process(None)
        self._living = {pid: self._root}
        self._uncollected: list[_Process] = []
        self._collected_ns = self._collected_system_ns = 0
        self._thread_cpu_ns: dict[int, int] = {}
        self._is_complete = True
        self._older_children = procfs.child_ids(pid) - {os.getpid()}
        self._root_children_read: tuple[int, int] | None = None

    def note_fork(self, fork: Fork) -> None:
        if fork.pid == fork.tid and fork.pid not in self._living:
            self._living[fork.pid] = _Process(self._living.get(fork.parent_pid))

    def running_processes(self) -> list[int]:
        return [pid for pid in self._living if procfs.is_running(pid)]

    def read(self, threads: Iterable[tuple[int, int]]) -> list[Event]:
        """The clocks of the threads, given as (pid, tid), and of the whole program."""
        previous, self._thread_cpu_ns = self._thread_cpu_ns, {}
        events = [self._read_thread(pid, tid, previous.get(tid)) for pid, tid in threads]
        # Parents come first, so that a child collected meanwhile is missed once, not doubled.
        for pid, process in list(self._living.items()):
            self._read_process(pid, process)
        return [*filter(None, events), self.program_clock()]

    def close_root(self, usage: resource.struct_rusage) -> None:
        """Takes the exact totals of a launched program that was waited for."""
        root = self._root
        root.children_cpu_ns = round((usage.ru_utime + usage.ru_stime) * 1e9) - root.cpu_ns
        root.children_system_ns = round(usage.ru_stime * 1e9) - root.system_ns
        self._retire(self._pid)

    def program_clock(self) -> ProgramClock:
        """The larger of two lower bounds: a parent need not collect its children's time."""
        processes = [*self._living.values(), *self._uncollected]
        cpu_ns = sum(process.cpu_ns for process in processes)
        system_ns = sum(process.system_ns for process in processes)
        cpu_ns += max(self._collected_ns, sum(p.children_cpu_ns for p in processes))
        system_ns += max(self._collected_system_ns, sum(p.children_system_ns for p in processes))
        return ProgramClock(time.monotonic_ns(), cpu_ns, system_ns, self._is_complete)

    def _read_thread(self, pid: int, tid: int, previous_ns: int | None) -> Event | None:
        times = procfs.thread_times(pid, tid)
        now_ns = time.monotonic_ns()
        if times is None:
            return Exit(now_ns, pid, tid)  # In case the sampler lost the record.
        cpu_ns, ready_ns = times
        self._thread_cpu_ns[tid] = cpu_ns
        stat = None if cpu_ns == previous_ns else procfs.stat(pid, tid)
        return stat and ThreadClock(
            now_ns, tid, cpu_ns, stat.system_ns, ready_ns, stat.state == "R"
        )

    def _read_process(self, pid: int, process: _Process) -> None:
        stat, cpu_ns = procfs.stat(pid), procfs.process_cpu_ns(pid)
        if stat is None:
            self._is_complete = False
            self._retire(pid)
            return
        process.cpu_ns = stat.user_ns + stat.system_ns if cpu_ns is None else cpu_ns
        process.system_ns = stat.system_ns
        if process.parent is not self._living.get(stat.parent_pid):
            process.parent = None
        if process is self._root:
            self._read_root_children(stat)
        else:
            process.children_cpu_ns = stat.children_user_ns + stat.children_system_ns
            process.children_system_ns = stat.children_system_ns

    def _read_root_children(self, stat: procfs.Stat) -> None:
        """Leaves out what was collected before, and children older than the recording."""
        total = (stat.children_user_ns + stat.children_system_ns, stat.children_system_ns)
        ended = {pid for pid in self._older_children if not os.path.exists(procfs.folder(pid))}
        if self._root_children_read is not None and not ended:
            self._root.children_cpu_ns += total[0] - self._root_children_read[0]
            self._root.children_system_ns += total[1] - self._root_children_read[1]
        self._older_children -= ended
        self._root_children_read = total

    def _retire(self, pid: int) -> None:
        process = self._living.pop(pid, None)
        if process is None:
            return
        if process.parent is None:
            self._uncollected.append(process)
        else:
            self._collected_ns += process.cpu_ns
            self._collected_system_ns += process.system_ns
