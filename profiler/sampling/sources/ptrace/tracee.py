"""One traced thread, and quick looks at it through /proc."""

import os
import signal

from profile_codelet.profiler.sampling.sources.ptrace.maps import MapWatcher
from profile_codelet.profiler.sampling.sources.ptrace.repair import Continuation
from profile_codelet.profiler.system import procfs

_IGNORED_BY_DEFAULT = (signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH)
# Fields of /proc/PID/stat, counting from the state.
_FAULT_COUNTS, _SYSTEM_TIME = slice(7, 10, 2), 12


class Tracee:
    """With `keep_open` it holds two descriptors, which makes each look three times as quick."""

    def __init__(self, pid: int, tid: int, maps: MapWatcher, keep_open: bool) -> None:
        self.pid, self.tid, self.maps = pid, tid, maps
        self.name = b""
        self.interrupted = self.exiting = False
        self.continuation: Continuation | None = None
        self._keep_open = keep_open
        self._descriptors: dict[str, int] = {}
        self._cpu_ns = self._system_ns = 0
        self._seen = self._seen_before = b""

    def look(self) -> tuple[bool, bytes]:
        """Whether it is running or ready to, and its name."""
        self._seen_before = self._seen
        head, _, self._seen = self._read("stat").rpartition(b") ")
        return self._seen.startswith(b"R"), head.partition(b"(")[2]

    def has_just_faulted(self) -> bool:
        """Whether it has finished a page fault between the last two looks."""
        return self._seen_before.split()[_FAULT_COUNTS] != self._seen.split()[_FAULT_COUNTS]

    def forget_past_time(self) -> None:
        self.look()
        self._cpu_ns = 0
        self.take_cpu_ns()
        self._system_ns = self._system_ns_seen()

    def take_cpu_ns(self) -> int:
        """The CPU time that no stop has taken yet. Exact when the thread has just been stopped."""
        untaken_ns = self._untaken_ns()
        self._cpu_ns += untaken_ns
        return untaken_ns

    def take_system_time(self) -> None:
        """For a stop in the kernel, which takes no more than the system's own count allows.

        The scheduler likes to preempt a thread at a system call, so on a busy machine far more
        stops are found there than its time warrants. What is left goes to the next hit.
        """
        taken_ns = max(0, min(self._untaken_ns(), self._system_ns_seen() - self._system_ns))
        self._cpu_ns += taken_ns
        self._system_ns += taken_ns

    def ignores(self, number: int) -> bool:
        """An ignored signal is dropped silently, except that it wakes a thread that is traced."""
        kind = "SigCgt" if number in _IGNORED_BY_DEFAULT else "SigIgn"
        is_listed = int(procfs.status_field(self.tid, kind) or "0", 16) >> (number - 1) & 1
        return bool(is_listed) != (kind == "SigCgt")

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    def _untaken_ns(self) -> int:
        text = self._read("schedstat")
        cpu_ns = int(text.partition(b" ")[0] or 0) or procfs.thread_cpu_ns(self.pid, self.tid) or 0
        return max(0, cpu_ns - self._cpu_ns)

    def _system_ns_seen(self) -> int:
        fields = self._seen.split()
        return int(fields[_SYSTEM_TIME]) * procfs.NS_PER_CLOCK_UNIT if fields else 0

    def _read(self, name: str) -> bytes:
        try:
            if name not in self._descriptors:
                path = f"/proc/{self.pid}/task/{self.tid}/{name}"
                self._descriptors[name] = os.open(path, os.O_RDONLY)
            return os.pread(self._descriptors[name], 256, 0)
        except OSError:
            return b""
        finally:
            if not self._keep_open:
                self.close()
