"""How much memory this process can use without swapping, failing or being killed."""

import os
import resource
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from profile_codelet.profiler.system import procfs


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
    for path in _cgroup_limit_files(root):
        for line in filter(str.isdigit, _lines(path)):
            yield MemoryLimit(int(line), "the container's limit")


def _cgroup_limit_files(root: Path) -> Iterator[Path]:
    """A limit on any enclosing group binds too. In a container, the top group is its own."""
    groups: dict[str, str] = {}
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, group = line.split(":", 2)
        groups |= dict.fromkeys(controllers.split(","), group)
    # Version 2 has one hierarchy, which names no controller; version 1 has one for memory.
    for controller, file in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        own = Path(groups.get(controller, "").lstrip("/"))
        for folder in (own, *own.parents):
            yield root / "sys/fs/cgroup" / controller / folder / file


def _lines(path: Path) -> list[str]:
    return [os.fsdecode(line) for line in procfs.read(str(path)).splitlines()]
