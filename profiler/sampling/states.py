"""Keeps the registers and stacks of a bounded number of samples, for the analysis of work."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from profile_codelet.profiler.model.states import (
    GOLDEN,
    SILVER,
    Burst,
    Site,
    ThreadState,
    ThreadStates,
)
from profile_codelet.profiler.runtimes.protocol import Runtime
from profile_codelet.profiler.sampling.batch import LocatedSamples, Samples
from profile_codelet.profiler.sampling.process.address_space import AddressSpace
from profile_codelet.profiler.sampling.process.tree import ProcessTree
from profile_codelet.profiler.sampling.settings import WORK_STACK_BYTES, Method
from profile_codelet.profiler.sampling.unwinding.callers import CallerFinder

MOST_STATES = 6000
"""About 25 MB, and a few tenths of a second to analyse."""

_THINNING = 0.8
# Long enough to hold many pairs of neighbours, and short enough for a run to have many bursts.
_BURST_PERIODS = 48
# A timer counts only CPU time. So a thread has kept its CPU if its samples are whole periods apart.
_MOST_PERIODS_APART, _PERIOD_TOLERANCE = 3, 0.04


class _Kept(NamedTuple):
    time_ns: int
    weight_ns: float
    event_id: int
    address: int
    registers: bytes
    stack: bytes
    space: AddressSpace
    held_ns: int


class StateKeeper:
    def __init__(self, method: Method, processes: ProcessTree, runtimes: Sequence[Runtime]) -> None:
        self._method, self._processes = method, processes
        self._callers = CallerFinder(processes.files, runtimes)
        self._burst_ns = max(1, round(_BURST_PERIODS * 1e9 / method.frequency_hz))
        self._bursts: defaultdict[tuple[int, int], list[_Kept]] = defaultdict(list)
        self._first_ns: dict[int, int] = {}  # By thread, as is the next.
        self._last_ns: dict[int, int] = {}
        self._share = 1.0
        self._seen = self._kept = 0

    def add(self, located: LocatedSamples) -> None:
        samples, threads = located.samples, located.thread
        self._seen += len(samples)
        self._last_ns.update(zip(threads, samples.time_ns, strict=True))
        for thread in set(threads).difference(self._first_ns):
            self._first_ns[thread] = samples.time_ns[threads.index(thread)]
        keys = list(zip(threads, map(self._burst_ns.__rfloordiv__, samples.time_ns), strict=True))
        wanted = set(filter(self._is_wanted, set(keys)))
        for row, key in enumerate(keys) if wanted else ():
            if key not in wanted:
                continue
            stack = samples.stack[row][:WORK_STACK_BYTES]
            if self._processes.is_live:
                stack += samples.stack_rest[row][: WORK_STACK_BYTES - len(stack)]
            self._kept += 1
            self._bursts[key].append(
                _Kept(
                    samples.time_ns[row],
                    samples.weight_ns[row],
                    samples.event_id[row],
                    samples.address[row],
                    samples.registers[row],
                    stack,
                    self._processes.process(samples.pid[row]).space,
                    located.held_ns[row] if located.held_ns else 0,
                )
            )
        while self._kept > MOST_STATES:
            self._share *= _THINNING
            for key in [key for key in self._bursts if not self._is_wanted(key)]:
                self._kept -= len(self._bursts.pop(key))

    def meet_callers(self, samples: Samples) -> None:
        """Callers in generated code must be copied while they are there. One stack serves."""
        space = self._processes.process(samples.pid[-1]).space
        self._callers.begin_batch()
        stack = samples.stack[-1] + samples.stack_rest[-1]
        self._callers.frames(space, samples.address[-1], samples.registers[-1], stack)

    def export(self, modules: Mapping[int, int]) -> ThreadStates:
        """`modules` gives the recording's index for the number of each file that has one."""
        self._callers.begin_batch()
        bursts = tuple(self._burst(thread, kept) for thread, kept in self._joined_bursts())
        sites = tuple(
            Site(modules[file], offset) if file in modules else None
            for file, offset in self._callers.sites
        )
        return ThreadStates(sites, bursts, self._kept / self._seen if self._kept else 1.0)

    def _is_wanted(self, key: tuple[int, int]) -> bool:
        thread, number = key
        since_start = number - self._processes.start_ns // self._burst_ns
        return (since_start * GOLDEN + thread * SILVER + SILVER) % 1 < self._share

    def _joined_bursts(self) -> Iterator[tuple[int, list[_Kept]]]:
        """A thread's next burst follows on, unless one between them was dropped."""
        joined: list[_Kept] = []
        last_thread = last_number = -1
        for (thread, number), kept in sorted(self._bursts.items()):
            follows = self._share == 1 or number == last_number + 1
            if joined and not (thread == last_thread and follows):
                yield last_thread, joined
                joined = []
            joined += kept
            last_thread, last_number = thread, number
        if joined:
            yield last_thread, joined

    def _burst(self, thread: int, kept: list[_Kept]) -> Burst:
        start_ns, owner = self._processes.start_ns, self._processes.threads.all[thread]
        states = tuple(
            ThreadState(
                (it.time_ns - start_ns) / 1e9,
                it.weight_ns / 1e9,
                gap_s,
                self._callers.frames(it.space, it.address, it.registers, it.stack),
                it.stack,
            )
            for it, gap_s in zip(kept, self._gaps_s(kept), strict=True)
        )
        is_first = kept[0].time_ns == self._first_ns[thread] and owner.started_ns >= start_ns
        is_last = kept[-1].time_ns == self._last_ns[thread] and owner.ended_ns is not None
        return Burst(thread, owner.pid, states, is_first, is_last)

    def _gaps_s(self, kept: list[_Kept]) -> list[float | None]:
        """A wait for a CPU shows in the timers' ticks, or else by its length."""
        if self._method.sampler == "fallback":
            return [it.weight_ns / 1e9 for it in kept]
        held_ns = accumulate((it.held_ns for it in kept), initial=0)
        kept = [it._replace(time_ns=it.time_ns - ns) for it, ns in zip(kept, held_ns, strict=False)]
        is_sure = [False] * len(kept)
        fired_at: dict[int, int] = {}
        for index, it in enumerate(kept):
            earlier, fired_at[it.event_id] = fired_at.get(it.event_id, index), index
            periods = (it.time_ns - kept[earlier].time_ns) / self._period_ns(it)
            if abs(periods - min(max(1, round(periods)), _MOST_PERIODS_APART)) <= _PERIOD_TOLERANCE:
                is_sure[earlier + 1 : index + 1] = [True] * (index - earlier)
        # A thread that sleeps between short pieces of work has few ticks in a row.
        naps = 3 * sum(is_sure) < 2 * len(kept)
        gaps_s: list[float | None] = [None]
        for (before, later), sure in zip(pairwise(kept), is_sure[1:], strict=True):
            gap_ns = later.time_ns - before.time_ns
            is_short = (
                naps and gap_ns < self._period_ns(later) and later.event_id != before.event_id
            )
            gaps_s.append(gap_ns / 1e9 if sure or is_short else None)
        return gaps_s

    def _period_ns(self, sample: _Kept) -> float:
        return max(1.0, sample.weight_ns * self._method.timers)
