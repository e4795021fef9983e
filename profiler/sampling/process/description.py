"""Describes a running process from /proc, as events."""

import os
import time

from profile_codelet.profiler.sampling.events import Event, Map, Name
from profile_codelet.profiler.system.procfs import read, stat, thread_ids


def executable_maps(pid: int, tid: int, time_ns: int) -> list[Map]:
    maps = []
    for line in read(f"/proc/{pid}/task/{tid}/maps").split(b"\n"):
        fields = line.split(maxsplit=5)
        if len(fields) < 5 or b"x" not in fields[1]:
            continue
        start, end = (int(bound, 16) for bound in fields[0].split(b"-"))
        device = os.makedev(*(int(number, 16) for number in fields[3].split(b":")))
        path = os.fsdecode(fields[5].replace(b"\\012", b"\n")) if len(fields) > 5 else ""
        maps.append(Map(time_ns, pid, start, end, int(fields[2], 16), path, device, int(fields[4])))
    return maps


def describe_process(pid: int, time_ns: int) -> list[Event]:
    """The events that would have led to the present state of a running process."""
    stats = {tid: stat(pid, tid) for tid in thread_ids(pid)}
    uptime_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    names = [
        Name(time_ns, pid, tid, found.name, max(0, uptime_ns - found.started_after_boot_ns))
        for tid, found in stats.items()
        if found and not found.ended
    ]
    return [*names, *executable_maps(pid, names[0].tid, time_ns)] if names else []
