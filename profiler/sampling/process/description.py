"""Describes a running process from /proc, as events."""

import os
import re
import time

from profile_codelet.profiler.sampling.events import Event, Map, Name
from profile_codelet.profiler.system import procfs

_EXECUTABLE_LINE = re.compile(rb"^\S+ ..x.*", re.MULTILINE)
_READABLE_FILE_LINE = re.compile(rb"^\S+ r\S+ \S+ \S+ [1-9].*", re.MULTILINE)


def executable_lines(pid: int, tid: int) -> list[bytes]:
    """Of the process's list of mappings, by rising address."""
    return _EXECUTABLE_LINE.findall(procfs.read(f"{procfs.folder(pid, tid)}/maps"))


def parse_mapping(line: bytes, pid: int, time_ns: int) -> Map:
    span, _, offset, numbers, inode, *name = line.split(maxsplit=5)
    start, end = (int(bound, 16) for bound in span.split(b"-"))
    device = os.makedev(*(int(number, 16) for number in numbers.split(b":")))
    path = os.fsdecode(b"".join(name).replace(b"\\012", b"\n"))
    return Map(time_ns, pid, start, end, int(offset, 16), path, device, int(inode), None, True)


def executable_maps(pid: int, tid: int, time_ns: int) -> list[Map]:
    return [parse_mapping(line, pid, time_ns) for line in executable_lines(pid, tid)]


def readable_maps(pid: int, time_ns: int) -> list[Map]:
    """Those of files, with or without code."""
    lines = _READABLE_FILE_LINE.findall(procfs.read(f"{procfs.folder(pid)}/maps"))
    return [parse_mapping(line, pid, time_ns) for line in lines]


def describe_process(pid: int, time_ns: int) -> list[Event]:
    """The events that would have led to the present state of a running process."""
    stats = {tid: procfs.stat(pid, tid) for tid in procfs.thread_ids(pid)}
    uptime_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    names = [
        Name(time_ns, pid, tid, found.name, age_ns(found, uptime_ns))
        for tid, found in stats.items()
        if found and not found.ended
    ]
    return [*names, *executable_maps(pid, names[0].tid, time_ns)] if names else []


def age_ns(stat: procfs.Stat, uptime_ns: int) -> int:
    """A start before a time namespace's boot is negative, and the kernel prints it unsigned."""
    started_ns = stat.started_after_boot_ns
    return max(0, uptime_ns - (started_ns - 2**64 if started_ns >= 2**63 else started_ns))
