"""Finds the user's line for work that has none on its own stack: that of pools and workers."""

import re
from collections import defaultdict
from collections.abc import Iterator

from profile_codelet.profiler.model.python import NO_PYTHON
from profile_codelet.profiler.objfile.categories import PARALLEL_RUNTIME_LIBRARIES
from profile_codelet.profiler.objfile.spinning import helps_to_wait
from profile_codelet.profiler.runtimes.cpython.snapshots import IS_RUNNING
from profile_codelet.profiler.runtimes.cpython.stack_tree import StackTree
from profile_codelet.profiler.sampling.events import Event, Exit, Fork
from profile_codelet.profiler.sampling.process.tree import ProcessTree
from profile_codelet.profiler.sampling.python.histories import History

_SITE_BITS = 8
_LONGEST_LOAN_NS = 50_000_000
_MOST_REMEMBERED = 200_000
# The caller does its share of these libraries' work, and their threads spin when it is done.
_TEAM_LIBRARIES = re.compile(
    "|".join([r"lib(\w*blas\w*|blis|mkl)", *(it for _, it in PARALLEL_RUNTIME_LIBRARIES)])
)


class Sightings:
    """Which stacks were seen for certain at which native code, in one process."""

    def __init__(self, tree: StackTree) -> None:
        self._own_place = tree.own_place
        self._pairs: set[tuple[int, int]] = set()
        self._latest: dict[int, tuple[int, int]] = {}

    def add(self, address: int, time_ns: int, stack: int) -> None:
        if len(self._pairs) > _MOST_REMEMBERED:
            self._pairs.clear()
            self._latest.clear()
        self._pairs.add((address >> _SITE_BITS, self._own_place[stack]))
        self._latest[address >> _SITE_BITS] = time_ns, stack

    def has(self, address: int, stack: int) -> bool:
        return (address >> _SITE_BITS, self._own_place[stack]) in self._pairs

    def recent(self, address: int, time_ns: int) -> int | None:
        seen_ns, stack = self._latest.get(address >> _SITE_BITS, (0, None))
        return stack if time_ns - seen_ns < _LONGEST_LOAN_NS else None


class Owners:
    def __init__(self, tree: StackTree, processes: ProcessTree) -> None:
        self._tree, self._processes = tree, processes
        self.histories: defaultdict[int, dict[int, History]] = defaultdict(dict)  # By pid and tid.
        self.sightings: defaultdict[int, Sightings] = defaultdict(lambda: Sightings(tree))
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
                    self.sightings.pop(pid, None)

    def completed(self, pid: int, tid: int, time_ns: int, stack: int) -> int:
        """A stack without a line of the user's goes on top of one that waits for workers."""
        if self._tree.own_place[stack] != NO_PYTHON:
            return stack
        for process in self._lineage(pid):
            for history in self._by_likelihood(process, tid):
                state = history.state_at(time_ns) if history.tid != tid else None
                if state and state.stack in self._tree.waiting and self._has_line(state.stack):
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
        sightings = self.sightings[pid]
        callers = list(self._callers(pid, tid, time_ns))
        for stack, _ in callers:
            if sightings.has(address, stack):
                return stack
        if (stack := sightings.recent(address, time_ns)) is not None:
            return stack
        if is_team and tid in self._last_stacks:
            return self._last_stacks[tid]
        asleep = (stack for stack, is_running in callers if not is_running)
        return next(asleep, callers[0][0] if callers else NO_PYTHON)

    def _callers(self, pid: int, tid: int, time_ns: int) -> Iterator[tuple[int, bool]]:
        """The stacks that may have given a native pool its work, and whether each is running."""
        for history in self._by_likelihood(pid, tid):
            state = history.state_at(time_ns)
            if state and state.stack != NO_PYTHON and state.stack not in self._tree.waiting:
                stack = self.completed(pid, history.tid, time_ns, state.stack)
                if self._has_line(stack) or history.tid == pid:
                    yield stack, bool(state.flags & IS_RUNNING)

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

    def _has_line(self, stack: int) -> bool:
        return self._tree.own_place[stack] != NO_PYTHON
