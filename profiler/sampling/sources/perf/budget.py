"""How much memory a recorder gives its rings, and how that is divided among the CPUs.

An event that threads inherit needs a ring on every CPU, since the program may move to any, and
whatever it maps or starts there is reported there. Only the CPUs that it may use get large ones.
"""

import math
import mmap
import os
import resource
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from profile_codelet.profiler.sampling.process.ranks import find_rank, initial_environment
from profile_codelet.profiler.sampling.settings import STACK_BYTES
from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.memory import memory_limit

WHOLE_STACK_RING_BYTES = 2 << 20
"""The smallest ring whose samples carry all of `STACK_BYTES`."""

_PLAIN_RING_BYTES = 256 << 10
_WORK_RING_BYTES, _SMALLER_WORK_RING_BYTES = 2 << 20, 1 << 20
_STACK_RING_BYTES, _SMALLER_STACK_RING_BYTES = 16 << 20, 4 << 20
_SMALL_RING_BYTES = 64 << 10  # It still holds the mappings of some hundred libraries.
_FEWEST_STACKS_PER_RING = 32
_FEW_CPUS = 8
# What all the recorders of a node may lock between them.
_BYTES_FOR_FEW_CPUS, _BYTES_PER_CPU = 132 << 20, 15 << 20
# A backlog is copied several times on its way to Python.
_RINGS_IN_MEMORY, _BACKLOGS_IN_MEMORY = 8, 16
_LEAST_BACKLOG_BYTES = 1 << 20


class Node(NamedTuple):
    """A machine as one recorder finds it. `allowed` are the CPUs that the program may use now."""

    online: frozenset[int]
    allowed: frozenset[int]
    recorders: int
    memory_bytes: int
    page_bytes: int = mmap.PAGESIZE
    lockable_bytes: float = math.inf  # What one recorder can lock and still leave others a part.

    @property
    def busy_cpus(self) -> float:
        """How many the program can keep busy beside the other ranks."""
        return min(len(self.allowed), len(self.online) / self.recorders)

    @property
    def memory_for_rings_bytes(self) -> int:
        return self.memory_bytes // self.recorders // _RINGS_IN_MEMORY

    @property
    def budget_bytes(self) -> int:
        if len(self.online) <= _FEW_CPUS:
            return min(_BYTES_FOR_FEW_CPUS // self.recorders, self.memory_for_rings_bytes)
        return min(int(_BYTES_PER_CPU * self.busy_cpus), self.memory_for_rings_bytes)

    @property
    def backlog_bytes(self) -> int:
        return max(_LEAST_BACKLOG_BYTES, self.memory_bytes // self.recorders // _BACKLOGS_IN_MEMORY)


class RingPlan(NamedTuple):
    """The sizes on the allowed CPUs and on the others.

    `roaming` further rings of `WHOLE_STACK_RING_BYTES` go to whichever CPUs the program runs on.
    """

    allowed_bytes: int
    other_bytes: int
    roaming: int = 0

    def ring_bytes(self, node: Node, cpu: int) -> int:
        return self.allowed_bytes if cpu in node.allowed else self.other_bytes

    def locked_bytes(self, node: Node) -> int:
        """Each ring has a control page too."""
        others = len(node.online - node.allowed)
        return (
            len(node.allowed) * (self.allowed_bytes + node.page_bytes)
            + others * (self.other_bytes + node.page_bytes)
            + self.roaming * (WHOLE_STACK_RING_BYTES + node.page_bytes)
        )

    def halved(self, node: Node) -> "RingPlan | None":
        """For when the locked memory does not suffice. None if no smaller one can be had."""
        half_bytes = self.allowed_bytes // 2
        other_bytes = max(min(self.other_bytes // 2, half_bytes), node.page_bytes)
        return RingPlan(half_bytes, other_bytes) if half_bytes >= node.page_bytes else None


def stack_bytes_for(ring_bytes: int, wanted_bytes: int = STACK_BYTES) -> int:
    return min(wanted_bytes, ring_bytes // _FEWEST_STACKS_PER_RING)


def find_node(pid: int, tids: Iterable[int]) -> Node:
    allowed: set[int] = set()
    for tid in tids:
        with suppress(OSError):
            allowed |= os.sched_getaffinity(tid)
    listed = procfs.parse_cpu_list(procfs.read("/sys/devices/system/cpu/online").decode())
    online = frozenset({*listed, *allowed, *os.sched_getaffinity(0)})
    rank = find_rank(os.environ) or find_rank(initial_environment(pid), pid)
    recorders = 1 if rank is None or rank.alone else rank.most_on_node or len(online)
    limit = memory_limit()
    memory_bytes = limit.size_bytes if limit else os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    node = Node(online, frozenset(allowed or online), recorders, memory_bytes)
    return node._replace(lockable_bytes=_lockable_bytes(len(online), recorders))


def _lockable_bytes(cpus: int, recorders: int) -> float:
    """A process has an allowance of its own, and shares one for each CPU with its user's others."""
    own_bytes, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    shared_bytes = cpus * 1024 * (procfs.kernel_setting("perf_event_mlock_kb") or 0)
    return math.inf if own_bytes < 0 else own_bytes + shared_bytes / 2 / recorders


def plan_rings(node: Node, stack_bytes: int, may_roam: bool) -> RingPlan:
    """The largest rings within the node's budget, or one page each if none are."""
    budget_bytes, stacks = node.budget_bytes, stack_bytes == STACK_BYTES
    plan = _largest_within(node, stack_bytes, budget_bytes)
    if stack_bytes and not stacks and plan.locked_bytes(node) > node.lockable_bytes:
        # Nobody asked for these larger rings, so they must not keep another recorder from starting.
        plain_bytes = _largest_within(node, 0, budget_bytes).locked_bytes(node)
        return _largest_within(node, stack_bytes, max(plain_bytes, node.lockable_bytes))
    smallest_bytes = plan.other_bytes if node.online - node.allowed else plan.allowed_bytes
    if not (stacks and may_roam) or smallest_bytes >= WHOLE_STACK_RING_BYTES:
        return plan
    # Whole stacks where the program is are worth more than longer parts of them everywhere.
    roaming_bytes = WHOLE_STACK_RING_BYTES + node.page_bytes
    left_bytes = budget_bytes - max(1, node.busy_cpus) * roaming_bytes
    leaner = _largest_within(node, stack_bytes, left_bytes)
    loses_whole_stacks = leaner.allowed_bytes < WHOLE_STACK_RING_BYTES <= plan.allowed_bytes
    if leaner.other_bytes >= _SMALL_RING_BYTES and not loses_whole_stacks:
        plan = leaner
    return plan._replace(roaming=max(0, budget_bytes - plan.locked_bytes(node)) // roaming_bytes)


def plan_thread_rings(node: Node, stack_bytes: int, threads: int) -> RingPlan:
    """For a ring on each thread instead of each CPU. It leaves room for the threads to come."""
    sizes = _halvings(_largest_ring_bytes(node, stack_bytes) // 8, node.page_bytes)
    fitting = (size for size in sizes if 2 * threads * size <= node.memory_for_rings_bytes)
    ring_bytes = next(fitting, node.page_bytes)
    return RingPlan(ring_bytes, ring_bytes)


def _largest_within(node: Node, stack_bytes: int, budget_bytes: float) -> RingPlan:
    plans = (
        RingPlan(allowed_bytes, other_bytes)
        for allowed_bytes in _halvings(_largest_ring_bytes(node, stack_bytes), node.page_bytes)
        for other_bytes in _halvings(
            max(allowed_bytes // 2, min(allowed_bytes, _PLAIN_RING_BYTES)),
            max(min(allowed_bytes, _SMALL_RING_BYTES), node.page_bytes),
        )
    )
    fitting = (plan for plan in plans if plan.locked_bytes(node) <= budget_bytes)
    return next(fitting, RingPlan(node.page_bytes, node.page_bytes))


def _largest_ring_bytes(node: Node, stack_bytes: int) -> int:
    if not stack_bytes:
        return _PLAIN_RING_BYTES
    has_few_cpus = len(node.online) <= _FEW_CPUS
    if stack_bytes < STACK_BYTES:
        return _WORK_RING_BYTES if has_few_cpus else _SMALLER_WORK_RING_BYTES
    return _STACK_RING_BYTES if has_few_cpus else _SMALLER_STACK_RING_BYTES


def _halvings(size_bytes: int, least_bytes: int) -> Iterator[int]:
    while size_bytes >= least_bytes:
        yield size_bytes
        size_bytes //= 2
