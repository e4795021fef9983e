"""Joins samples and snapshots."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from profile_codelet.profiler.model.python import NO_PYTHON, PythonPlace
from profile_codelet.profiler.model.recording import Capture
from profile_codelet.profiler.runtimes.cpython.ownership import Ownership
from profile_codelet.profiler.runtimes.cpython.snapshots import (
    IS_AT_SAMPLE,
    IS_RESTLESS,
    IS_RUNNING,
    Snapshot,
    SnapshotDecoder,
)
from profile_codelet.profiler.runtimes.cpython.stack_tree import StackTree
from profile_codelet.profiler.runtimes.protocol import Runtime
from profile_codelet.profiler.sampling.batch import PythonProcess, PythonRecords, Samples, Visits
from profile_codelet.profiler.sampling.events import Event, Exit
from profile_codelet.profiler.sampling.process.tree import ProcessTree
from profile_codelet.profiler.sampling.python.histories import History
from profile_codelet.profiler.sampling.python.kernel_time import KernelShares
from profile_codelet.profiler.sampling.python.owners import Owners
from profile_codelet.profiler.sampling.settings import Method

_OUTSIDE = PythonPlace("", 0, "[Python's start-up and exit]", "outside")
# The fallback stamps a sample once it has let the thread go.
_FALLBACK_STAMP_NS = 2_000_000
_LEAST_NOTED_SHARE, _LEAST_NOTED_SAMPLES = 0.05, 30
_MIXED_SHARE, _LEAST_EXACT_SHARE, _ENOUGH_EXACT_SAMPLES = 0.1, 0.03, 400
_SAMPLES_BEYOND_START_UP = 200
_UNREADABLE = "no frame was found in the interpreter, which may be idle or a modified build"


class Matches(NamedTuple):
    """Two more columns."""

    stack: "array[int]"
    held_ns: "array[int]"  # How long the thread stood still for its snapshot.


class PythonMatcher:
    def __init__(self, method: Method, processes: ProcessTree, runtimes: Sequence[Runtime]) -> None:
        self._method, self._processes, self._runtimes = method, processes, runtimes
        self._exact_ns = _FALLBACK_STAMP_NS if method.sampler == "fallback" else 0
        self._tree = StackTree(method.stacks)
        self._owners = Owners(self._tree, processes)
        self._kernel = KernelShares()
        self._decoders: dict[int, SnapshotDecoder] = {}  # By the process's key.
        self._pythons: dict[int, PythonProcess] = {}  # By pid.
        self._unbegun: set[int] = set()  # Processes that have shown no frame yet.
        self._troubles: dict[int, str] = {}
        self._ended: list[tuple[int, int]] = []
        self._commands: set[str] = set()
        self._samples = Counter[int]()  # By pid.
        self._exact = 0
        self._mixed = 0.0  # Samples whose line the snapshots around them left open.

    def take_in(self, news: Iterable[PythonRecords]) -> None:
        for process, records, trouble, is_last in news:
            decoder = self._decoders.get(process.key) or self._begin(process)
            histories = self._owners.histories[process.pid]
            for tid, snapshot in decoder.decode(records):
                if tid not in histories:
                    histories[tid] = History(tid, self._tree.line_of)
                histories[tid].add(snapshot)
            if trouble:
                self._troubles[process.pid] = trouble
            if is_last:
                del self._decoders[process.key]

    def observe(self, event: Event) -> None:
        self._owners.observe(event)
        if isinstance(event, Exit):
            self._ended.append((event.pid, event.tid))

    def match(self, samples: Samples, waits: bytes, is_time: bool) -> Matches:
        matches = Matches(array("i"), array("I"))
        is_compiling = any(it.has_compiled_since(samples.time_ns[0]) for it in self._runtimes)
        columns = samples.pid, samples.tid, samples.time_ns, samples.address, waits
        for pid, tid, time_ns, address, is_waiting in zip(*columns, strict=True):
            stack, held_ns = self._stack_of(pid, tid, time_ns, address, bool(is_waiting), is_time)
            if is_compiling:
                stack = self._with_compiled(pid, tid, time_ns, stack)
            matches.stack.append(stack)
            matches.held_ns.append(held_ns)
        if is_time:
            self._samples.update(samples.pid)
        return matches

    def settle(self, until_ns: int) -> None:
        """Takes in the rounds up to then. No earlier sample may follow."""
        visits, threads = Visits.empty(), self._processes.threads.latest
        by_thread = [
            (pid, it) for pid, each in self._owners.histories.items() for it in each.values()
        ]
        for pid, history in by_thread:
            thread = threads.get(history.tid)
            for time_ns, stack, flags, span_ns in history.settle(until_ns):
                is_visit = flags & (IS_RUNNING | IS_AT_SAMPLE) == IS_RUNNING
                if is_visit and thread and time_ns >= self._processes.start_ns:
                    stack = self._completed(pid, history.tid, time_ns, stack)
                    visits.time_ns.append(time_ns)
                    visits.thread.append(thread.index)
                    visits.stack.append(self._with_compiled(pid, history.tid, time_ns, stack))
                    visits.span_ns.append(span_ns)
        for _, history in by_thread:
            history.forget_before(until_ns)
        self._forget_ended()
        self._kernel.add(self._processes.start_ns, visits)

    def finish(self, capture: Capture, wall_ns: int) -> Capture:
        """Adds the stacks of the kernel's time, all that its frames refer to, and the warnings."""
        recording = self._kernel.shared_out(capture.recording, wall_ns, self._tree.line_of)
        recording = recording.with_moved_frames({})
        stacks, numbers = self._tree.export(frame.python for frame in recording.frames)
        recording = replace(
            recording,
            frames=tuple(it._replace(python=numbers[it.python]) for it in recording.frames),
            python=stacks if stacks.frames else None,
            warnings=(*recording.warnings, *self._warnings()),
        )
        texts = {"<string>": next(iter(self._commands))} if len(self._commands) == 1 else {}
        return replace(capture, recording=recording, python_texts=texts)

    def _begin(self, process: PythonProcess) -> SnapshotDecoder:
        self._pythons[process.pid] = process
        self._unbegun.add(process.pid)
        if process.command is not None:
            self._commands.add(process.command)
        runs_command, own = process.command is not None, self._method.own_packages
        decoder = SnapshotDecoder(self._tree, Ownership(process.folder, runs_command, own))
        return self._decoders.setdefault(process.key, decoder)

    def _stack_of(
        self, pid: int, tid: int, time_ns: int, address: int, waits: bool, is_time: bool
    ) -> tuple[int, int]:
        owners = self._owners
        history = owners.histories[pid].get(tid) if pid in self._pythons else None
        snapshot = history.near_sample(time_ns, self._exact_ns) if history else None
        if history and snapshot and snapshot.stack != NO_PYTHON:
            stack, held_ns = self._of_python_thread(
                pid, history, snapshot, time_ns, address, is_time
            )
            stack = owners.completed(pid, tid, time_ns, stack)
            owners.note_sample(pid, time_ns, address, stack)
            return stack, held_ns
        if pid in self._pythons and tid == pid:
            is_outside = bool(snapshot) or pid in self._unbegun
            return self._completed(pid, tid, time_ns, NO_PYTHON, is_outside), 0
        return owners.of_native_thread(pid, tid, time_ns, address, waits), 0

    def _of_python_thread(
        self, pid: int, history: History, near: Snapshot, time_ns: int, address: int, is_time: bool
    ) -> tuple[int, int]:
        self._unbegun.discard(pid)
        sightings, (seen_ns, stack, flags, span_ns) = self._owners.sightings(pid), near
        if flags & IS_AT_SAMPLE and 0 <= time_ns - seen_ns <= self._exact_ns:
            sightings.add(address, time_ns, stack, history.mixture_at(time_ns, stack).shares)
            self._exact += 1
            return stack, 0 if self._exact_ns else span_ns
        if flags & (IS_RUNNING | IS_RESTLESS) == IS_RUNNING:
            if is_time:
                sightings.add(address, time_ns, stack, {})
            return stack, 0
        mixture = history.mixture_at(time_ns, stack)
        doubt = 0.0 if flags & IS_RUNNING else 1.0  # It may have woken and slept between rounds.
        self._mixed += mixture.independence.get(self._tree.line_of(stack), 0.0) * is_time
        return sightings.choose(address, time_ns, stack, mixture, doubt), 0

    def _completed(
        self, pid: int, tid: int, time_ns: int, stack: int, may_be_outside: bool = True
    ) -> int:
        if (
            stack == NO_PYTHON
            and may_be_outside
            and tid == pid
            and self._pythons[pid].starts_afresh
        ):
            stack = stack if pid in self._troubles else self._pushed(stack, _OUTSIDE)
        return self._owners.completed(pid, tid, time_ns, stack)

    def _with_compiled(self, pid: int, tid: int, time_ns: int, stack: int) -> int:
        for runtime in self._runtimes:
            if place := runtime.compiling(pid, tid, time_ns):
                return self._pushed(stack, place)
        return stack

    def _pushed(self, stack: int, place: PythonPlace) -> int:
        return self._tree.push(stack, self._tree.place(place))

    def _forget_ended(self) -> None:
        threads, histories = self._processes.threads, self._owners.histories
        for pid, tid in self._ended:
            if pid in histories and not threads.is_living(pid, tid):
                histories[pid].pop(tid, None)
                if not threads.is_living(pid):
                    del histories[pid]
        self._ended.clear()

    def _warnings(self) -> Iterator[str]:
        total = self._samples.total()
        missed: Counter[str] = Counter()
        for pid in self._unbegun:
            if pid in self._troubles or self._samples[pid] >= _SAMPLES_BEYOND_START_UP:
                missed[self._troubles.get(pid, _UNREADABLE)] += self._samples[pid]
        for trouble, count in missed.items():
            if count and count >= _LEAST_NOTED_SHARE * total:
                yield f"No Python lines for {count / total:.0%} of the samples: {trouble}."
        is_mixed = self._mixed >= max(_LEAST_NOTED_SAMPLES, _MIXED_SHARE * total)
        if is_mixed and self._exact < min(_LEAST_EXACT_SHARE * self._mixed, _ENOUGH_EXACT_SAMPLES):
            yield (
                "Python's stack could seldom be read at the very moment of a sample. The lines' "
                "shares hold, but short lines may show each other's functions and loops."
            )
