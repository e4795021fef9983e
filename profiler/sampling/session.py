"""Samples one program from another process, from its launch or from the moment of attaching.

with Session(Settings()) as session:
    session.launch(["./solver"])
    session.wait()
    capture = session.finish()
"""

import contextlib
import math
import mmap
import os
import select
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.recording import Capture, PagingTotals
from profile_codelet.profiler.runtimes.registry import Runtimes
from profile_codelet.profiler.sampling.batch import Batch
from profile_codelet.profiler.sampling.events import Fork, Lost, Name
from profile_codelet.profiler.sampling.pace import Pacer
from profile_codelet.profiler.sampling.pipeline import Pipeline
from profile_codelet.profiler.sampling.process.child import HeldChild
from profile_codelet.profiler.sampling.process.cpu_clocks import CpuClocks
from profile_codelet.profiler.sampling.process.description import describe_process
from profile_codelet.profiler.sampling.process.ptrace_users import explain_failure
from profile_codelet.profiler.sampling.process.survivors import Survivors
from profile_codelet.profiler.sampling.settings import Settings
from profile_codelet.profiler.sampling.sources.choice import Fallback, check_events, open_sampler
from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.memory import measure_page_fault_s
from profile_codelet.profiler.system.shortages import check_descriptors
from profile_codelet.profiler.system.starvation import Starvation

_IN_FLIGHT_NS = 2_000_000  # A record may reach its ring this long after its time stamp.
# A pause is this share of the run's age, within bounds: the slices are short at first, and so may
# the program be.
_PAUSE_SHARE, _SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 0.01, 0.1
# With many threads the clocks are read less often, to keep to this share of a core.
_CLOCKS_CPU_SHARE, _LONGEST_CLOCK_PAUSE_S = 0.005, 2.0
_CLOCKS_WALL_SHARE = 0.1  # Of the little that a starved session gets.
# A small batch costs nearly as much as a large one, as each finds the caches cold. So samples and
# clocks wait for this share of the time since the program's last event, such as a fork or mapping.
# That is at most one slice of the recording, so the kernel's time keeps its place in the timeline.
_CALM_WAIT_SHARE, _LONGEST_CALM_WAIT_S = 0.02, 1.0
_LARGE_BATCH_SAMPLES = 1000  # Of those that carry the top of a stack, some megabytes.
# For this long a starved session does only what the first checkpoint needs.
_THRIFT_S, _THRIFTY_BATCH_NS = 10.0, 400e6
_LEAST_PAUSES_BETWEEN_VISITS = 0.75
_FEW_THREADS = 32  # Their clocks are read even then: a CPU quota starves us as it does them.


class Session:
    """Call `launch` or `attach` once. Samples pile up between calls, and `wait` takes them in.

    Closing a session never ends a program that has started. `folder` is as in `Runtimes`.
    """

    pid: int

    def __init__(self, settings: Settings, folder: Path | None = None) -> None:
        check_descriptors()
        check_events(settings)
        self._settings = settings
        self._resources = contextlib.ExitStack()
        self.runtimes = self._resources.enter_context(contextlib.closing(Runtimes(folder)))
        self._fallback = Fallback(mark=os.fsencode(self.runtimes.folder))
        self._resources.callback(self._fallback.close)
        self._child: HeldChild | None = None
        self._backlog = Batch()
        self._opens_s = self._closes_s = self._next_reading_s = math.inf
        self._recording = self._root_ended = self._maps_may_be_missing = self._is_starved = False
        self._ended_ns: int | None = None
        self._caught_up_ns = self.sample_count = 0
        self._last_event_s = self._last_batch_s = time.monotonic()
        self._pacer = Pacer()
        self._running_thread: tuple[int, int] | None = None
        self._notes: tuple[str, ...] = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    @property
    def exit_status(self) -> int | None:
        """Of a launched program that has ended: 128 + N after signal N."""
        return None if self._child is None else self._child.exit_status

    @property
    def is_recording(self) -> bool:
        """False until the delay has passed."""
        return self._recording

    @property
    def is_starved(self) -> bool:
        """In the first seconds: whether the program's threads leave us next to no CPU time."""
        return self._is_starved

    def launch(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        before_release: Callable[[int], object] = lambda pid: None,
    ) -> None:
        """The program shares our standard streams. `before_release` gets its pid before it runs."""
        env = self.runtimes.environment(os.environ if env is None else env)
        child = HeldChild(command, env, self._fallback.fork_for(self._settings))
        self._child = self._resources.enter_context(contextlib.closing(child))
        before_release(child.pid)
        self._backlog.events.append(Name(time.monotonic_ns(), child.pid, child.pid, ""))
        self._start(child.pid)
        child.release()

    def attach(self, pid: int) -> None:
        """JIT code has lines if the process was started with `runtimes.environment`."""
        if pid <= 0 or not procfs.is_running(pid):
            raise UserError(f"no process {pid} is running: it has ended, or the id is wrong")
        process = procfs.own_id(int(procfs.status_field(pid, "Tgid") or 0)) or pid
        if process == os.getpid():
            raise UserError("a process cannot sample itself; attach from another one")
        self._start(process)

    def wait(self, timeout_s: float | None = None, wake_fd: int | None = None) -> bool:
        """True once the program has ended or the window is over.

        Children that outlive a launched program belong to it for as long as they keep working.
        """
        deadline_s = math.inf if timeout_s is None else time.monotonic() + timeout_s
        while self._ended_ns is None:
            ready = self._pause(deadline_s, wake_fd)
            self._step(self._exit_descriptor is None or self._exit_descriptor in ready)
            if wake_fd in ready or time.monotonic() >= deadline_s:
                break
        return self._ended_ns is not None

    def wait_for_exit(self, timeout_s: float | None = None) -> int | None:
        """After `stop`: the exit status of a launched program, which may have run on."""
        deadline_s = math.inf if timeout_s is None else time.monotonic() + timeout_s
        while self._child is not None and not self._child.has_ended():
            if time.monotonic() >= deadline_s:
                return None
            self._sleep(min(_LONGEST_PAUSE_S, deadline_s - time.monotonic()), None)
        while self._child is not None and self._child.reap() is None:
            time.sleep(_SHORTEST_PAUSE_S)  # Its parent, the fallback's tracer, is about to end.
        return self.exit_status

    def catch_up(self) -> None:
        """Takes in the latest samples, and holds them against the clocks."""
        if self._ended_ns is None:
            self._read_clocks(is_thrifty=self.is_starved)
            self._collect(everything=True)

    def stop(self) -> None:
        """Ends the sampling."""
        if self._ended_ns is not None:
            return
        self._read_clocks()
        self._ended_ns = time.monotonic_ns()
        self._add_to_backlog(self._sampler.stop())
        self._feed(self._ended_ns)
        if self._sampler.method.sampler == "fallback" and self.wait_for_exit(0):
            self._notes += explain_failure(self._pipeline.processes.files)
        if not self._recording:
            delay_s = self._settings.delay_s
            self._notes += (f"The run ended before the delay of {delay_s:g} s had passed.",)
            self._pipeline.begin(
                self._ended_ns, time.time(), self._ended_ns / 1e9 - self._started_s
            )

    def capture(self, resolve: bool = True) -> Capture:
        """Of all that has been taken in. It can take seconds, and may be left to a fork.

        Without `resolve`, JIT code stays anonymous. The images can be read until the session ends.
        """
        capture = self._pipeline.capture(self._caught_up_ns)
        notes = (*self._sampler.method.warnings, *self._survivors.notes, *self._notes)
        warnings = notes + capture.recording.warnings
        recording = replace(
            capture.recording, warnings=warnings, pace=self._pacer.pace(), paging=self._paging()
        )
        capture = replace(capture, recording=recording)
        return self.runtimes.resolve(capture) if resolve else capture

    def finish(self) -> Capture:
        self.stop()
        return self.capture()

    def _paging(self) -> PagingTotals | None:
        usage = self._child.usage if self._child else None
        if usage is None or self._settings.delay_s or self._settings.seconds:
            return None
        return PagingTotals(
            usage.ru_maxrss << 10, usage.ru_minflt, measure_page_fault_s(), mmap.PAGESIZE
        )

    def _start(self, pid: int) -> None:
        self.pid = pid
        self._clocks = CpuClocks(pid)
        self._survivors = Survivors(self._clocks)
        self._sampler = open_sampler(
            pid, self._settings, self._child is not None, self._fallback.open
        )
        self._resources.callback(self._sampler.stop)
        method = self._sampler.method._replace(
            own_packages=self._settings.own_packages, search=self._settings.search
        )
        self._pipeline = Pipeline(method, is_live=True, runtimes=self.runtimes.all)
        self._resources.callback(self._pipeline.close)
        self._exit_descriptor = self._watch_exit()
        self._collect(everything=True)
        self._started_s, self._starvation = time.monotonic(), Starvation()
        self._opens_s = self._started_s + self._settings.delay_s
        if not self._settings.delay_s:
            self._open_window()

    def _step(self, may_have_ended: bool) -> None:
        now_s = time.monotonic()
        if may_have_ended and not self._root_ended:
            self._notice_root_end()
        if self._is_starved:
            self._read_clocks(is_thrifty=True)
        horizon_ns = self._drain(everything=self._root_ended)
        if self._is_starved and not self._root_ended:
            horizon_ns = min(horizon_ns, self._caught_up_ns + _THRIFTY_BATCH_NS)
        is_due = self._root_ended or now_s >= self._last_batch_s + self._calm_wait_s(now_s)
        if is_due:
            self._feed(horizon_ns)
        self._is_starved = now_s < self._started_s + _THRIFT_S and self._starvation.is_severe()
        if not self._recording and now_s >= self._opens_s:
            self._open_window()
        if now_s >= self._closes_s:
            self.stop()
        elif self._root_ended and not self._survivors.still_work():
            self.stop()
            # Taking in a backlog is no part of the program's time.
            exits_ns = (it.ended_ns or math.inf for it in self._pipeline.processes.threads.all)
            self._caught_up_ns = int(min(self._caught_up_ns, max([now_s * 1e9, *exits_ns])))
        elif is_due and now_s >= self._next_reading_s and not self._is_starved:
            self._read_clocks()

    def _calm_wait_s(self, now_s: float) -> float:
        """Stacks don't wait: they are large, and a hole in one spoils all until it is seen."""
        method = self._sampler.method
        if method.stacks or (method.work and len(self._backlog.samples) >= _LARGE_BATCH_SAMPLES):
            return 0.0
        calm_s = _CALM_WAIT_SHARE * (now_s - self._last_event_s)
        return min(calm_s, _LONGEST_CALM_WAIT_S, self._wait_for_generated_code_s() / 2)

    def _wait_for_generated_code_s(self) -> float:
        generated = self._pipeline.generated
        return generated.longest_wait_s() if generated else math.inf

    def _pause(self, deadline_s: float, wake_fd: int | None) -> list[int]:
        now_s = time.monotonic()
        pause_s = 0 if self._root_ended else _PAUSE_SHARE * (now_s - self._started_s)
        pause_s = min(max(pause_s, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S)
        if self._recording and self._running_thread is not None and not self.is_starved:
            # A visit takes the program's CPU, so a sampler that wakes us early must not add any.
            self._pacer.visit(*self._running_thread, _LEAST_PAUSES_BETWEEN_VISITS * pause_s)
        self._running_thread = None
        until_s = min(deadline_s, self._closes_s if self._recording else self._opens_s)
        pause_s = min(pause_s, self._sampler.drain_interval_s, self._wait_for_generated_code_s())
        return self._sleep(min(pause_s, until_s - now_s), wake_fd)

    def _sleep(self, pause_s: float, wake_fd: int | None) -> list[int]:
        """Returns the descriptors that are readable."""
        poller = select.poll()
        exit_fd = None if self._root_ended else self._exit_descriptor
        for descriptor in (wake_fd, exit_fd, self._sampler.wake_descriptor):
            if descriptor is not None:
                poller.register(descriptor, select.POLLIN)
        return [ready for ready, _ in poller.poll(max(0.0, pause_s) * 1000)]

    def _watch_exit(self) -> int | None:
        try:
            descriptor = os.pidfd_open(self.pid)
        except (OSError, AttributeError):
            return None  # Before Linux 5.3, the end is noticed at the next pause.
        self._resources.callback(os.close, descriptor)
        return descriptor

    def _open_window(self) -> None:
        self._read_clocks()
        self._collect(everything=True)
        start_ns = time.monotonic_ns()
        self._pipeline.begin(start_ns, time.time(), self._settings.delay_s)
        self._recording = True
        self._closes_s = start_ns / 1e9 + (self._settings.seconds or math.inf)

    def _collect(self, everything: bool) -> None:
        self._feed(self._drain(everything))

    def _drain(self, everything: bool) -> float:
        """Returns the time up to which the backlog is complete."""
        horizon_ns = math.inf if everything else time.monotonic_ns() - _IN_FLIGHT_NS
        latest = self._sampler.drain()
        self._add_to_backlog(latest)
        return min(horizon_ns, latest.complete_until_ns)

    def _add_to_backlog(self, latest: Batch) -> None:
        self._backlog.extend(latest)
        if samples := latest.samples:
            last = samples.time_ns.index(max(samples.time_ns))
            self._running_thread = samples.pid[last], samples.tid[last]
        if latest.events:
            self._last_event_s = time.monotonic()

    def _feed(self, horizon_ns: float) -> None:
        batch = self._backlog.take_until(horizon_ns)
        self._caught_up_ns = int(min(horizon_ns, time.monotonic_ns()))
        self.sample_count += len(batch.samples) * self._recording
        # An event that is left beyond the horizon makes the next batch due at once.
        self._last_batch_s = -math.inf if self._backlog.events else time.monotonic()
        for event in batch.events:
            if isinstance(event, Fork):
                self._clocks.note_fork(event)
            self._maps_may_be_missing |= isinstance(event, Lost)
        self._pipeline.feed(batch)

    def _read_clocks(self, is_thrifty: bool = False) -> None:
        began_s, before_s = time.monotonic(), time.thread_time()
        threads = self._pipeline.processes.threads.living()
        if not self._root_ended and (self.pid, self.pid) not in threads:
            threads.append((self.pid, self.pid))
        if self._maps_may_be_missing:
            self._maps_may_be_missing = False
            for pid in {pid for pid, _ in threads}:
                self._backlog.events += describe_process(pid, time.monotonic_ns())
        skips_threads = is_thrifty and len(threads) > _FEW_THREADS
        self._backlog.events += self._clocks.read(() if skips_threads else threads)
        pause_s = (time.thread_time() - before_s) / _CLOCKS_CPU_SHARE
        now_s = time.monotonic()
        least_s = (now_s - began_s) / _CLOCKS_WALL_SHARE
        self._next_reading_s = now_s + max(least_s, min(pause_s, _LONGEST_CLOCK_PAUSE_S))

    def _notice_root_end(self) -> None:
        if self._child is None:
            self._root_ended = not procfs.is_running(self.pid)
        elif self._child.has_ended():
            self._collect(everything=True)
            self._read_clocks()
            self._child.reap()
            self._root_ended = True
            if self._child.usage is not None:
                self._clocks.close_root(self._child.usage)
