"""How much memory this process can use without swapping, failing or being killed."""

import os
import resource
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from profile_codelet.profiler.system import cgroup, procfs


class MemoryLimit(NamedTuple):
    size_bytes: int
    name: str  # As a message calls it.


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
