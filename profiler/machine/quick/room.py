"""Whether the limits of this process and its container leave room for a probe."""

import os
import resource
import time
from collections.abc import Iterator
from pathlib import Path

from profile_codelet.profiler.machine.quick.guard import NoProbeError
from profile_codelet.profiler.model.machine import Cpu
from profile_codelet.profiler.system import cgroup, procfs
from profile_codelet.profiler.system.cpu import cpu_quota
from profile_codelet.profiler.system.memory import memory_limit

_USUAL_CACHES, _LEAST_CACHES = 4, 2  # The buffers' size, in sizes of the last cache.
_UNREPORTED_CACHE_BYTES = 32 << 20
_LEAST_BYTES, _LEAST_THREAD_BYTES = 64 << 20, 8 << 20
_MOST_THREAD_BYTES, _MOST_BYTES = 512 << 20, 4 << 30
_MOST_CPU_S = 2.0  # Of each thread.
# A controller, its files with the limit and the use, and the part of that which it can reclaim.
_MEMORY_FILES = (
    (cgroup.UNIFIED, "memory.max", "memory.current", b"inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", b"total_inactive_file"),
)


def check_cpu_room(threads: int) -> None:
    if (cpus := len(os.sched_getaffinity(0))) < threads:
        raise NoProbeError(f"the profiler may use only {cpus} of {threads} CPUs")
    if (quota := cpu_quota()) is not None and quota < threads:
        raise NoProbeError(f"the CPU quota of {quota:g} would hold a probe back")
    limit_s, _ = resource.getrlimit(resource.RLIMIT_CPU)
    if limit_s != resource.RLIM_INFINITY and time.process_time() + threads * _MOST_CPU_S > limit_s:
        raise NoProbeError("`ulimit -t` leaves no time for a probe")


def buffer_bytes(cpu: Cpu, threads: int) -> int:
    """Each thread's, a power of two. Together they overflow all the last caches in use."""
    last = max(cpu.caches, key=lambda cache: cache.size_bytes, default=None)
    caches = (os.cpu_count() or 1) // last.shared_by if last and last.shared_by else 1
    cached = (last.size_bytes if last else _UNREPORTED_CACHE_BYTES) * max(1, min(threads, caches))
    wanted = max(max(_USUAL_CACHES * cached, _LEAST_BYTES) // threads, _LEAST_THREAD_BYTES)
    size = min(1 << (wanted - 1).bit_length(), _MOST_THREAD_BYTES)
    least = min(size, max(_LEAST_CACHES * cached // threads, _LEAST_THREAD_BYTES))
    free = free_bytes()
    while size >= least and size * threads > min(free // 2, max(_MOST_BYTES, 2 * least * threads)):
        size //= 2
    if size < least:
        raise NoProbeError(f"only {free >> 20} MiB of memory are free, too little for a probe")
    return size


def free_bytes(root: Path = Path("/")) -> int:
    """Less than the limit: a program that called `profile()` still holds its memory."""
    limit = memory_limit(root)
    return max(0, min([limit.size_bytes if limit else _MOST_BYTES, *_free_in_groups(root)]))


def _free_in_groups(root: Path) -> Iterator[int]:
    for controller, limit_file, use_file, reclaimable in _MEMORY_FILES:
        for folder in cgroup.enclosing_groups(controller, root):
            if limits := cgroup.numbers_in(folder / limit_file):
                words = procfs.read(str(folder / "memory.stat")).split()
                spare = int(words[words.index(reclaimable) + 1]) if reclaimable in words else 0
                yield limits[0] - sum(cgroup.numbers_in(folder / use_file)) + spare
