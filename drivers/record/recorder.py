"""Runs `record`: samples, saves as it goes, reports, and sees the program to its end."""

import contextlib
import gc
import os
import shlex
import signal
import sys
import time
from dataclasses import dataclass, replace
from functools import partial

from profile_codelet.drivers.record.checkpoints import Checkpoints
from profile_codelet.drivers.record.destination import Destination
from profile_codelet.drivers.record.signals import Interruptions
from profile_codelet.profiler.model.profile import Profile, Trace
from profile_codelet.profiler.model.recording import Capture
from profile_codelet.profiler.runtimes.numba import JitCapture
from profile_codelet.profiler.sampling.process.ranks import initial_environment
from profile_codelet.profiler.sampling.session import Session, Settings, attach, launch
from profile_codelet.profiler.system import procfs
from profile_codelet.reports.text import printable

_SIGNAL_CHECK_S = 0.1
_GRACE_S = 1.0  # For a program to end by itself after a signal, while it is still sampled.


@dataclass(frozen=True)
class Job:
    """Either `command` or `pid`."""

    command: tuple[str, ...]
    pid: int | None
    settings: Settings
    destination: Destination
    repeats: int = 1
    with_source: bool = True


def record(job: Job) -> int:
    """Returns the exit status: the program's, or 0 for one that was attached to."""
    with Interruptions() as interruptions:
        return _Recorder(job, interruptions).run()


class _Recorder:
    def __init__(self, job: Job, interruptions: Interruptions) -> None:
        self._job, self._interruptions = job, interruptions
        self._title = printable(_title(job))
        self._traces: list[Trace] = []

    def run(self) -> int:
        while True:
            with JitCapture() as jit, self._open_session(jit) as session:
                self._traces.append(self._record_once(session, jit))
                is_last = len(self._traces) == self._job.repeats or self._interruptions.received
                if is_last or self._see_out(session) or self._is_over():
                    self._job.destination.deliver(self._profile(self._traces))
                    return self._see_out(session)

    def _open_session(self, jit: JitCapture) -> Session:
        settings = replace(self._job.settings, jit_objects=jit.object_at)
        if self._job.pid is not None:
            return attach(self._job.pid, settings)
        # Python adds LC_CTYPE to its own environment in the C locale; the program must not get it.
        env = dict(os.environ)
        if "LC_CTYPE" not in initial_environment(os.getpid()):
            env.pop("LC_CTYPE", None)
        return launch(self._job.command, settings, jit.environment(env))

    def _record_once(self, session: Session, jit: JitCapture) -> Trace:
        session.start()
        jit.watch(session.pid)
        if self._job.pid is not None and self._job.settings.seconds is None:
            self._tell(f"Sampling process {session.pid} until it ends; Ctrl-C stops and reports.")
        give_up_s = None
        with Checkpoints() as checkpoints:
            while not session.wait(_SIGNAL_CHECK_S):
                _shorten_collections()
                self._poll_signals(session)
                if self._interruptions.received:
                    give_up_s = give_up_s or time.monotonic() + _GRACE_S
                    if self._job.pid is not None or time.monotonic() >= give_up_s:
                        break
                elif session.is_recording and checkpoints.is_due():
                    session.catch_up()
                    checkpoints.save(partial(self._save_partial, session, jit))
            capture = session.finish()
        self._poll_signals(session)
        return self._trace(jit.resolve(capture), session.wait_for_exit(0), complete=True)

    def _see_out(self, session: Session) -> int:
        """Waits for a program that outlasts the sampling, or for one more signal."""
        if self._job.pid is not None:
            return 0
        if session.wait_for_exit(0) is None:
            self._tell(f"Sampling is over; waiting for process {session.pid} to end.")
        earlier = len(self._interruptions.received)
        while (status := session.wait_for_exit(_SIGNAL_CHECK_S)) is None:
            self._poll_signals(session)
            if len(self._interruptions.received) > earlier:
                status = session.wait_for_exit(_GRACE_S)
                return 128 + self._interruptions.received[-1] if status is None else status
        return status

    def _is_over(self) -> bool:
        """Whether another repetition is pointless."""
        has_ended = self._job.pid is not None and not procfs.is_running(self._job.pid)
        return has_ended or bool(self._interruptions.received)

    def _poll_signals(self, session: Session) -> None:
        is_ours = self._job.pid is None and session.exit_status is None
        self._interruptions.poll(session.pid if is_ours else None)

    def _save_partial(self, session: Session, jit: JitCapture) -> None:
        trace = self._trace(jit.resolve(session.gathered()), None, complete=False)
        self._job.destination.save_partial(self._profile([*self._traces, trace]))

    def _trace(self, capture: Capture, exit_status: int | None, complete: bool) -> Trace:
        from profile_codelet.drivers import pipeline

        notes = [
            f"The recording was ended by {signal.Signals(number).name}."
            for number in self._interruptions.received[:1]
            if self._job.pid is None
        ]
        subject = pipeline.subject(
            self._title, exit_status=exit_status, complete=complete, notes=tuple(notes)
        )
        labelled = self._job.destination.label(capture)
        return pipeline.trace_of(labelled, subject, self._job.with_source)

    def _profile(self, traces: list[Trace]) -> Profile:
        from profile_codelet.drivers import pipeline

        return pipeline.profile_of(pipeline.join_repeats(traces) if traces[1:] else traces[0])

    def _tell(self, message: str) -> None:
        if self._job.destination.rank is None:
            with contextlib.suppress(OSError):
                print(message, file=sys.stderr, flush=True)


def _shorten_collections() -> None:
    """Collecting garbage among a large tree of stacks would take longer than a ring holds."""
    gc.collect()
    gc.freeze()


def _title(job: Job) -> str:
    if job.pid is None:
        return shlex.join(job.command)
    words = os.fsdecode(procfs.read(f"/proc/{job.pid}/cmdline")).rstrip("\0").split("\0")
    return f"{shlex.join(words)} (process {job.pid})"
