"""The tracer's loop: interrupts running threads, and lets every other stop pass unchanged."""

import math
import os
import random
import signal
import time

from profile_codelet.profiler.sampling.events import (
    Exec,
    Exit,
    Fork,
    Name,
    ThreadClock,
)
from profile_codelet.profiler.sampling.process import description
from profile_codelet.profiler.sampling.sources.ptrace import registers as cpu
from profile_codelet.profiler.sampling.sources.ptrace import repair, requests
from profile_codelet.profiler.sampling.sources.ptrace.maps import MapWatcher
from profile_codelet.profiler.sampling.sources.ptrace.outbox import Outbox
from profile_codelet.profiler.sampling.sources.ptrace.tracee import Tracee
from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.descriptors import spare_descriptors

_BIRTHS = (requests.EVENT_FORK, requests.EVENT_VFORK, requests.EVENT_CLONE)
_MOST_OPEN_THREADS = 2048
_MOST_CPU_SHARE = 0.25  # Of one core; with many threads the rounds are spaced out to keep to it.
_JITTER = 0.25


class Tracer:
    """When its process ends, however that comes about, the kernel lets all the threads run on."""

    def __init__(self, outbox: Outbox, period_s: float, stack_bytes: int) -> None:
        self.is_sampling = True
        self._outbox, self._period_s, self._stack_bytes = outbox, period_s, stack_bytes
        self._tracees: dict[int, Tracee] = {}
        self._watchers: dict[int, MapWatcher] = {}  # By pid.
        self._outdated: dict[MapWatcher, int] = {}  # Each with the time since when.
        self._most_open = spare_descriptors(2 * _MOST_OPEN_THREADS) // 2
        self._held_pid: int | None = None

    def attach(self, pid: int, at_exec: bool) -> None:
        """Raises OSError if no thread can be traced."""
        tried: set[int] = set()
        refusal: OSError | None = None
        found_new = True
        while found_new:
            found_new = False
            for tid in sorted(set(procfs.thread_ids(pid)) - tried):
                tried.add(tid)
                try:
                    requests.seize(tid)
                except OSError as error:
                    refusal = error  # It has ended, or a traced thread made it, or it is a denial.
                    continue
                self._add(pid, tid).forget_past_time()
                found_new = True
        if not self._tracees and refusal and procfs.is_running(pid):
            raise refusal
        self._held_pid = pid if at_exec else None
        if not at_exec:
            self._outbox.put(*description.describe_process(pid, time.monotonic_ns()))

    def run(self) -> None:
        """Returns once sampling is off and no thread is in the middle of a stop or a repair."""
        next_round_s = time.monotonic()
        while self.is_sampling or any(
            tracee.interrupted or tracee.continuation for tracee in self._tracees.values()
        ):
            pause_s = next_round_s - time.monotonic()
            if pause_s <= 0:
                next_round_s = time.monotonic() + self._sample_running_threads()
            elif signal.sigtimedwait({signal.SIGCHLD}, pause_s):
                self._serve_stops()

    def _sample_running_threads(self) -> float:
        """Returns the pause until the next round, which varies so as not to beat with the work."""
        before_s = time.thread_time()
        for tracee in list(self._tracees.values()) if self.is_sampling else ():
            if tracee.interrupted or tracee.exiting or tracee.continuation:
                continue
            is_running, name = tracee.look()
            if is_running and tracee.pid != self._held_pid:
                tracee.interrupted = requests.request(requests.INTERRUPT, tracee.tid)
            if name and name != tracee.name:
                tracee.name = name
                text = name.decode(errors="replace")
                self._outbox.put(Name(time.monotonic_ns(), tracee.pid, tracee.tid, text))
            if tracee.maps in self._outdated and tracee.maps.can_afford_scan():
                self._scan(tracee)
            if len(self._tracees) > 1:
                self._serve_stops()
        pause_s = max(self._period_s, (time.thread_time() - before_s) / _MOST_CPU_SHARE)
        return pause_s * random.uniform(1 - _JITTER, 1 + _JITTER)

    def _serve_stops(self) -> None:
        while True:
            try:
                tid, status = os.waitpid(-1, os.WNOHANG | requests.WAIT_FOR_THREADS_TOO)
            except ChildProcessError:
                return
            if not tid:
                return
            if os.WIFSTOPPED(status):
                tracee = self._tracees.get(tid) or self._adopt(tid, None)
                self._on_stop(tracee, os.WSTOPSIG(status), status >> 16)
            else:
                self._forget(tid)

    def _on_stop(self, tracee: Tracee, number: int, event: int) -> None:
        # Any stop uses up a pending interrupt.
        was_asked_for, tracee.interrupted = tracee.interrupted, False
        if event == requests.EVENT_STOP and number == signal.SIGTRAP:
            self._on_interrupt(tracee, was_asked_for)
        elif event == requests.EVENT_STOP:
            self._end_continuation(tracee)
            requests.request(requests.LISTEN, tracee.tid)  # Job control stopped it: so it stays.
        elif event:
            self._on_event(tracee, event)
            self._resume(tracee)
        elif number == requests.SYSTEM_CALL_STOP:
            if tracee.continuation and tracee.continuation.on_system_call_stop():
                tracee.continuation = None
            self._resume(tracee)
        else:
            self._on_signal(tracee, number)

    def _on_interrupt(self, tracee: Tracee, was_asked_for: bool) -> None:
        """Does as little as it can before the thread runs again."""
        tid = tracee.tid
        registers = None if tracee.continuation else requests.read_registers(tid)
        if (
            registers is None
            or not was_asked_for
            or cpu.was_in_kernel(tid, registers, tracee.has_just_faulted)
        ):
            if registers is not None:
                tracee.continuation = repair.repair(tid, registers)
            self._resume(tracee)
            if was_asked_for:
                tracee.take_system_time()
            return
        address = cpu.program_counter(registers)
        state = (
            cpu.copy_stack(tid, registers, self._stack_bytes) if self._stack_bytes else (b"", b"")
        )
        mapping = tracee.maps.find(address)
        if mapping is None:
            self._scan_soon(tracee)
        self._resume(tracee)
        weight_ns = tracee.take_cpu_ns()
        if mapping is not None and not tracee.maps.is_current(tid, mapping):
            self._scan_soon(tracee)
        if weight_ns:
            self._outbox.put_sample(tracee.pid, tid, address, weight_ns, *state)

    def _on_signal(self, tracee: Tracee, number: int) -> None:
        registers = requests.read_registers(tracee.tid)
        if registers and (tracee.continuation or repair.may_be_disturbed(registers)):
            if not tracee.ignores(number):
                self._end_continuation(tracee)
            elif tracee.continuation is None:
                tracee.continuation = repair.repair(tracee.tid, registers)
        self._resume(tracee, number)

    def _on_event(self, tracee: Tracee, event: int) -> None:
        pid, tid, now_ns = tracee.pid, tracee.tid, time.monotonic_ns()
        if event in _BIRTHS:
            child = requests.event_message(tid)
            # A child that is quick has been met, and may be gone, before its birth is reported.
            if child not in self._tracees and procfs.status_field(child, "TracerPid") == str(
                os.getpid()
            ):
                self._adopt(child, tracee)
        elif event == requests.EVENT_EXEC:
            if (former_tid := requests.event_message(tid)) != tid:
                self._forget(former_tid)
            self._settle(tracee.maps)
            self._held_pid, tracee.exiting = None, False
            tracee.maps = self._watchers[pid] = MapWatcher(pid)
            tracee.close()
            tracee.forget_past_time()
            self._outbox.put(Exec(now_ns, pid, tracee.look()[1].decode(errors="replace")))
            self._scan(tracee)
        elif event == requests.EVENT_EXIT:
            tracee.exiting, tracee.continuation = True, None
            if tracee.maps in self._outdated and (tid == pid or tracee.maps.can_afford_scan()):
                self._scan(tracee)
            stat, cpu_ns = procfs.stat(pid, tid), procfs.thread_cpu_ns(pid, tid)
            if stat and cpu_ns:
                self._outbox.put(ThreadClock(now_ns, tid, cpu_ns, stat.system_ns))
            self._outbox.put(Exit(now_ns, pid, tid))

    def _resume(self, tracee: Tracee, number: int = 0) -> None:
        kind = requests.TO_SYSTEM_CALL if tracee.continuation else requests.CONTINUE
        requests.request(kind, tracee.tid, number)

    def _end_continuation(self, tracee: Tracee) -> None:
        if tracee.continuation is not None:
            tracee.continuation.give_up()
            tracee.continuation = None

    def _scan_soon(self, tracee: Tracee) -> None:
        """Until the scan, the profiler holds back all that is later than this sample."""
        if tracee.maps.can_afford_scan():
            self._scan(tracee)
        else:
            self._outdated.setdefault(tracee.maps, time.monotonic_ns() - 1)
            self._outbox.complete_until_ns = next(iter(self._outdated.values()))

    def _scan(self, tracee: Tracee) -> None:
        since_ns = self._outdated.get(tracee.maps) or time.monotonic_ns()
        self._outbox.put(*tracee.maps.scan(tracee.tid, since_ns))
        self._settle(tracee.maps)

    def _settle(self, maps: MapWatcher) -> None:
        self._outdated.pop(maps, None)
        self._outbox.complete_until_ns = next(iter(self._outdated.values()), math.inf)

    def _adopt(self, tid: int, creator: Tracee | None) -> Tracee:
        pid = int(procfs.status_field(tid, "Tgid") or tid)
        if creator is None:
            parent = pid if pid != tid else int(procfs.status_field(tid, "PPid") or 0)
            self._outbox.put(Fork(time.monotonic_ns(), pid, tid, parent, parent))
        else:
            self._outbox.put(Fork(time.monotonic_ns(), pid, tid, creator.pid, creator.tid))
        return self._add(pid, tid)

    def _add(self, pid: int, tid: int) -> Tracee:
        maps = self._watchers.setdefault(pid, MapWatcher(pid))
        self._tracees[tid] = Tracee(pid, tid, maps, len(self._tracees) < self._most_open)
        return self._tracees[tid]

    def _forget(self, tid: int) -> None:
        if tracee := self._tracees.pop(tid, None):
            tracee.close()
            tracee.exiting = True
            if tid == tracee.pid:  # The first thread is reported last.
                self._settle(tracee.maps)
                self._watchers.pop(tid, None)
            self._outbox.put(Exit(time.monotonic_ns(), tracee.pid, tid))
