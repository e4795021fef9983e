"""The program's threads and processes, and the events that looks at them reveal."""

import threading
import time

from profile_codelet.profiler.sampling.events import Exec, Exit, Fork, Name, ThreadClock
from profile_codelet.profiler.sampling.process import description
from profile_codelet.profiler.sampling.sources.ptrace.births import Births
from profile_codelet.profiler.sampling.sources.ptrace.maps import Mappings
from profile_codelet.profiler.sampling.sources.ptrace.outbox import Outbox, Sample
from profile_codelet.profiler.sampling.sources.ptrace.tracee import Tracee
from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.descriptors import spare_descriptors

_MOST_OPEN_THREADS, _DESCRIPTORS_PER_THREAD = 2048, 3

_Image = tuple[bool, tuple[int, int]]


class Family:
    """With `at_exec`, the root counts only from its next exec."""

    def __init__(self, root: int, at_exec: bool, mark: bytes, outbox: Outbox) -> None:
        self.tracees: dict[int, Tracee] = {}
        self._mappings = Mappings(outbox)
        self._outbox = outbox
        self._births = Births(root, mark)
        self._lock = threading.Lock()
        self._images: dict[int, _Image | None] = {}  # By pid; None until the first look.
        self._held = root if at_exec else None
        wanted = _DESCRIPTORS_PER_THREAD * _MOST_OPEN_THREADS
        self._most_open = spare_descriptors(wanted) // _DESCRIPTORS_PER_THREAD
        for tid in sorted(procfs.thread_ids(root), key=lambda tid: tid != root):
            if stat := (tracee := self._add(root, tid)).look():
                tracee.forget_past_time()
                self._images[root] = self._images[root] or (stat.has_executed, stat.image)
        if not at_exec:
            outbox.put(*description.describe_process(root, time.monotonic_ns()))

    def find_newcomers(self) -> None:
        """Any thread may call this."""
        with self._lock:
            for pid, tid, parent in self._births.find(self._images):
                if tid not in self.tracees:
                    if (
                        parent in self._images and parent in self.tracees
                    ):  # Its exec may have come first.
                        self._notice_exec(self.tracees[parent])
                    self._outbox.put(Fork(time.monotonic_ns(), pid, tid, parent, parent))
                    self._add(pid, tid)

    def look_at(self, tracee: Tracee) -> bool:
        """Whether it is running the program's code, or is ready to."""
        pid, tid = tracee.pid, tracee.tid
        with self._lock:
            stat = self._notice_exec(tracee) if tid == pid else tracee.look()
            if stat is None or stat.ended:
                self._end(tracee, may_return=stat is not None and tid == pid and stat.threads > 1)
                return False
            if not stat.image[0] or pid == self._held:  # No code in the middle of exec or exit.
                return False
            if stat.name != tracee.name:
                tracee.name = stat.name
                self._outbox.put(Name(time.monotonic_ns(), pid, tid, stat.name))
            self._mappings.catch_up(pid, tid)
            has_32_bits = 0 < stat.image[1] < 1 << 32  # Its registers would mean nothing to us.
            if has_32_bits:
                self._outbox.notes[f"32-bit {stat.name}"] = (
                    f"{stat.name} is 32-bit; only x86-64 and aarch64 code is sampled."
                )
            return stat.state == "R" and not has_32_bits

    def pass_on(self, sample: Sample) -> None:
        with self._lock:
            self._mappings.pass_on(sample)

    def _notice_exec(self, leader: Tracee) -> procfs.Stat | None:
        pid, stat = leader.pid, leader.look()
        known = self._images[pid]
        # One that has ended has no image, but still tells of its first exec.
        if stat is None or not (stat.image[0] or (stat.ended and not (known and known[0]))):
            return stat
        self._images[pid] = stat.has_executed, stat.image
        if stat.has_executed and self._images[pid] != known:
            self._outbox.put(Exec(time.monotonic_ns(), pid, stat.name))
            self._mappings.replace(pid)
            self._held = None if pid == self._held else self._held
            leader.has_ended, leader.name = False, stat.name
            if known is not None:  # It may be another thread now, with another clock.
                leader.forget_past_time()
        return stat

    def _add(self, pid: int, tid: int) -> Tracee:
        self._images.setdefault(pid, None)
        self.tracees[tid] = Tracee(pid, tid, len(self.tracees) < self._most_open)
        return self.tracees[tid]

    def _end(self, tracee: Tracee, may_return: bool) -> None:
        """A first thread that has ended returns if another one calls exec."""
        if not tracee.has_ended:
            tracee.has_ended, now_ns = True, time.monotonic_ns()
            if (stat := tracee.stat) and tracee.cpu_ns:
                # The exact clock is as old as the last stop, which may never have come.
                cpu_ns = max(tracee.cpu_ns, stat.user_ns + stat.system_ns)
                self._outbox.put(ThreadClock(now_ns, tracee.tid, cpu_ns, stat.system_ns))
            if tracee.tid == tracee.pid:  # The profiler may take the process for gone.
                self._mappings.forget(tracee.pid)
            self._outbox.put(Exit(now_ns, tracee.pid, tracee.tid))
        if not may_return:
            self.tracees.pop(tracee.tid).close()
            if tracee.tid == tracee.pid:
                del self._images[tracee.pid]
                self._mappings.forget(tracee.pid)
