"""One thread of the program: quick looks at it through /proc, and its unsampled time."""

import os
import time

from profile_codelet.profiler.sampling.sources.ptrace import _hold
from profile_codelet.profiler.sampling.sources.ptrace.caution import Caution
from profile_codelet.profiler.sampling.sources.ptrace.transfers import sleeps_in_transfer
from profile_codelet.profiler.system import procfs

_MOST_MISSES = 20


class Tracee:
    """With `keep_open` it holds three descriptors, which makes each look three times as quick."""

    def __init__(self, pid: int, tid: int, keep_open: bool) -> None:
        self.pid, self.tid = pid, tid
        self.caution = Caution()
        self.stat: procfs.Stat | None = None
        self.name: str | None = None
        self.cpu_ns = 0
        """At the last reading."""
        self.has_ended = self.stopped_late = False
        self.stopped_at_ns = self.refusals = 0
        self._keep_open = keep_open
        self._descriptors: dict[str, int] = {}
        self._taken_ns = self._taken_system_ns = 0
        self._stat_text = b""
        self._faults_before = 0

    def look(self) -> procfs.Stat | None:
        """None once it is gone."""
        self._faults_before = self.stat.faults if self.stat else 0
        text = self._read("stat", 1024)
        if text and text != self._stat_text:
            self._stat_text, self.stat = text, procfs.parse_stat(text)
        return self.stat if text else None

    def read_cpu_ns(self) -> int:
        """Exact when the thread is off its CPU, or has just been."""
        exact_ns = int(self._read("schedstat", 128).partition(b" ")[0] or 0)
        coarse_ns = self.stat.user_ns + self.stat.system_ns if self.stat else 0
        self.cpu_ns = exact_ns or max(self.cpu_ns, coarse_ns)
        return self.cpu_ns

    @property
    def has_just_faulted(self) -> bool:
        """Whether it has finished a page fault between the last two looks."""
        return self.stat is not None and self.stat.faults != self._faults_before

    @property
    def untaken_ns(self) -> int:
        """The CPU time that no sample stands for yet."""
        return max(0, self.cpu_ns - self._taken_ns)

    def forget_past_time(self) -> None:
        self._taken_ns = self.read_cpu_ns()
        self._taken_system_ns = self.stat.system_ns if self.stat else 0

    def take_cpu_ns(self) -> int:
        self.read_cpu_ns()
        untaken_ns = self.untaken_ns
        self._taken_ns += untaken_ns
        return untaken_ns

    def take_system_time(self) -> None:
        """For a stop in the kernel, which takes no more than the system's own count allows.

        The scheduler likes to preempt a thread at a system call, so on a busy machine far more
        stops are found there than its time warrants. What is left goes to the next hit.
        """
        self.read_cpu_ns()
        system_ns = self.stat.system_ns if self.stat else 0
        taken_ns = max(0, min(self.untaken_ns, system_ns - self._taken_system_ns))
        self._taken_ns += taken_ns
        self._taken_system_ns += taken_ns

    def visit(self, stack_bytes: int, may_wait: bool) -> "list[_hold.Stop] | None":
        """After a look that found it running. None if a stop would not be safe."""
        caution, stat, now_s = self.caution, self.stat, time.monotonic()
        if stat is None or caution.has_respite(now_s):
            return None
        if caution.is_busy_transferring(stat.user_ns, stat.system_ns, now_s):
            self.take_system_time()
            return None
        try:
            evidence, has_slept, stops = _hold.visit(
                self.tid,
                (self._descriptor("status"), self._schedstat()),
                caution.evidence,
                caution.is_waived(now_s),
                stat.cpu,
                may_wait,
                caution.may_take_cpu and not stat.is_real_time,  # That would never yield.
                caution.is_restless(now_s),
                stack_bytes,
            )
        finally:
            if not self._keep_open:
                self.close()
        caution.note_visit(evidence, has_slept, stops is None, now_s)
        # Work that never lasts long enough for a stop stays unsampled: it is no other code's.
        if caution.misses > _MOST_MISSES:
            self.forget_past_time()
        return stops

    def look_at_sleep(self, now_s: float) -> None:
        number, *words = procfs.read(f"{procfs.folder(self.tid)}/syscall").split() or [b""]
        if number.isdigit():
            arguments = [int(word, 16) for word in words]
            self.caution.note_sleep(sleeps_in_transfer(int(number), arguments), now_s)

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    def _schedstat(self) -> int:
        try:
            return self._descriptor("schedstat")
        except FileNotFoundError:
            return -1  # A kernel may lack it.

    def _descriptor(self, name: str) -> int:
        if name not in self._descriptors:
            path = f"{procfs.folder(self.pid, self.tid)}/{name}"
            self._descriptors[name] = os.open(path, os.O_RDONLY)
        return self._descriptors[name]

    def _read(self, name: str, size: int) -> bytes:
        try:
            return os.pread(self._descriptor(name), size, 0)
        except OSError:
            return b""
        finally:
            if not self._keep_open:
                self.close()
