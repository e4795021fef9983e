"""A time namespace shifts the monotonic clock of the processes in it."""

from __future__ import annotations

import os


def clock_offset_ns() -> int:
    """How far this process's monotonic clock is ahead of the kernel's own."""
    try:
        # The file describes the namespace of a process's children. After `unshare` that is not
        # its own, which its parent then gave it.
        is_own = os.readlink("/proc/self/ns/time") == os.readlink("/proc/self/ns/time_for_children")
        with open(f"/proc/{'self' if is_own else os.getppid()}/timens_offsets", "rb") as file:
            _, seconds, nanoseconds = file.readline().split()
    except (OSError, ValueError):
        return 0  # There are no time namespaces before Linux 5.6.
    return int(seconds) * 1_000_000_000 + int(nanoseconds)
