"""Reads what /proc says of processes and threads. What has gone reads as None or as empty.

Ids are those of our own PID namespace, even where /proc is an outer one's and lists others.
"""

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

NS_PER_CLOCK_UNIT = 1_000_000_000 // os.sysconf("SC_CLK_TCK")
_FORKED_WITHOUT_EXEC = 0x40
_CAP_SYS_PTRACE = 19
_PIDFD_THREAD = os.O_EXCL
_NAMESPACE_IDS, _LISTED_ID = re.compile(rb"\nNSpid:(.*)"), re.compile(rb"\nPid:\t(\d+)")


class Stat(NamedTuple):
    """The times move in steps of 10 ms. Those of children count the ones that were waited for."""

    name: str
    state: str
    parent_pid: int
    user_ns: int
    system_ns: int
    children_user_ns: int
    children_system_ns: int
    started_after_boot_ns: int
    cpu: int
    is_real_time: bool
    faults: int
    threads: int
    has_executed: bool  # Since its fork.
    image: tuple[int, int]  # Where its code and its stack begin; no code during an exec.

    @property
    def ended(self) -> bool:
        return self.state in "ZX"


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def folder(pid: int | str, tid: int | None = None) -> str:
    """Of a process or of any thread, or of one thread of a process."""
    process = f"/proc/{listed_id(pid) if isinstance(pid, int) else pid}"
    return process if tid is None else f"{process}/task/{listed_id(tid)}"


def held_path(descriptor: int) -> str:
    """For opening one of our descriptors anew, in our forks too."""
    return f"{folder(os.getpid())}/fd/{descriptor}"


def listed_id(tid: int) -> int:
    """The name of a thread's folder; 0 if it has gone."""
    if not _namespace_depth():
        return tid
    for flags in (0, _PIDFD_THREAD):
        with suppress(OSError, AttributeError), open(os.pidfd_open(tid, flags), "rb") as handle:
            found = _LISTED_ID.search(read(f"/proc/self/fdinfo/{handle.fileno()}"))
            if found:
                return int(found[1])
    return _search_listed_id(tid)


def own_id(listed: int) -> int:
    """Of a thread that is in our namespace or in one inside it; 0 for one in an outer one."""
    if not (depth := _namespace_depth()):
        return listed
    ids = _namespace_ids(listed)
    return ids[depth] if depth < len(ids) else 0


def innermost_id(pid: int) -> int | None:
    """What the process takes for its own id."""
    return next(reversed(_namespace_ids(listed_id(pid))), None)


def is_listed_as_it_knows_itself(pid: int) -> bool:
    return len(_namespace_ids(listed_id(pid))) <= 1


def process_ids() -> set[int]:
    listed = [int(name) for name in os.listdir("/proc") if name.isdecimal()]
    # Another namespace beside ours has the same ids.
    return {pid for it in listed if (pid := own_id(it)) and listed_id(pid) == it}


@cache
def _namespace_depth() -> int:
    return max(0, len(_namespace_ids("self")) - 1)


def _namespace_ids(listed: int | str) -> list[int]:
    found = _NAMESPACE_IDS.search(read(f"/proc/{listed}/status"))
    return list(map(int, found[1].split())) if found else []


def _search_listed_id(tid: int) -> int:
    """Before Linux 6.9 no descriptor stands for a thread."""
    try:
        os.kill(tid, 0)
        ours = os.readlink("/proc/self/ns/pid")
    except OSError:
        return 0
    for process in filter(str.isdecimal, reversed(os.listdir("/proc"))):
        with suppress(OSError):
            if os.readlink(f"/proc/{process}/ns/pid") == ours:
                for listed in map(int, os.listdir(f"/proc/{process}/task")):
                    if own_id(listed) == tid:
                        return listed
    return 0


def _own_ids(listed: Iterable[str | bytes]) -> list[int]:
    return sorted(filter(None, (own_id(int(it)) for it in listed)))


def read_memory(tid: int, address: int, size: int) -> bytes:
    """As much as is mapped from there on. Raises OSError if nothing is, or if it is denied."""
    with open(f"{folder(tid)}/mem", "rb", buffering=0) as memory:
        if not 0 <= address < address + size < 1 << 63:
            return b""
        return os.pread(memory.fileno(), size, address)


def kernel_setting(name: str) -> int | None:
    text = read(f"/proc/sys/kernel/{name}")
    return int(text) if text else None


def status_field(pid: int | str, name: str) -> str | None:
    for line in read(f"{folder(pid)}/status").decode(errors="replace").splitlines():
        key, _, value = line.partition(":")
        if key == name:
            return value.strip()
    return None


def yama_scope() -> int:
    """As it applies to this process. At 1, only a process's ancestors may trace it."""
    scope = kernel_setting("yama/ptrace_scope") or 0
    is_exempt = scope < 3 and int(status_field("self", "CapEff") or "0", 16) >> _CAP_SYS_PTRACE & 1
    return 0 if is_exempt else scope


def stat(pid: int, tid: int | None = None) -> Stat | None:
    text = read(f"{folder(pid, tid)}/stat")
    return parse_stat(text) if text else None


def parse_stat(text: bytes) -> Stat:
    # The name may itself hold spaces and parentheses.
    head, _, tail = text.rpartition(b") ")
    fields = tail.split(maxsplit=38)
    return Stat(
        name=head.partition(b"(")[2].decode(errors="replace"),
        state=fields[0].decode(),
        parent_pid=own_id(int(fields[1])),
        user_ns=int(fields[11]) * NS_PER_CLOCK_UNIT,
        system_ns=int(fields[12]) * NS_PER_CLOCK_UNIT,
        children_user_ns=int(fields[13]) * NS_PER_CLOCK_UNIT,
        children_system_ns=int(fields[14]) * NS_PER_CLOCK_UNIT,
        started_after_boot_ns=int(fields[19]) * NS_PER_CLOCK_UNIT,
        cpu=int(fields[36]),
        is_real_time=int(fields[37]) > 0,
        faults=int(fields[7]) + int(fields[9]),
        threads=int(fields[17]),
        has_executed=not int(fields[6]) & _FORKED_WITHOUT_EXEC,
        image=(int(fields[23]), int(fields[25])),
    )


class ThreadTimes(NamedTuple):
    cpu_ns: int  # Exact for a thread that is off its CPU; up to one tick behind for a running one.
    ready_ns: int | None  # Its waits for a core that have ended. Not every kernel counts them.


def thread_times(pid: int, tid: int) -> ThreadTimes | None:
    text = read(f"{folder(pid, tid)}/schedstat")
    if text and not text.startswith(b"0 0 0"):
        return ThreadTimes(*map(int, text.split()[:2]))
    coarse = stat(pid, tid)
    return None if coarse is None else ThreadTimes(coarse.user_ns + coarse.system_ns, None)


def process_cpu_ns(pid: int) -> int | None:
    """Includes the threads that have ended."""
    scheduler_clock = (~pid << 3) | 2  # What clock_getcpuclockid(3) computes.
    try:
        return time.clock_gettime_ns(scheduler_clock)
    except OSError:
        return None


def thread_ids(pid: int) -> list[int]:
    try:
        return _own_ids(os.listdir(f"{folder(pid)}/task"))
    except OSError:
        return []


def child_ids(pid: int) -> set[int]:
    lists = (read(f"{folder(pid, tid)}/children") for tid in thread_ids(pid))
    return set(_own_ids(child for text in lists for child in text.split()))


def is_running(pid: int) -> bool:
    """A process whose main thread has ended looks like a zombie while the others work on."""
    found = stat(pid)
    return found is not None and (not found.ended or len(thread_ids(pid)) > 1)


def parse_cpu_list(text: str) -> list[int]:
    """Reads the kernel's notation, such as `0-3,8`."""
    spans = (part.split("-") for part in text.strip().split(",") if part)
    return [cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)]
