"""Samples a process, its threads and its future children with perf events."""

import contextlib
import math
import time
from array import array
from collections import Counter
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from profile_codelet.profiler.isa.registers import HOST
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.clock import (
    clock_offset_ns,
)
from profile_codelet.profiler.sampling.batch import Batch
from profile_codelet.profiler.sampling.events import Event, Exit, Fork, Lost
from profile_codelet.profiler.sampling.process import description
from profile_codelet.profiler.sampling.python.watch import PythonWatch
from profile_codelet.profiler.sampling.settings import STACK_BYTES, Method, Settings
from profile_codelet.profiler.sampling.sources.perf import budget, cycles
from profile_codelet.profiler.sampling.sources.perf.attributes import Attributes, Field, Option
from profile_codelet.profiler.sampling.sources.perf.counted import counted_events
from profile_codelet.profiler.sampling.sources.perf.denial import (
    explain_denial,
    locked_memory_denial,
)
from profile_codelet.profiler.sampling.sources.perf.multiplexing import CounterShares
from profile_codelet.profiler.sampling.sources.perf.records import (
    Layout,
    RecordParser,
    register_mask,
)
from profile_codelet.profiler.sampling.sources.perf.rings import LockedMemoryError, OpenEvent, Rings
from profile_codelet.profiler.sampling.sources.perf.roaming import RoamingRings
from profile_codelet.profiler.sampling.sources.perf.timers import timer_events
from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.descriptors import spare_descriptors

_SAMPLE_BYTES, _REGISTER_BYTES = 48, 8 * len(HOST.perf_numbers) + 24
_COUNT_BYTES = 64
_FASTEST_HZ = 100_000  # The kernel's clock events go no faster.
_READS_PER_FILL = 4  # Of a ring, so that the reader may be late three times over.
_SHORTEST_READ_INTERVAL_S = 0.001
_EVENT_BYTES_PER_S = 2e6  # Of mappings, while a program loads its libraries.
_SHORT_STACKS_TO_WARN, _SHORT_STACK_SHARE_TO_WARN = 300, 0.1
_SEARCHES_FOR_THREADS = 3
_FOLLOW_INTERVAL_S = 0.01
_SAMPLES_PER_ROUND = 2  # Of the watcher of Python's stacks.
_CODELET_COUNTERS = 2  # It counts its own cycles and instructions.
_MORE_LOCKED_MEMORY = "for lack of locked memory; raise `ulimit -l` to follow deep stacks"
_SMALLER_SHARE = (
    "to keep the rings' memory down; to follow deep stacks, bind each rank to its CPUs before "
    "profile-codelet starts, or give it more memory"
)


class _Place(NamedTuple):
    """A thread needs one event in each place."""

    cpu: int
    role: int  # Which of the timers, or after them which of the counted events.


class PerfSampler:
    """One ring per CPU, fed by events that new threads and processes inherit.

    A running process needs an event for each thread on each CPU. Where that would use up the
    descriptors, each thread gets a ring instead, and new ones are attached as they are reported.
    """

    def __init__(self, pid: int, settings: Settings, at_exec: bool) -> None:
        self._pid, self._at_exec = pid, at_exec
        tids = procfs.thread_ids(pid)
        self._node = budget.find_node(pid, tids)
        self._cpus = sorted(self._node.online)
        self._thread_count = len(tids)
        self._per_thread = not self._has_descriptors(events=1)
        self._configs = cycles.hybrid_configs()
        self._place_of_event: dict[int, _Place] = {}
        self._layouts: dict[int, Layout] = {}
        self._amounts_by_id: dict[int, str] = {}
        self._short_stack_events: set[int] = set()
        self._stacks = self._short_stacks = self._silent_overflows = 0
        self._event_in_use: dict[int, dict[_Place, int]] | None = None
        self._clock_offset_ns, self._drained_ns = clock_offset_ns(), time.monotonic_ns()
        self._calls, self._stack_bytes = settings.calls, settings.stack_bytes
        fastest_hz = min(procfs.kernel_setting("perf_event_max_sample_rate") or 1, _FASTEST_HZ)
        self._frequency_hz = min(settings.frequency_hz, fastest_hz)
        wants_counts = settings.work or settings.events  # Counting slows every fault a little.
        self._counted = counted_events(settings.events, self._frequency_hz) if wants_counts else []
        if self._per_thread or not self._has_descriptors(1 + len(self._counted)):
            if settings.events:
                raise UserError(
                    "--event takes a descriptor for each event, CPU and running thread, and too "
                    "few are left; raise `ulimit -n`"
                )
            self._counted = []
        self._open_timers: list[OpenEvent] = []
        # Each sample can have a snapshot of Python's stack only if its timer keeps a descriptor.
        self._holds_timers = settings.python and self._has_descriptors(3 + len(self._counted))
        on_cycles = self._open_best_timers(settings.work)
        self._clock = cycles.CycleClock(self._core_kind_of) if on_cycles else None
        self._parser = RecordParser(Layout.of(self._timers[0]), self._layouts)
        self._pending = [] if at_exec else description.describe_process(pid, time.monotonic_ns())

        self._python = PythonWatch(
            settings.python,
            _SAMPLES_PER_ROUND / self._frequency_hz,
            lambda watcher: self._rings.show_to(watcher, self._open_timers),
            self._clock_offset_ns,
        )

        self.method = Method(
            "perf",
            "cycles" if on_cycles else "cpu-clock",
            self._frequency_hz,
            settings.calls,
            estimated_weights=on_cycles,
            work=settings.work,
            timers=len(self._timers),
            amounts=tuple(event.amount for event in self._counted),
            cpu_of_event={event_id: it.cpu for event_id, it in self._place_of_event.items()},
        )
        if self._frequency_hz < settings.frequency_hz:
            self._warn(f"The kernel allows at most {fastest_hz} samples a second; that was used.")
        copied_bytes = self._timers[0].stack_bytes
        if self._calls and copied_bytes < STACK_BYTES and not self._plan.roaming:
            self._warn(
                f"Only {copied_bytes} bytes of each stack were copied, "
                f"{_MORE_LOCKED_MEMORY if self._lacks_locked_memory else _SMALLER_SHARE}."
            )
            self._short_stack_events.clear()

    @property
    def drain_interval_s(self) -> float:
        return min(_FOLLOW_INTERVAL_S if self._per_thread else math.inf, self._python.interval_s)

    @property
    def wake_descriptor(self) -> int | None:
        return self._python.births

    def drain(self) -> Batch:
        batch = self._take()
        if self._plan.roaming:
            places = map(self._place_of_event.__getitem__, batch.samples.event_id)
            self._roaming.follow(Counter(place.cpu for place in places))
        batch.events += self._counter_shares.changes(self._drained_ns, is_last=False)
        self._drained_ns = time.monotonic_ns()
        return batch

    def stop(self) -> Batch:
        batch = self._take()
        batch.extend(self._take())  # Only the second shows whether a full ring stays silent.
        batch.events += self._counter_shares.changes(self._drained_ns, is_last=True)
        batch.python += self._python.stop()
        self._rings.close()
        return batch

    def _take(self) -> Batch:
        batch = self._parser.parse(self._rings.take())
        if self._clock_offset_ns:
            _shift(batch, self._clock_offset_ns)
        batch.events[:0], self._pending = self._pending, []
        if self._per_thread:
            batch.events += self._follow_threads(batch.events)
        if self._event_in_use is not None:
            self._drop_doubles(batch, self._event_in_use)
        self._python.observe(sorted(batch.events, key=attrgetter("time_ns")))
        batch.python = self._python.take()
        batch.set_counts_apart(self._amounts_by_id)
        if self._clock is not None:
            self._clock.convert(batch)
        if len(self._timers) > 1:
            batch.samples.scale_weights(1 / len(self._timers))
        if self._short_stack_events:
            self._count_short_stacks(batch)
        if overflows := self._rings.silent_overflows - self._silent_overflows:
            self._silent_overflows += overflows
            batch.events.append(Lost(self._drained_ns, overflows))
            self._warn(
                "A ring was full when the program left its CPU or ended, so more samples may be "
                "lost than were counted. Their time is in [unsampled]."
            )
        return batch

    def _has_descriptors(self, events: int) -> bool:
        """For so many on each CPU, and as many again for the rest of the recorder."""
        held = events - 1 if self._at_exec else events * self._thread_count
        wanted = 2 * held * len(self._cpus)
        return spare_descriptors(wanted) >= wanted

    def _open_best_timers(self, wants_two: bool) -> bool:
        """True if they count cycles. That must work on every CPU, or it is not used."""
        may_have_two = not self._per_thread and self._has_descriptors(2 + len(self._counted))
        count = 2 if wants_two and may_have_two else 1
        if cycles.counts_cycles() and not (self._per_thread and self._configs):
            others = sum(event.needs_counter for event in self._counted)
            has_room = count == 1 or cycles.has_counters(count + max(others, _CODELET_COUNTERS))
            timers = timer_events(self._frequency_hz, count if has_room else 1, on_cycles=True)
            if others:  # They may take turns with each other, but not with the timers.
                timers = [replace(it, options=it.options | Option.PINNED) for it in timers]
            with contextlib.suppress(OSError):
                self._open(timers)
                return True
        self._configs = {}
        try:
            self._open(timer_events(self._frequency_hz, count, on_cycles=False))
        except OSError as error:
            raise explain_denial(error) from error
        return False

    def _open(self, timers: list[Attributes]) -> None:
        """Halves all the rings until they fit in the locked memory that is left."""
        plan: budget.RingPlan | None = self._plan_rings(len(timers))
        self._lacks_locked_memory = False
        while plan is not None:
            self._plan = plan
            self._timers = [self._with_stack(timer, plan.allowed_bytes) for timer in timers]
            self._rings = Rings(self._read_interval_s(), self._node.backlog_bytes)
            self._roaming = RoamingRings(self._rings, plan.roaming)
            self._counter_shares = CounterShares()
            self._short_stack_events.clear()
            self._open_timers.clear()
            try:
                self._attach_present_threads()
                return
            except LockedMemoryError:
                self._rings.close()
                plan, self._lacks_locked_memory = plan.halved(self._node), True
            except OSError:
                self._rings.close()
                raise
        raise locked_memory_denial()

    def _plan_rings(self, timers: int) -> budget.RingPlan:
        if self._per_thread:
            threads = len(procfs.thread_ids(self._pid))
            return budget.plan_thread_rings(self._node, self._stack_bytes, threads)
        plan = budget.plan_rings(self._node, self._stack_bytes, may_roam=self._at_exec)
        wanted = (2 * timers + len(self._counted)) * len(self._cpus)
        if plan.roaming and spare_descriptors(wanted) < wanted:
            return budget.plan_rings(self._node, self._stack_bytes, may_roam=False)
        return plan

    def _read_interval_s(self) -> float:
        def fill_s(ring_bytes: int) -> float:
            stack_bytes = budget.stack_bytes_for(ring_bytes, self._stack_bytes)
            sample_bytes = _SAMPLE_BYTES + (stack_bytes and _REGISTER_BYTES + stack_bytes)
            sample_bytes += _COUNT_BYTES * len(self._counted)
            samples_fill_s = ring_bytes / sample_bytes / self._frequency_hz
            return min(samples_fill_s / _READS_PER_FILL, ring_bytes / _EVENT_BYTES_PER_S)

        sizes_bytes = {self._plan.ring_bytes(self._node, cpu) for cpu in self._cpus}
        return max(min(map(fill_s, sizes_bytes)), _SHORTEST_READ_INTERVAL_S)

    def _with_stack(self, timer: Attributes, ring_bytes: int) -> Attributes:
        if not self._stack_bytes:
            return timer
        return replace(
            timer,
            fields=timer.fields | Field.REGS_USER | Field.STACK_USER,
            register_mask=register_mask(),
            stack_bytes=budget.stack_bytes_for(ring_bytes, self._stack_bytes),
        )

    def _open_event(
        self, event: Attributes, tid: int, place: _Place, is_standby: bool = False
    ) -> OpenEvent:
        options = event.options if self._per_thread else event.options | Option.INHERIT
        if self._at_exec:
            options |= Option.DISABLED if is_standby else Option.DISABLED | Option.ENABLE_ON_EXEC
        opened = self._rings.open(replace(event, options=options), tid, place.cpu)
        if not self._per_thread:
            self._place_of_event[opened.id], self._layouts[opened.id] = place, Layout.of(event)
        return opened

    def _attach_present_threads(self) -> None:
        attached: set[int] = set()
        for _ in range(_SEARCHES_FOR_THREADS):
            found = set(procfs.thread_ids(self._pid)) - attached
            if not found:
                return
            if attached and not self._per_thread:
                self._event_in_use = {}
            for tid in sorted(found):
                with contextlib.suppress(ProcessLookupError):
                    self._attach(tid)
            attached |= found

    def _attach(self, tid: int) -> None:
        if self._per_thread:
            event = self._open_event(self._timers[0], tid, _Place(-1, 0))
            self._rings.add(tid, event, self._plan.allowed_bytes, hold=False)
            return
        for cpu in self._cpus:
            self._attach_on_cpu(tid, cpu)

    def _attach_on_cpu(self, tid: int, cpu: int) -> None:
        ring_bytes = self._plan.ring_bytes(self._node, cpu)
        config = self._configs.get(cpu, self._timers[0].config)
        timers = [self._with_stack(replace(it, config=config), ring_bytes) for it in self._timers]
        cuts_stacks = self._calls and timers[0].stack_bytes < STACK_BYTES
        usual = [self._open_event(it, tid, _Place(cpu, n)) for n, it in enumerate(timers)]
        for event in usual:
            self._rings.add(cpu, event, ring_bytes, hold=True)
        self._open_timers += usual
        self._attach_counted(tid, cpu, ring_bytes)
        if cuts_stacks:
            self._short_stack_events.update(event.id for event in usual)
        if cuts_stacks and self._plan.roaming:
            standby = [
                self._open_event(replace(it, stack_bytes=STACK_BYTES), tid, _Place(cpu, n), True)
                for n, it in enumerate(timers)
            ]
            self._roaming.add_cpu(cpu, usual, standby)
            self._open_timers += standby
        elif self._at_exec and not self._holds_timers:
            self._rings.let_go(usual[0])
            self._open_timers.remove(usual[0])

    def _attach_counted(self, tid: int, cpu: int, ring_bytes: int) -> None:
        faults = None
        for role, counted in enumerate(self._counted, len(self._timers)):
            if attributes := counted.on_cpu(cpu):
                event = self._open_event(attributes, tid, _Place(cpu, role))
                self._rings.add(cpu, event, ring_bytes, hold=True)
                self._amounts_by_id[event.id], faults = counted.amount, faults or event
                if counted.needs_counter:
                    self._counter_shares.add(counted.amount, event, reference=faults)

    def _count_short_stacks(self, batch: Batch) -> None:
        self._stacks += len(batch.samples)
        self._short_stacks += sum(
            map(self._short_stack_events.__contains__, batch.samples.event_id)
        )
        least = max(_SHORT_STACKS_TO_WARN, _SHORT_STACK_SHARE_TO_WARN * self._stacks)
        if self._short_stacks >= least:
            reason = _MORE_LOCKED_MEMORY if self._lacks_locked_memory else _SMALLER_SHARE
            self._warn(f"On some CPUs only the start of each stack was copied, {reason}.")

    def _follow_threads(self, events: list[Event]) -> list[Event]:
        found: list[Event] = []
        for event in events:
            if isinstance(event, Exit) and event.tid in self._rings:
                self._rings.remove(event.tid)
            elif isinstance(event, Fork):
                found += self._adopt(event.pid, is_new=event.pid != event.parent_pid)
        return found

    def _adopt(self, pid: int, is_new: bool) -> list[Event]:
        """What a thread started before it was attached went unreported, so this looks again."""
        now_ns = time.monotonic_ns()
        found: list[Event] = []
        for tid in procfs.thread_ids(pid):
            try:
                if tid not in self._rings:
                    self._attach(tid)
            except LockedMemoryError:
                self._warn("Some threads were not sampled for lack of locked memory (ulimit -l).")
            except OSError:
                continue  # It has ended; its time is accounted as unsampled.
        if is_new:
            found += description.describe_process(pid, now_ns)
            for child in procfs.child_ids(pid):
                found += [Fork(now_ns, child, child, pid, pid), *self._adopt(child, is_new=True)]
        return found

    def _drop_doubles(self, batch: Batch, in_use: dict[int, dict[_Place, int]]) -> None:
        """A thread born while attaching may have inherited events besides getting its own."""
        ids = enumerate(zip(batch.samples.tid, batch.samples.event_id, strict=True))
        batch.samples = batch.samples.take(
            [
                row
                for row, (tid, event_id) in ids
                if in_use.setdefault(tid, {}).setdefault(self._place_of_event[event_id], event_id)
                == event_id
            ]
        )
        for event in batch.events:
            if isinstance(event, Exit):
                in_use.pop(event.tid, None)

    def _core_kind_of(self, event_id: int) -> int:
        return self._configs.get(self._place_of_event[event_id].cpu, 0) if self._configs else 0

    def _warn(self, warning: str) -> None:
        if warning not in self.method.warnings:
            self.method = self.method._replace(warnings=(*self.method.warnings, warning))


def _shift(batch: Batch, offset_ns: int) -> None:
    """perf's time stamps know of no time namespace."""
    batch.samples.time_ns = array("q", map(offset_ns.__add__, batch.samples.time_ns))
    batch.events = [event._replace(time_ns=event.time_ns + offset_ns) for event in batch.events]
