"""Finds for how much of each slice some thread was awake: running, or ready and without a core.

The scheduler tells how long each thread was awake, but not when. Together they were awake for at
least as long as any one of them, which is all of it if they work side by side. For threads that
take turns, it is their sum divided by how many were awake at once when the clocks were read.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from profile_codelet.profiler.model.recording import (
    AWAKE_S,
    BLOCKED_S,
    NO_THREAD,
    READY_S,
    Amount,
    Recording,
)
from profile_codelet.profiler.sampling.aggregate.accounting import Account
from profile_codelet.profiler.sampling.aggregate.protocol import Aggregator
from profile_codelet.profiler.sampling.events import Event, ProgramClock, ThreadClock
from profile_codelet.profiler.sampling.process.tree import ProcessTree
from profile_codelet.profiler.sampling.settings import Method

# The clocks of a thread can't be read after its end. With more of the CPU time in such last
# moments, the waits are unknown, unless that is a trifle of the run.
_MOST_UNREAD_SHARE, _TRIFLING_SHARE = 0.5, 0.05
_FEWEST_LOOKS = 5


class Readiness(Aggregator):
    def __init__(self, method: Method, processes: ProcessTree) -> None:
        self._processes = processes
        # By thread. Their CPU time is the time awake, and their system time the waits for a core.
        self._accounts: dict[int, Account] = {}
        self._round_before_ns = self._last_round_ns = self._awake_now = 0
        self._looks: defaultdict[int, int] = defaultdict(int)  # By how many threads were awake.

    def observe(self, event: Event) -> None:
        if isinstance(event, ThreadClock) and event.ready_ns is not None:
            self._read(event, event.ready_ns)
        elif isinstance(event, ProgramClock):  # It ends a round of readings.
            self._round_before_ns = self._last_round_ns
            self._last_round_ns = event.time_ns - self._processes.start_ns
            if self._awake_now and self._last_round_ns > 0:
                self._looks[self._awake_now] += 1
            self._awake_now = 0

    def contribute(self, recording: Recording, wall_ns: int) -> Recording:
        cpu_ns: defaultdict[int, float] = defaultdict(float)
        for sample in recording.samples:
            cpu_ns[sample.thread] += 1e9 * sample.cpu_s
        unread_ns = sum(cpu_ns.values()) - sum(map(_running_ns, self._accounts.values()))
        most_unread_ns = max(_MOST_UNREAD_SHARE * sum(cpu_ns.values()), _TRIFLING_SHARE * wall_ns)
        if not (self._accounts and recording.samples) or unread_ns > most_unread_ns:
            return recording
        count = len(recording.serial_s)
        slice_ns = wall_ns / count
        longest_ns, total_ns, ready_ns = ([0.0] * count for _ in range(3))
        for awake_ns, ready_share in self._threads_by_slice(recording, cpu_ns, wall_ns):
            for index, time_ns in _within_slices(awake_ns, slice_ns):
                longest_ns[index] = max(longest_ns[index], time_ns)
                total_ns[index] += time_ns
                ready_ns[index] += time_ns * ready_share
        at_once = self._awake_at_once()
        together_ns = [
            min(slice_ns, max(longest, total / at_once))
            for longest, total in zip(longest_ns, total_ns, strict=True)
        ]
        blocked_ns = [slice_ns - time_ns for time_ns in together_ns]
        places = list(self._places(recording, together_ns))
        found = {
            name: tuple(Amount(*place, times_ns[place[1]] / 1e9) for place in places)
            for name, times_ns in (
                (AWAKE_S, together_ns),
                (BLOCKED_S, blocked_ns),
                (READY_S, ready_ns),
            )
        }
        return replace(recording, amounts={**recording.amounts, **found})

    def _read(self, clock: ThreadClock, ready_ns: int) -> None:
        thread, start_ns = self._processes.threads.latest.get(clock.tid), self._processes.start_ns
        if thread is None:
            return
        born_ns, awake_ns = max(0, thread.started_ns - start_ns), clock.cpu_ns + ready_ns
        account = self._accounts.setdefault(thread.index, Account([(born_ns, 0)]))
        account.is_another_clock |= account.is_ahead_of(awake_ns)
        # A clock that stands still is not reported.
        if account.readings[-1][0] < self._round_before_ns and self._last_round_ns > 0:
            account.readings.append((self._last_round_ns, account.cpu_ns))
        account.read(clock.time_ns - start_ns, awake_ns, ready_ns, 0.0)
        self._awake_now += clock.is_awake

    def _threads_by_slice(
        self, recording: Recording, cpu_ns: Mapping[int, float], wall_ns: int
    ) -> Iterator[tuple[Mapping[int, float], float]]:
        """Each thread's time awake, and the share of that without a core.

        CPU time after a thread's last reading is taken to have come with its usual waits.
        """
        count, start_ns = len(recording.serial_s), self._processes.start_ns
        read_ns = sum(map(_running_ns, self._accounts.values()))
        usual = sum(it.cpu_ns for it in self._accounts.values()) / read_ns if read_ns > 0 else 1.0
        for thread in self._processes.threads.all:
            if thread.ended_by(start_ns):
                continue
            account = self._accounts.get(thread.index)
            account = account or Account([(max(0, thread.started_ns - start_ns), 0)])
            running_ns, total_ns = _running_ns(account), cpu_ns.get(thread.index, 0.0)
            rest_ns = max(0.0, total_ns - running_ns)
            stretch = account.cpu_ns / running_ns if running_ns > rest_ns else usual
            end_ns = wall_ns if thread.ended_ns is None else thread.ended_ns - start_ns
            awake_ns = account.cpu_ns + round(rest_ns * stretch)
            last = max(end_ns, account.readings[-1][0] + 1), awake_ns
            whole = Account([*account.readings, last])
            if awake_ns:
                ready_ns = account.system_ns + rest_ns * (stretch - 1)
                yield whole.cpu_by_slice_ns(wall_ns / count, count), ready_ns / awake_ns
        unknown_ns: defaultdict[int, float] = defaultdict(float)
        for sample in recording.samples:
            if sample.thread == NO_THREAD:
                unknown_ns[sample.slice] += 1e9 * sample.cpu_s * usual
        yield unknown_ns, 1 - 1 / usual

    def _awake_at_once(self) -> float:
        """While any is. It errs upward by two standard errors, since few looks are taken."""
        looks = sum(self._looks.values())
        if looks < _FEWEST_LOOKS:
            return math.inf
        mean = sum(threads * times for threads, times in self._looks.items()) / looks
        squares = sum((threads - mean) ** 2 * times for threads, times in self._looks.items())
        return mean + 2 * math.sqrt(squares / (looks - 1) / looks)

    def _places(
        self, recording: Recording, awake_ns: list[float]
    ) -> Iterator[tuple[int, int, int]]:
        """An amount needs a thread and a frame, though these are the whole program's.

        They take the first thread, and a frame that the slice has anyway or where the program was.
        """
        start_ns = self._processes.start_ns
        living = (it.index for it in self._processes.threads.all if not it.ended_by(start_ns))
        thread, frames = next(living, NO_THREAD), {it.slice: it.frame for it in recording.samples}
        frame = frames[min(frames)]
        for index, time_ns in enumerate(awake_ns):
            frame = frames.get(index, frame)
            if time_ns or index in frames:
                yield thread, index, frame


def _running_ns(account: Account) -> int:
    return account.cpu_ns - account.system_ns


def _within_slices(awake_ns: Mapping[int, float], slice_ns: float) -> Iterator[tuple[int, float]]:
    """A wait is booked only when it ends, so what a slice can't hold belongs to those before it."""
    excess_ns, first = 0.0, min(awake_ns, default=0)
    for index in range(max(awake_ns, default=-1), first - 1, -1):
        time_ns = awake_ns.get(index, 0.0) + excess_ns
        excess_ns = max(0.0, time_ns - slice_ns)
        yield index, time_ns - excess_ns
