"""Takes batches in order of time, and gives a Capture of them at any moment."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from profile_codelet.profiler.model.recording import NO_THREAD, Capture, ModuleImage, Recording
from profile_codelet.profiler.runtimes.jit.runtime import JitRuntime
from profile_codelet.profiler.runtimes.protocol import Runtime
from profile_codelet.profiler.sampling.aggregate.registry import AGGREGATORS
from profile_codelet.profiler.sampling.batch import (
    COMPILER_ADDRESS,
    Batch,
    Counts,
    LocatedSamples,
    Samples,
)
from profile_codelet.profiler.sampling.events import Event, Exec
from profile_codelet.profiler.sampling.generated_code import GeneratedCode
from profile_codelet.profiler.sampling.process.code_files import CodeFile
from profile_codelet.profiler.sampling.process.tree import ProcessTree
from profile_codelet.profiler.sampling.settings import Method
from profile_codelet.profiler.sampling.states import StateKeeper
from profile_codelet.profiler.sampling.unwinding.frames import FrameTree

if TYPE_CHECKING:
    from profile_codelet.profiler.runtimes.jit.side_files import Owner
    from profile_codelet.profiler.sampling.python.matching import PythonMatcher


class Pipeline:
    """Finds each sample's thread and frame, and hands samples and events to every aggregator.

    Until `begin`, samples are dropped, and events only tell it what is there.
    """

    def __init__(
        self,
        method: Method,
        is_live: bool,
        runtimes: Sequence[Runtime] = (),
        owner: "Owner | None" = None,
    ) -> None:
        """`owner` says whose perf maps to trust, where the processes are gone."""
        self.processes = ProcessTree(is_live, method.search)
        jit = next((it for it in runtimes if isinstance(it, JitRuntime)), None)
        lags = method.sampler == "fallback"
        self.generated = GeneratedCode(self.processes, jit, lags, owner) if jit else None
        self._method, self._runtimes = method, runtimes
        self._frames = FrameTree(self.processes, runtimes, method.stacks)
        self._aggregators = [make(method, self.processes) for make in AGGREGATORS]
        self._states = StateKeeper(method, self.processes, runtimes) if method.work else None
        self._python: PythonMatcher | None = None
        self._started_unix_s = self._delay_s = 0.0

    def begin(self, start_ns: int, started_unix_s: float, delay_s: float = 0.0) -> None:
        """Clocks read up to `start_ns` are the baseline; samples count from then on."""
        self.processes.start_ns = start_ns
        self._started_unix_s, self._delay_s = started_unix_s, delay_s

    def feed(self, batch: Batch) -> None:
        """`batch` is sorted, and no earlier than those before it."""
        caught_up: set[int] = set()
        self._frames.begin_batch()
        if self.generated:
            self.generated.begin_batch(batch)
        if batch.python:
            self._matcher().take_in(batch.python)
        for item in batch.in_order():
            if isinstance(item, Samples):
                self._add(item, caught_up)
            elif isinstance(item, Counts):
                self._add_counts(item, caught_up)
            else:
                self._observe(item)
        if self._python:
            self._python.settle(batch.last_ns)
        if self.generated:
            self.generated.end_batch()

    def capture(self, end_ns: int) -> Capture:
        """Leaves what has been gathered as it is."""
        start_ns = self.processes.start_ns
        wall_ns = max(1, end_ns - start_ns)
        files, frames = self._frames.export()
        images, warnings = _images(files)
        recording = Recording(
            sampler=self._method.sampler,
            event=self._method.event,
            frequency_hz=self._method.frequency_hz,
            started_unix_s=self._started_unix_s,
            wall_s=wall_ns / 1e9,
            slice_s=wall_ns / 1e9,
            serial_s=(0.0,),
            modules=tuple(file.module for file in files),
            threads=tuple(it.exported(start_ns, wall_ns) for it in self.processes.threads.all),
            frames=frames,
            samples=(),
            has_stacks=self._method.stacks,
            delay_s=self._delay_s,
            warnings=warnings,
        )
        for aggregator in self._aggregators:
            recording = aggregator.contribute(recording, wall_ns)
        modules = {file.number: index for index, file in enumerate(files)}
        states = self._states.export(modules) if self._states else None
        capture = Capture(recording, images, states)
        if self._python:
            capture = self._python.finish(capture, wall_ns)
        return replace(capture, recording=self._without_earlier_threads(capture.recording))

    def close(self) -> None:
        """The images of the captures cannot be read after this."""
        self.processes.files.close()
        if self.generated:
            self.generated.close()

    def _matcher(self) -> "PythonMatcher":
        from profile_codelet.profiler.sampling.python.matching import PythonMatcher

        self._python = self._python or PythonMatcher(self._method, self.processes, self._runtimes)
        return self._python

    def _add(self, samples: Samples, caught_up: set[int]) -> None:
        if located := self._locate(samples, caught_up, is_time=True):
            for aggregator in self._aggregators:
                aggregator.add(located)
            if self._states:
                self._states.add(located)
                if self.generated and located.samples.pid[-1] in self.generated.contexts:
                    self._states.meet_callers(located.samples)

    def _add_counts(self, counts: Counts, caught_up: set[int]) -> None:
        if located := self._locate(counts.samples, caught_up, is_time=False):
            for aggregator in self._aggregators:
                aggregator.add_counts(counts.amount, located)

    def _locate(
        self, samples: Samples, caught_up: set[int], is_time: bool
    ) -> LocatedSamples | None:
        if samples.time_ns[0] < self.processes.start_ns:
            samples = samples[bisect_left(samples.time_ns, self.processes.start_ns) :]
        if not samples:
            return None
        pids = set(samples.pid) - caught_up
        caught_up |= pids
        for runtime in self._runtimes:
            if pids:
                runtime.catch_up({pid: self.processes.process(pid).file_names for pid in pids})
            if runtime.has_compiled_since(samples.time_ns[0]):
                samples = _with_compilation(samples, runtime)
                self._matcher()
        threads = self.processes.thread_column(samples)
        marked = self._marked(samples)
        frames, waits = self._frames.fold(marked)
        if self._python is None:
            return LocatedSamples(marked, threads, frames, waits)
        stacks, held_ns = self._python.match(samples, waits, is_time)
        frames = self._frames.with_python(frames, stacks)
        return LocatedSamples(marked, threads, frames, waits, held_ns)

    def _marked(self, samples: Samples) -> Samples:
        if self.generated is None:
            return samples
        samples = self.generated.marked(samples)
        if self.generated.take_news_of_replacement():
            self._frames.code_replaced()
        return samples

    def _observe(self, event: Event) -> None:
        self.processes.apply(event)
        if self.generated:
            self.generated.observe(event)
        if isinstance(event, Exec):
            self._frames.process_replaced(event.pid)
        if self._python:
            self._python.observe(event)
        for aggregator in self._aggregators:
            aggregator.observe(event)

    def _without_earlier_threads(self, recording: Recording) -> Recording:
        """Leaves out those that ended before the recording began."""
        threads, start_ns = self.processes.threads.all, self.processes.start_ns
        kept = [it.index for it in threads if not it.ended_by(start_ns)]
        if len(kept) == len(threads):
            return recording
        numbers = {old: new for new, old in enumerate(kept)}
        recording = recording.renumbered(
            lambda thread, part, frame: (numbers.get(thread, NO_THREAD), part, frame)
        )
        return replace(recording, threads=tuple(recording.threads[index] for index in kept))


def _with_compilation(samples: Samples, runtime: Runtime) -> Samples:
    """Most of a JIT compiler may be Python, whose samples would look like the program's own."""
    compiling = map(runtime.compiling, samples.pid, samples.tid, samples.time_ns)
    pairs = zip(compiling, samples.address, strict=True)
    return replace(samples, address=array("Q", (COMPILER_ADDRESS if c else a for c, a in pairs)))


def _images(files: Sequence[CodeFile]) -> tuple[dict[int, ModuleImage], tuple[str, ...]]:
    images, warnings = {}, []
    for number, file in enumerate(files):
        if image := file.image():
            images[number] = image
        elif file.module.kind == "file":
            warnings.append(
                f"{file.module.path} {file.failure or 'was changed or deleted during the run'}, so "
                "its time is shown without functions or loops."
            )
    return images, tuple(warnings)
