"""Refuses a plan that can't fit in memory, before the kernel kills something for it."""

import resource
from collections.abc import Iterator
from pathlib import Path

from profile_codelet.codelets.protocol import Plan
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.reports.text import format_bytes

CGROUPS = Path("/sys/fs/cgroup")


def check_memory(plan: Plan) -> None:
    limit_bytes, limit = min(_limits(), default=(None, ""))
    if plan.memory_bytes and limit_bytes is not None and plan.memory_bytes > limit_bytes:
        raise UserError(
            f"this shape needs about {format_bytes(plan.memory_bytes)} of memory with its check, "
            f"and {limit} is {format_bytes(limit_bytes)}; choose a smaller batch, image or "
            "number of channels"
        )


def _limits() -> Iterator[tuple[int, str]]:
    for line in _lines(Path("/proc/meminfo")):
        if line.startswith("MemAvailable:"):
            yield int(line.split()[1]) * 1024, "the memory available"
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        yield address_space, "the limit of `ulimit -v`"
    for path in _cgroup_limit_files():
        for line in filter(str.isdigit, _lines(path)):
            yield int(line), "the container's limit"


def _cgroup_limit_files() -> Iterator[Path]:
    """A limit on any enclosing group binds too."""
    for line in _lines(Path("/proc/self/cgroup")):
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                yield CGROUPS / folder / "memory.max"
            elif "memory" in controllers.split(","):
                yield CGROUPS / "memory" / folder / "memory.limit_in_bytes"


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text().splitlines()
    except OSError:
        return []
