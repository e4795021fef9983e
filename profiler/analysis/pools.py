"""Which threads were made together and for the same purpose."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from profile_codelet.profiler.model.recording import NO_THREAD, Thread

POOL_START_SPREAD_S = 0.1

Pool = tuple[int, ...]
"""Starts and ends, in turn, of ranges of the threads as sorted by role and starting time."""
_Range = tuple[int, int]


class ThreadPools:
    """Threads are indices into the sequence given."""

    def __init__(self, threads: Sequence[Thread]) -> None:
        self._threads = threads
        self._roles = [_role(thread) for thread in threads]
        by_role: defaultdict[object, list[int]] = defaultdict(list)
        for index in sorted(range(len(threads)), key=lambda index: threads[index].started_s):
            by_role[self._roles[index]].append(index)
        self._sorted: list[int] = []
        self._started_with: dict[int, _Range] = {}
        self._process_ranges: defaultdict[int, list[tuple[object, _Range]]] = defaultdict(list)
        for role, members in by_role.items():
            self._add_role(role, members)
        self._place = {thread: place for place, thread in enumerate(self._sorted)}

    def _add_role(self, role: object, members: list[int]) -> None:
        base = len(self._sorted)
        self._sorted += members
        whole = base, len(self._sorted)
        threads = [self._threads[member] for member in members]
        latest_s = [thread.started_s + POOL_START_SPREAD_S for thread in threads]
        earliest_s = [thread.started_s - POOL_START_SPREAD_S for thread in threads]
        for place, (member, thread) in enumerate(zip(members, threads, strict=True), base):
            first = base + bisect_left(latest_s, thread.started_s)
            end = base + bisect_right(earliest_s, thread.started_s)
            self._started_with[member] = whole if role == "rank" else (first, end)
            if thread.tid == thread.pid:
                self._process_ranges[thread.pid].append((role, (place, place + 1)))
        if threads[0].tid != threads[0].pid:
            self._process_ranges[threads[0].pid].append((role, whole))

    def pool_of(self, members: Collection[int], in_parallel_body: bool) -> Pool:
        """In a parallel body, a process's main thread and its workers are one pool."""
        ranges = {self._started_with[member] for member in members}
        if in_parallel_body:
            roles = {self._roles[member] for member in members}
            for pid in {self._threads[member].pid for member in members}:
                ranges.update(it for role, it in self._process_ranges[pid] if role not in roles)
        edges: list[int] = []
        for start, end in sorted(ranges):
            if edges and start <= edges[-1]:
                edges[-1] = max(edges[-1], end)
            else:
                edges += start, end
        return tuple(edges)

    def threads_in(self, pool: Pool) -> Iterator[int]:
        for start, end in zip(pool[::2], pool[1::2], strict=True):
            yield from self._sorted[start:end]

    def holds(self, pool: Pool, thread: int) -> bool:
        return thread != NO_THREAD and bisect_right(pool, self._place[thread]) % 2 == 1


def _role(thread: Thread) -> object:
    if thread.tid != thread.pid:
        return ("worker", thread.pid)
    return ("process", thread.name) if thread.rank is None else "rank"
