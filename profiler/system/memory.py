"""How much memory this process can use without swapping, failing or being killed, and its cost."""

import math
import mmap
import os
import resource
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from profile_codelet.profiler.system import cgroup, procfs


class MemoryLimit(NamedTuple):
    size_bytes: int
    name: str  # As a message calls it.


def measure_page_fault_s() -> float:
    """To map a small page and give it back: the best of a few tries, in about a millisecond."""
    pages, best_s = 128, math.inf
    for _ in range(4):
        start_s = time.perf_counter()
        with mmap.mmap(-1, pages * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as memory:
            memory[:: mmap.PAGESIZE] = bytes(pages)
        best_s = min(best_s, time.perf_counter() - start_s)
    return best_s / pages


def memory_limit(root: Path = Path("/")) -> MemoryLimit | None:
    """The tightest limit that the proc/ and sys/ under `root` tell of, or `ulimit -v`."""
    return min(_limits(root), default=None)


def _limits(root: Path) -> Iterator[MemoryLimit]:
    for line in _lines(root / "proc/meminfo"):
        if line.startswith("MemAvailable:"):
            yield MemoryLimit(int(line.split()[1]) << 10, "the memory available")
    address_space_bytes, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space_bytes != resource.RLIM_INFINITY:
        yield MemoryLimit(address_space_bytes, "the limit of `ulimit -v`")
    for controller, file in ((cgroup.UNIFIED, "memory.max"), ("memory", "memory.limit_in_bytes")):
        for folder in cgroup.enclosing_groups(controller, root):
            for size_bytes in cgroup.numbers_in(folder / file):
                yield MemoryLimit(size_bytes, "the container's limit")


def _lines(path: Path) -> list[str]:
    return [os.fsdecode(line) for line in procfs.read(str(path)).splitlines()]
