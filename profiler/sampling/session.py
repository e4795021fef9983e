"""Samples one program from another process: `launch` a command, or `attach` to a running one.

with launch(["./solver"], Settings()) as session:
    session.start()
    session.wait()
    capture = session.finish()
"""

import contextlib
import math
import os
import select
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.recording import Capture
from profile_codelet.profiler.sampling.aggregate.folder import Folder
from profile_codelet.profiler.sampling.backlog import Backlog
from profile_codelet.profiler.sampling.events import Fork, Hit, Lost, Name
from profile_codelet.profiler.sampling.pace import Pacer
from profile_codelet.profiler.sampling.process import description
from profile_codelet.profiler.sampling.process.child import HeldChild, allow_tracing_by
from profile_codelet.profiler.sampling.process.cpu_clocks import Ledger
from profile_codelet.profiler.sampling.process.survivors import Survivors
from profile_codelet.profiler.sampling.settings import Settings
from profile_codelet.profiler.sampling.sources.choice import open_sampler
from profile_codelet.profiler.system import procfs

__all__ = ["Session", "Settings", "allow_tracing_by", "attach", "launch"]

_IN_FLIGHT_NS = 2_000_000  # An event may reach its ring this long after its time stamp.
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.01, 0.1
_LEDGER_CPU_SHARE = 0.005


def launch(
    command: Sequence[str], settings: Settings, env: Mapping[str, str] | None = None
) -> "Session":
    """The program shares our standard streams, and does not run before `Session.start`."""
    child = HeldChild(command, os.environ if env is None else env)
    return Session(child.pid, settings, child)


def attach(pid: int, settings: Settings) -> "Session":
    if pid <= 0 or not procfs.is_running(pid):
        raise UserError(f"no process {pid} is running: it has ended, or the id is wrong")
    process = int(procfs.status_field(pid, "Tgid") or pid)
    if process == os.getpid():
        raise UserError("a process cannot sample itself; attach from another one")
    return Session(process, settings, None)


class Session:
    """Sampling goes on between calls, but only `wait` empties the sampler's buffers.

    Closing a session never ends a program that has started.
    """

    def __init__(self, pid: int, settings: Settings, child: HeldChild | None) -> None:
        self.pid = pid
        self._settings, self._child = settings, child
        self._resources = contextlib.ExitStack()
        if child is not None:
            self._resources.callback(child.close)
        self._exit_descriptor: int | None = None
        self._opens_s = self._closes_s = self._next_reading_s = math.inf
        self._recording = self._root_ended = self._maps_may_be_missing = False
        self._ended_ns: int | None = None
        self._caught_up_ns = 0
        self._pacer = Pacer()
        self._fresh_hit: Hit | None = None
        self._notes: tuple[str, ...] = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    @property
    def exit_status(self) -> int | None:
        """Of a launched program that has ended: 128 + N after signal N."""
        return None if self._child is None else self._child.exit_status

    @property
    def is_recording(self) -> bool:
        """False until the delay has passed."""
        return self._recording

    def start(self) -> None:
        self._ledger = Ledger(self.pid)
        self._survivors = Survivors(self._ledger)
        self._sampler = open_sampler(self.pid, self._settings, at_exec=self._child is not None)
        self._resources.callback(self._sampler.stop)
        self._backlog = Backlog(self._sampler)
        self._folder = Folder(self._sampler.method, jit_objects=self._settings.jit_objects)
        self._resources.callback(self._folder.close)
        self._exit_descriptor = self._watch_exit()
        if self._child is not None:
            self._backlog.add([Name(time.monotonic_ns(), self.pid, self.pid, "")])
        self._collect(everything=True)
        self._started_s = time.monotonic()
        self._opens_s = self._started_s + self._settings.delay_s
        if not self._settings.delay_s:
            self._open_window()
        if self._child is not None:
            self._child.release()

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
        """The exit status of a launched program, which may run on after `finish`."""
        deadline_s = math.inf if timeout_s is None else time.monotonic() + timeout_s
        while self._child is not None and not self._child.has_ended():
            if time.monotonic() >= deadline_s:
                return None
            self._sleep(min(_LONGEST_PAUSE_S, deadline_s - time.monotonic()), None)
        if self._child is not None:
            self._child.reap()
        return self.exit_status

    def catch_up(self) -> None:
        """Folds the latest samples, and holds them against the clocks."""
        if self._ended_ns is None:
            self._read_clocks()
            self._collect(everything=True)
        self._caught_up_ns = self._ended_ns or time.monotonic_ns()

    def gathered(self) -> Capture:
        """As of the last `catch_up`. This can take seconds, and may be left to a fork."""
        method = self._sampler.method
        warnings = (*method.warnings, *self._survivors.notes, *self._notes)
        self._folder.method = method._replace(warnings=warnings)
        capture = self._folder.capture(self._caught_up_ns)
        return replace(capture, recording=replace(capture.recording, pace=self._pacer.pace()))

    def snapshot(self) -> Capture:
        self.catch_up()
        return self.gathered()

    def finish(self) -> Capture:
        """Stops sampling. The images stay readable until the session is closed."""
        self._stop()
        return self.snapshot()

    def _step(self, may_have_ended: bool) -> None:
        now_s = time.monotonic()
        if may_have_ended and not self._root_ended:
            self._notice_root_end()
        self._collect(everything=self._root_ended)
        if not self._recording and now_s >= self._opens_s:
            self._open_window()
        if now_s >= self._closes_s or (self._root_ended and not self._survivors.still_work()):
            self._stop()
        elif now_s >= self._next_reading_s:
            self._read_clocks()

    def _pause(self, deadline_s: float, wake_fd: int | None) -> list[int]:
        """Short at first: the slices are short then, and so may the program be."""
        if self._recording and self._fresh_hit is not None:
            self._pacer.visit(self._fresh_hit.pid, self._fresh_hit.tid)
        self._fresh_hit = None
        now_s = time.monotonic()
        pause_s = 0 if self._root_ended else (now_s - self._started_s) / 10
        pause_s = min(max(pause_s, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S)
        edge_s = self._closes_s if self._recording else self._opens_s
        until_s = min(deadline_s, edge_s, self._backlog.due_s)
        return self._sleep(min(pause_s, until_s - now_s), wake_fd)

    def _sleep(self, pause_s: float, wake_fd: int | None) -> list[int]:
        """Returns the descriptors that are readable."""
        poller = select.poll()
        for descriptor in (wake_fd, None if self._root_ended else self._exit_descriptor):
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
        self._folder.begin(start_ns, time.time(), self._settings.delay_s)
        self._recording = True
        self._closes_s = start_ns / 1e9 + (self._settings.seconds or math.inf)

    def _collect(self, everything: bool) -> None:
        horizon_ns = time.monotonic_ns() - _IN_FLIGHT_NS
        self._backlog.drain_sampler()
        self._fold_until(math.inf if everything else horizon_ns)

    def _fold_until(self, horizon_ns: float) -> None:
        for batch in self._backlog.batches_until(horizon_ns):
            for event in batch:
                if type(event) is Hit:
                    self._fresh_hit = event
                elif type(event) is Fork:
                    self._ledger.note_fork(event)
                elif type(event) is Lost:
                    self._maps_may_be_missing = True
            self._folder.feed(batch)

    def _read_clocks(self) -> None:
        before_s = time.thread_time()
        threads = self._folder.threads.living()
        if not self._root_ended and (self.pid, self.pid) not in threads:
            threads.append((self.pid, self.pid))
        if self._maps_may_be_missing:
            self._maps_may_be_missing = False
            for pid in {pid for pid, _ in threads}:
                self._backlog.add(description.describe_process(pid, time.monotonic_ns()))
        self._backlog.add(self._ledger.read(threads))
        cost_s = time.thread_time() - before_s
        self._next_reading_s = time.monotonic() + min(cost_s / _LEDGER_CPU_SHARE, 2.0)

    def _notice_root_end(self) -> None:
        if self._child is None:
            self._root_ended = not procfs.is_running(self.pid)
        elif self._child.has_ended():
            self._collect(everything=True)
            self._read_clocks()
            self._child.reap()
            self._root_ended = True
            if self._child.usage is not None:
                self._ledger.close_root(self._child.usage)

    def _stop(self) -> None:
        if self._ended_ns is not None:
            return
        self._read_clocks()
        self._ended_ns = time.monotonic_ns()
        self._backlog.add(self._sampler.stop())
        self._fold_until(self._ended_ns)
        if not self._recording:
            delay_s = self._settings.delay_s
            self._notes += (f"The run ended before the delay of {delay_s:g} s had passed.",)
            self._folder.begin(self._ended_ns, time.time(), self._ended_ns / 1e9 - self._started_s)
