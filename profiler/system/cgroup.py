"""The control groups that enclose a process. A limit on any of them binds it."""

import os
from collections.abc import Iterator
from pathlib import Path

from profile_codelet.profiler.system import procfs

UNIFIED = ""
"""Version 2 has one hierarchy, which names no controller; version 1 has one for each."""


def enclosing_groups(controller: str, root: Path, pid: int | str = "self") -> Iterator[Path]:
    """Their folders, which need not exist. In a container, the top group is its own."""
    own, mounts = Path(), [controller]
    for line in procfs.read(f"{root}{procfs.folder(pid)}/cgroup").splitlines():
        _, controllers, group = os.fsdecode(line).split(":", 2)
        if controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            mounts.append(controllers)  # Such as `cpu,cpuacct`; `cpu` may be a link to it.
    for mount in dict.fromkeys(mounts):
        for folder in (own, *own.parents):
            yield root / "sys/fs/cgroup" / mount / folder


def numbers_in(path: Path) -> list[int]:
    """Of a group's file. What stands for no limit, `max` or -1, is left out."""
    return [int(word) for word in procfs.read(str(path)).split() if word.isdigit()]
