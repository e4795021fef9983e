"""One traced thread, and quick looks at it through /proc."""

import os
import signal

from profile_codelet.profiler.sampling import procfs
from profile_codelet.profiler.sampling.ptrace.maps import MapWatcher
from profile_codelet.profiler.sampling.ptrace.repair import Continuation

_IGNORED_BY_DEFAULT = (signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH)
_FAULT_COUNTS = slice(7, 10, 2)  # minflt and majflt, counting from the state.


class Tracee:
    """With `keep_open` it holds two descriptors, which makes each look three times as quick."""

    def __init__(self, pid: int, tid: int, maps: MapWatcher, keep_open: bool) -> None:
        self.pid, self.tid, self.maps = pid, tid, maps
        self.name = b""
        self.interrupted = self.exiting = False
        self.continuation: Continuation | None = None
        self._keep_open = keep_open
        self._descriptors: dict[str, int] = {}
        self._cpu_ns = 0
        self._seen = b""

    def look(self) -> tuple[bool, bytes]:
        """Whether it is running or ready to, and its name."""
        head, _, self._seen = self._read("stat").rpartition(b") ")
        return self._seen.startswith(b"R"), head.partition(b"(")[2]

    def has_just_faulted(self) -> bool:
        """Whether it has finished a page fault since the last look."""
        before = self._seen
        self.look()
        return before.split()[_FAULT_COUNTS] != self._seen.split()[_FAULT_COUNTS]

    def take_cpu_ns(self) -> int:
        """The CPU time since the last call. Exact when the thread has just been stopped."""
        text = self._read("schedstat")
        cpu_ns = int(text.partition(b" ")[0] or 0) or procfs.thread_cpu_ns(self.pid, self.tid) or 0
        gained_ns, self._cpu_ns = max(0, cpu_ns - self._cpu_ns), max(cpu_ns, self._cpu_ns)
        return gained_ns

    def ignores(self, number: int) -> bool:
        """An ignored signal is dropped unseen, except that it wakes a thread that is traced."""
        kind = "SigCgt" if number in _IGNORED_BY_DEFAULT else "SigIgn"
        is_listed = int(procfs.status_field(self.tid, kind) or "0", 16) >> (number - 1) & 1
        return bool(is_listed) != (kind == "SigCgt")

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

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
