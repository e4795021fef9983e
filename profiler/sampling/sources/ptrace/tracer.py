"""The tracer's rounds: looks at every thread, and stops those that are safely at work."""

import contextlib
import os
import signal
import time
from typing import NamedTuple

from profile_codelet.profiler.sampling.batch import Batch
from profile_codelet.profiler.sampling.sources.ptrace import _hold
from profile_codelet.profiler.sampling.sources.ptrace import registers as cpu
from profile_codelet.profiler.sampling.sources.ptrace.family import Family
from profile_codelet.profiler.sampling.sources.ptrace.outbox import Outbox, Sample
from profile_codelet.profiler.sampling.sources.ptrace.pauses import draw_pause_s
from profile_codelet.profiler.sampling.sources.ptrace.refusal import find_refusal
from profile_codelet.profiler.sampling.sources.ptrace.tracee import Tracee
from profile_codelet.profiler.sampling.sources.ptrace.transfers import is_short
from profile_codelet.profiler.system import procfs

_MOST_CPU_SHARE = 0.25  # Of one core; with many threads the rounds are spaced out to keep to it.
LONGEST_SLEEP_S = 0.02  # See `feed_watchdog`.
_LAST_STOPS_S = 0.3
_LEAST_PROGRESS_NS = 100_000
_REFUSALS_TO_TELL = 3
_CROWD_PER_CPU = 3
_TRACED_ONLY = -0x80000000  # __WCLONE, which leaves out ordinary children unless they are traced.
_ENDED = os.WEXITED | os.WNOHANG | _TRACED_ONLY


class Rounds(NamedTuple):
    """What the tracer is to do."""

    period_s: float
    stack_bytes: int
    has_short_pauses: bool


class Tracer:
    """`child` is a process of our own, whose exit status is not ours to take."""

    def __init__(self, family: Family, outbox: Outbox, rounds: Rounds, child: int | None) -> None:
        self.is_sampling = True
        self._family, self._outbox, self._child = family, outbox, child
        self._period_s, self._stack_bytes, self._has_short_pauses = rounds
        self._asked: dict[int, Tracee] = {}  # They stop when they next get a CPU.
        self._short_transfers = 0
        self._crowd = _CROWD_PER_CPU * len(os.sched_getaffinity(0))

    def take(self) -> tuple[Batch, tuple[str, ...]]:
        """For another thread. A child that the program has just left behind must be in it."""
        self._family.find_newcomers()
        return self._outbox.take(), tuple(self._outbox.notes.copy().values())

    def run(self) -> None:
        while self.is_sampling:
            began_s, before_s = time.monotonic(), time.thread_time()
            self._round()
            pause_s = max(self._period_s, (time.thread_time() - before_s) / _MOST_CPU_SHARE)
            until_s = began_s + draw_pause_s(pause_s, self._has_short_pauses)
            while self.is_sampling and self._serve_until(until_s):
                pass
        until_s = time.monotonic() + _LAST_STOPS_S
        while self._asked and self._serve_until(until_s):
            pass

    def _serve_until(self, until_s: float) -> bool:
        """Waits for news of those asked to stop. False once the time has come."""
        _hold.feed_watchdog()
        if (pause_s := until_s - time.monotonic()) <= 0:
            return False
        news = signal.sigtimedwait({signal.SIGCHLD}, min(pause_s, LONGEST_SLEEP_S))
        self._record(_hold.release_stopped(self._stack_bytes))
        if news and news.si_code != os.CLD_TRAPPED:
            self._collect_ended()
        return True

    def _round(self) -> None:
        self._family.find_newcomers()
        self._collect_ended()
        running = []
        for tracee in list(self._family.tracees.values()):
            if tracee.tid not in self._asked and self._family.look_at(tracee):
                running.append(tracee)
            elif tracee.caution.needs_waiver:
                tracee.look_at_sleep(time.monotonic())
            self._release_stopped()
        # In a crowd most threads wait for a CPU, and so would we after each sleep or move.
        may_wait = len(running) + len(self._asked) <= self._crowd
        for tracee in running:
            self._try_to_stop(tracee, may_wait)
            self._release_stopped()

    def _release_stopped(self) -> None:
        if self._asked:
            self._record(_hold.release_stopped(self._stack_bytes))

    def _try_to_stop(self, tracee: Tracee, may_wait: bool) -> None:
        # One that waits its turn must get on with its work between two stops.
        if tracee.stopped_late and tracee.read_cpu_ns() < tracee.stopped_at_ns + _LEAST_PROGRESS_NS:
            return
        try:
            stops = tracee.visit(self._stack_bytes, may_wait)
        except OSError as error:
            if isinstance(error, PermissionError):
                self._note_refusal(tracee)
            return
        if stops is not None:
            self._asked[tracee.tid] = tracee
            self._record(stops)
            tracee.stopped_late = tracee.tid in self._asked

    def _record(self, stops: "list[_hold.Stop]") -> None:
        for tid, content, stack in stops:
            # After an exec, a thread stops under its process's id.
            if (tracee := self._asked.pop(tid, None)) and content:
                self._sample(tracee, memoryview(content).cast("q").tolist(), stack)
                tracee.stopped_at_ns, tracee.refusals = tracee.cpu_ns, 0

    def _sample(self, tracee: Tracee, registers: list[int], stack: bytes) -> None:
        pid, tid = tracee.pid, tracee.tid
        call = cpu.system_call(tid, registers)
        tracee.caution.note_stop(was_in_call=call is not None)
        if call is not None and is_short(tid, call, *cpu.arguments_and_result(registers)):
            self._note_short_transfer(tracee)
        was_calling = call is not None or cpu.has_just_left_call(tid, registers)
        if was_calling or cpu.was_in_fault(tid, registers, tracee.has_just_faulted):
            tracee.take_system_time()
        elif weight_ns := tracee.take_cpu_ns():
            address = cpu.program_counter(registers)
            ordered = cpu.in_dwarf_order(registers) if self._stack_bytes else b""
            on_cpu = tracee.stat.cpu if tracee.stat else 0
            self._family.pass_on(
                Sample(time.monotonic_ns(), pid, tid, address, weight_ns, on_cpu, ordered, stack)
            )

    def _collect_ended(self) -> None:
        collect_ended(self._child)
        for tid in list(self._asked):
            with contextlib.suppress(ChildProcessError):
                if not _collect(os.P_PID, tid, self._child):
                    continue
            del self._asked[tid]

    def _note_short_transfer(self, tracee: Tracee) -> None:
        tracee.caution.back_off(time.monotonic())
        self._short_transfers += 1
        self._outbox.notes["transfers"] = (
            f"The fallback's stops may have cut {self._short_transfers} of the program's reads or "
            "writes short. It must then go on with the rest, as after Ctrl-Z and `fg`. The perf "
            "sampler never does this."
        )

    def _note_refusal(self, tracee: Tracee) -> None:
        tracee.caution.back_off(time.monotonic())
        tracee.refusals += 1
        if tracee.refusals == _REFUSALS_TO_TELL and (why := find_refusal(tracee.pid, tracee.tid)):
            note = f"{tracee.name} could not be sampled, as {why}; {why.remedy}."
            self._outbox.notes.setdefault(why.remedy, note)


def collect_ended(child: int | None) -> None:
    """A thread that ended while it was traced waits for us, and its parent for it.

    The kernel is asked for all of them, since a thread's id changes if it calls exec.
    """
    with contextlib.suppress(ChildProcessError):
        while _collect(os.P_ALL, 0, child) not in (None, child):
            pass
    for pid in procfs.child_ids(os.getpid()) - {child} if child else ():
        if (stat := procfs.stat(pid)) and stat.ended:
            os.waitpid(pid, os.WNOHANG)


def _collect(id_type: int, tid: int, child: int | None) -> int | None:
    """The id of a traced thread that has ended."""
    found = os.waitid(id_type, tid, _ENDED | os.WNOWAIT)
    if found is None or found.si_code == os.CLD_TRAPPED:
        return None
    if found.si_pid != child:
        os.waitid(os.P_PID, found.si_pid, _ENDED)
    return found.si_pid
