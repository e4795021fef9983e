"""Samples a process, its threads and its future children with perf events."""

import contextlib
import math
import mmap
import time
from dataclasses import replace

from profile_codelet.profiler.isa.registers import HOST
from profile_codelet.profiler.sampling.batch import Batch
from profile_codelet.profiler.sampling.events import Event, Exit, Fork
from profile_codelet.profiler.sampling.process import description
from profile_codelet.profiler.sampling.settings import STACK_BYTES, Method, Settings
from profile_codelet.profiler.sampling.sources.perf import attributes as abi
from profile_codelet.profiler.sampling.sources.perf import cycles
from profile_codelet.profiler.sampling.sources.perf.attributes import Attributes, Field, Option
from profile_codelet.profiler.sampling.sources.perf.denial import (
    explain_denial,
    locked_memory_denial,
)
from profile_codelet.profiler.sampling.sources.perf.records import Layout, RecordParser
from profile_codelet.profiler.sampling.sources.perf.rings import LockedMemoryError, Rings
from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.descriptors import spare_descriptors

_FIELDS = Field.IP | Field.TID | Field.TIME | Field.ID | Field.PERIOD
_OPTIONS = (
    abi.USER_MODE_ONLY
    | Option.MMAP
    | Option.MMAP2
    | Option.COMM
    | Option.COMM_EXEC
    | Option.TASK
    | Option.SAMPLE_ID_ALL
    | Option.USE_CLOCKID
)
_SAMPLE_BYTES = 48
_RING_BYTES = 256 << 10
_STACK_RING_BYTES, _SMALLER_STACK_RING_BYTES = 16 << 20, 4 << 20
_FEW_CPUS = 8
_FEWEST_STACKS_PER_RING = 32
_FASTEST_HZ = 100_000  # The kernel's clock events go no faster.
_READS_PER_FILL = 4  # Of a ring, so that the reader may be late three times over.
_SHORTEST_READ_INTERVAL_S = 0.001
_SEARCHES_FOR_THREADS = 3
_FOLLOW_INTERVAL_S = 0.01


class PerfSampler:
    """One ring per CPU, fed by events that new threads and processes inherit.

    A running process needs an event for each thread on each CPU. Where that would use up the
    descriptors, each thread gets a ring instead, and new ones are attached as they are reported.
    """

    def __init__(self, pid: int, settings: Settings, at_exec: bool) -> None:
        self._pid, self._at_exec = pid, at_exec
        self._cpus = cycles.online_cpus()
        wanted = 0 if at_exec else 2 * len(self._cpus) * len(procfs.thread_ids(pid))
        self._per_thread = spare_descriptors(wanted) < wanted
        self._configs = cycles.hybrid_configs()
        self._cpu_of_event: dict[int, int] = {}
        self._event_in_use: dict[int, dict[int, int]] | None = None
        self._calls = settings.calls
        fastest_hz = min(procfs.kernel_setting("perf_event_max_sample_rate") or 1, _FASTEST_HZ)
        self._frequency_hz = min(settings.frequency_hz, fastest_hz)
        on_cycles = self._open_best_event()
        self._clock = cycles.CycleClock(self._core_kind_of) if on_cycles else None
        self._parser = RecordParser(Layout.of(self._attributes))
        self._pending = [] if at_exec else description.describe_process(pid, time.monotonic_ns())

        self.drain_interval_s = _FOLLOW_INTERVAL_S if self._per_thread else math.inf
        self.method = Method(
            "perf", "cycles" if on_cycles else "cpu-clock", self._frequency_hz, settings.calls
        )._replace(estimated_weights=on_cycles)
        if self._frequency_hz < settings.frequency_hz:
            self._warn(f"The kernel allows at most {fastest_hz} samples a second; that was used.")
        if self._calls and self._attributes.stack_bytes < STACK_BYTES:
            self._warn(
                f"Only {self._attributes.stack_bytes} bytes of each stack were copied, for lack of "
                "locked memory; raise `ulimit -l` to follow deep stacks."
            )

    def drain(self) -> Batch:
        batch = self._parser.parse(self._rings.take())
        batch.events[:0], self._pending = self._pending, []
        if self._per_thread:
            batch.events += self._follow_threads(batch.events)
        if self._event_in_use is not None:
            self._drop_doubles(batch, self._event_in_use)
        if self._clock is not None:
            self._clock.convert(batch)
        return batch

    def stop(self) -> Batch:
        batch = self.drain()
        self._rings.close()
        return batch

    def _open_best_event(self) -> bool:
        """True if that is the cycle counter. It must work on every CPU, or it is not used."""
        if cycles.counts_cycles() and not (self._per_thread and self._configs):
            rate = max(1, round(self._frequency_hz))
            options = _OPTIONS | Option.FREQUENCY
            with contextlib.suppress(OSError):
                self._open(
                    Attributes(abi.TYPE_HARDWARE, abi.HARDWARE_CYCLES, rate, _FIELDS, options)
                )
                return True
        period_ns = round(1e9 / self._frequency_hz)
        self._configs = {}
        try:
            self._open(
                Attributes(abi.TYPE_SOFTWARE, abi.SOFTWARE_CPU_CLOCK, period_ns, _FIELDS, _OPTIONS)
            )
        except OSError as error:
            raise explain_denial(error) from error
        return False

    def _open(self, event: Attributes) -> None:
        """Halves all the rings until they fit in the locked memory that is left."""
        ring_bytes = _RING_BYTES
        if self._calls:
            has_few = len(self._cpus) <= _FEW_CPUS
            ring_bytes = _STACK_RING_BYTES if has_few else _SMALLER_STACK_RING_BYTES
        if self._per_thread:
            ring_bytes //= 8  # Leaves room for the threads to come.
        ring_bytes = max(ring_bytes, mmap.PAGESIZE)
        while ring_bytes >= mmap.PAGESIZE:
            self._attributes = self._completed(event, ring_bytes)
            stack_bytes = self._attributes.stack_bytes
            fill_s = ring_bytes / (_SAMPLE_BYTES + stack_bytes) / self._frequency_hz
            interval_s = max(fill_s / _READS_PER_FILL, _SHORTEST_READ_INTERVAL_S)
            is_shared = not (self._at_exec or self._per_thread)
            self._rings = Rings(ring_bytes, is_shared, interval_s, stack_bytes)
            try:
                self._attach_present_threads()
                return
            except LockedMemoryError:
                self._rings.close()
                ring_bytes //= 2
            except OSError:
                self._rings.close()
                raise
        raise locked_memory_denial()

    def _completed(self, event: Attributes, ring_bytes: int) -> Attributes:
        if not self._per_thread:
            event = replace(event, options=event.options | Option.INHERIT)
        if self._at_exec:
            event = replace(event, options=event.options | Option.DISABLED | Option.ENABLE_ON_EXEC)
        if not self._calls:
            return event
        return replace(
            event,
            fields=event.fields | Field.REGS_USER | Field.STACK_USER,
            register_mask=sum(1 << number for number in HOST.perf_numbers),
            stack_bytes=min(STACK_BYTES, ring_bytes // _FEWEST_STACKS_PER_RING),
        )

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
            self._rings.add(tid, self._attributes, tid, -1)
            return
        for cpu in self._cpus:
            event = replace(
                self._attributes, config=self._configs.get(cpu, self._attributes.config)
            )
            self._cpu_of_event[self._rings.add(cpu, event, tid, cpu)] = cpu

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

    def _drop_doubles(self, batch: Batch, in_use: dict[int, dict[int, int]]) -> None:
        """A thread born while attaching may have inherited events besides getting its own."""
        ids = enumerate(zip(batch.samples.tid, batch.samples.event_id, strict=True))
        batch.samples = batch.samples.take(
            [
                row
                for row, (tid, event_id) in ids
                if in_use.setdefault(tid, {}).setdefault(self._cpu_of_event[event_id], event_id)
                == event_id
            ]
        )
        for event in batch.events:
            if isinstance(event, Exit):
                in_use.pop(event.tid, None)

    def _core_kind_of(self, event_id: int) -> int:
        return self._configs.get(self._cpu_of_event.get(event_id, -1), 0)

    def _warn(self, warning: str) -> None:
        if warning not in self.method.warnings:
            self.method = self.method._replace(warnings=(*self.method.warnings, warning))
