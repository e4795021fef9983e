"""Finds the user's line for work that has none on its own stack: that of pools and workers."""

import re
from collections import defaultdict
from collections.abc import Iterator

from profile_codelet.profiler.model.python import NO_PYTHON
from profile_codelet.profiler.objfile.categories import PARALLEL_RUNTIME_LIBRARIES
from profile_codelet.profiler.objfile.spinning import helps_to_wait
from profile_codelet.profiler.runtimes.cpython.snapshots import IS_RUNNING, Snapshot
from profile_codelet.profiler.runtimes.cpython.stack_tree import StackTree
from profile_codelet.profiler.sampling.events import Event, Exec, Exit, Fork
from profile_codelet.profiler.sampling.process.tree import ProcessTree
from profile_codelet.profiler.sampling.python.histories import History
from profile_codelet.profiler.sampling.python.sightings import Sightings

_SAME_CALL_NS = 10_000_000
_LEAST_DOUBT = 0.05  # Of the caller's line, as its snapshot is not of the worker's moment.
# The caller does its share of these libraries' work, and their threads spin when it is done.
_TEAM_LIBRARIES = re.compile(
    "|".join([r"lib(\w*blas\w*|blis|mkl)", *(it for _, it in PARALLEL_RUNTIME_LIBRARIES)])
)


class Owners:
    def __init__(self, tree: StackTree, processes: ProcessTree) -> None:
        self._tree, self._processes = tree, processes
        self.histories: defaultdict[int, dict[int, History]] = defaultdict(dict)  # By pid and tid.
        self._sightings: dict[int, Sightings] = {}
        self._last_samples: dict[
            int, tuple[int, int, int]
        ] = {}  # Of each process's Python threads.
        self._parents: dict[int, int] = {}
        self._creators: dict[int, int] = {}
        self._last_stacks: dict[int, int] = {}  # By thread, for those of native pools.

    def observe(self, event: Event) -> None:
        match event:
            case Fork(_, pid, tid, parent_pid, parent_tid):
                self._creators[tid] = parent_tid
                if pid != parent_pid:
                    self._parents[pid] = parent_pid
            case Exit(_, pid, tid):
                self._creators.pop(tid, None)
                self._last_stacks.pop(tid, None)
                if pid == tid:
                    self._forget(pid)
            case Exec(_, pid):
                self._forget(pid)

    def sightings(self, pid: int) -> Sightings:
        if pid not in self._sightings:
            self._sightings[pid] = Sightings(self._tree, self._processes.process(pid).space.file_at)
        return self._sightings[pid]

    def note_sample(self, pid: int, time_ns: int, address: int, stack: int) -> None:
        self._last_samples[pid] = time_ns, address, stack

    def completed(self, pid: int, tid: int, time_ns: int, stack: int) -> int:
        """A stack without a line of the user's goes on top of one that waits for workers."""
        if self._tree.has_own_line(stack):
            return stack
        for process in self._lineage(pid):
            for history in self._by_likelihood(process, tid):
                state = history.state_at(time_ns) if history.tid != tid else None
                if (
                    state
                    and state.stack in self._tree.waiting
                    and self._tree.has_own_line(state.stack)
                ):
                    return self._tree.graft(state.stack, stack)
        return stack

    def of_native_thread(self, pid: int, tid: int, time_ns: int, address: int, waits: bool) -> int:
        stack = self._last_stacks.get(tid)
        if not self.histories.get(pid):
            return self.completed(pid, tid, time_ns, NO_PYTHON)
        module = self._processes.module_at(pid, address)
        if stack is None or not (waits or helps_to_wait(module)):
            is_team = bool(_TEAM_LIBRARIES.match(module.name))
            stack = self._last_stacks[tid] = self._of_work(pid, tid, time_ns, address, is_team)
        return stack

    def _of_work(self, pid: int, tid: int, time_ns: int, address: int, is_team: bool) -> int:
        """A caller that runs the same code, or else one that sleeps until it is done."""
        sightings = self.sightings(pid)
        callers = list(self._callers(pid, tid, time_ns))
        asleep = [stack for _, state, stack in callers if not state.flags & IS_RUNNING]
        if asleep and not is_team and len(asleep) == len(callers):
            return asleep[0]
        for history, state, _ in callers:
            mixture = history.mixture_at(time_ns, state.stack)
            stack = sightings.choose(address, time_ns, state.stack, mixture, _LEAST_DOUBT)
            if sightings.has_seen_near(address, stack):
                return self.completed(pid, history.tid, time_ns, stack)
        last_ns, last_address, stack = self._last_samples.get(pid, (0, 0, NO_PYTHON))
        is_recent = time_ns - last_ns < _SAME_CALL_NS
        if is_recent and sightings.file_at(last_address) == sightings.file_at(address):
            return stack
        if is_team and tid in self._last_stacks:
            return self._last_stacks[tid]
        if not callers:
            return self.completed(pid, tid, time_ns, NO_PYTHON)
        return next(iter(asleep), callers[0][2])

    def _callers(self, pid: int, tid: int, time_ns: int) -> Iterator[tuple[History, Snapshot, int]]:
        """The threads that may have given a native pool its work, with their completed stacks."""
        for history in self._by_likelihood(pid, tid):
            state = history.state_at(time_ns)
            if state and state.stack != NO_PYTHON and state.stack not in self._tree.waiting:
                stack = self.completed(pid, history.tid, time_ns, state.stack)
                if self._tree.has_own_line(stack) or history.tid == pid:
                    yield history, state, stack

    def _forget(self, pid: int) -> None:
        self._sightings.pop(pid, None)
        self._last_samples.pop(pid, None)

    def _by_likelihood(self, pid: int, tid: int) -> list[History]:
        histories = self.histories.get(pid, {})
        first = histories.get(self._creators.get(tid, pid))
        others = [it for it in histories.values() if it is not first]
        return [first, *others] if first else others

    def _lineage(self, pid: int) -> Iterator[int]:
        seen = set()
        while pid not in seen:
            seen.add(pid)
            yield pid
            pid = self._parents.get(pid, pid)
