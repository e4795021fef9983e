"""Runs `record`: samples, saves as it goes, reports, and sees the program to its end."""

import os
import shlex
import signal
import sys
import time
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial

from profile_codelet.drivers.record.checkpoints import Checkpoints
from profile_codelet.drivers.record.destination import Destination
from profile_codelet.drivers.record.known_code import KnownCodeFile
from profile_codelet.drivers.record.signals import Interruptions
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Profile, Subject, Trace
from profile_codelet.profiler.model.recording import Capture
from profile_codelet.profiler.remarks.given import GivenRemarks
from profile_codelet.profiler.sampling.process.ranks import initial_environment
from profile_codelet.profiler.sampling.session import Session
from profile_codelet.profiler.sampling.settings import Settings
from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.cpu import cpu_quota
from profile_codelet.reports.text import printable

_SIGNAL_CHECK_S = 0.1
# A starved recorder saves early, since every sample makes saving take longer.
_ENOUGH_SAMPLES_TO_SAVE, _URGENT_AFTER_S, _FEWEST_SAMPLES_TO_SAVE = 500, 3.0, 1
_GRACE_S = 1.0  # For a program to end by itself after a signal, while it is still sampled.
# Finding the work can take two seconds, which is too much of a shorter run.
_WORK_IN_CHECKPOINTS_AFTER_S = 120.0
_NO_WORK_YET = "Loops' work is missing: a checkpoint has it only after two minutes."


@dataclass(frozen=True)
class RecordRequest:
    """Either `command` or `pid`."""

    command: tuple[str, ...]
    pid: int | None
    settings: Settings
    destination: Destination
    repeats: int = 1
    with_source: bool = True
    remarks: GivenRemarks | None = None
    is_steady: bool = False


def record(request: RecordRequest) -> int:
    """Returns the exit status: the program's, or 0 for one that was attached to."""
    with Interruptions() as interruptions:
        return _Recorder(request, interruptions).run()


class _Recorder:
    def __init__(self, request: RecordRequest, interruptions: Interruptions) -> None:
        self._request, self._interruptions = request, interruptions
        self._title = printable(_title(request))
        self._traces: list[Trace] = []
        self._has_saved = False
        self._cpu_quota: float | None = None

    def run(self) -> int:
        while True:
            with closing(KnownCodeFile()) as known, Session(self._request.settings) as session:
                self._start(session)
                self._traces.append(self._record_once(session, known))
                is_last = len(self._traces) == self._request.repeats or self._interruptions.received
                if is_last or self._see_out(session) or self._is_over():
                    self._request.destination.deliver(self._profile(self._traces, session))
                    return self._see_out(session)

    def _start(self, session: Session) -> None:
        if self._request.pid is None:
            session.launch(self._request.command, _programs_environment(), self._prepare)
        else:
            _load_analysis()
            session.attach(self._request.pid)
        self._cpu_quota = cpu_quota(session.pid)
        if self._request.pid is not None and self._request.settings.seconds is None:
            self._tell(f"Sampling process {session.pid} until it ends; Ctrl-C stops and reports.")

    def _prepare(self, pid: int) -> None:
        self._interruptions.watch(pid, self._request.command)
        _load_analysis()

    def _record_once(self, session: Session, known: KnownCodeFile) -> Trace:
        began_s, give_up_s = time.monotonic(), None
        with Checkpoints() as checkpoints:
            while not session.wait(_SIGNAL_CHECK_S):
                self._poll_signals(session)
                if self._interruptions.received:
                    give_up_s = give_up_s or time.monotonic() + _GRACE_S
                    if self._request.pid is not None or time.monotonic() >= give_up_s:
                        break
                elif self._needs_urgent_save(session, time.monotonic() - began_s):
                    self._save_unanalysed(session)
                elif session.is_recording and checkpoints.is_due():
                    self._has_saved = True
                    session.catch_up()
                    checkpoints.save(partial(self._save_partial, session, known))
            capture = session.finish()
        self._poll_signals(session)
        return self._trace(capture, known, session.wait_for_exit(0), complete=True)

    def _see_out(self, session: Session) -> int:
        """Waits for a program that outlasts the sampling, or for one more signal."""
        if self._request.pid is not None:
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
        has_ended = self._request.pid is not None and not procfs.is_running(self._request.pid)
        return has_ended or bool(self._interruptions.received)

    def _poll_signals(self, session: Session) -> None:
        is_ours = self._request.pid is None and session.exit_status is None
        self._interruptions.poll(session.pid if is_ours else None)

    def _needs_urgent_save(self, session: Session, age_s: float) -> bool:
        least = _FEWEST_SAMPLES_TO_SAVE if age_s > _URGENT_AFTER_S else _ENOUGH_SAMPLES_TO_SAVE
        is_first = not (self._has_saved or self._traces)
        return is_first and session.is_starved and session.sample_count >= least

    def _save_unanalysed(self, session: Session) -> None:
        """Not in a fork, whose page faults would cost more than the work."""
        from profile_codelet.drivers import profiles

        self._has_saved = True
        recording = self._request.destination.label(session.capture(resolve=False)).recording
        trace = profiles.postponed_trace(recording, self._subject(None, complete=False))
        with suppress(UserError):  # The final save meets the same trouble, and reports it.
            self._request.destination.save_partial(profiles.profile_of(trace, diagnose=False))

    def _save_partial(self, session: Session, known: KnownCodeFile) -> None:
        capture = session.capture()
        if capture.states and capture.recording.wall_s < _WORK_IN_CHECKPOINTS_AFTER_S:
            warnings = (*capture.recording.warnings, _NO_WORK_YET)
            capture = replace(
                capture, recording=replace(capture.recording, warnings=warnings), states=None
            )
        trace = self._trace(capture, known, None, complete=False)
        self._request.destination.save_partial(self._profile([*self._traces, trace], session))

    def _trace(
        self, capture: Capture, known: KnownCodeFile, exit_status: int | None, complete: bool
    ) -> Trace:
        from profile_codelet.drivers import profiles

        subject = self._subject(exit_status, complete)
        labelled = self._request.destination.label(capture)
        known_code = known.read()
        with_source, remarks = self._request.with_source, self._request.remarks
        trace = profiles.trace_of(labelled, subject, with_source, known_code, remarks)
        if not complete:
            known.write(known_code)
        return trace

    def _subject(self, exit_status: int | None, complete: bool) -> Subject:
        from profile_codelet.drivers import profiles

        notes = tuple(
            f"The recording was ended by {signal.Signals(number).name}."
            for number in self._interruptions.received[:1]
            if self._request.pid is None
        )
        return profiles.subject(
            self._title,
            exit_status=exit_status,
            complete=complete,
            notes=notes,
            cpu_quota=self._cpu_quota,
        )

    def _profile(self, traces: list[Trace], session: Session) -> Profile:
        from profile_codelet.drivers import profiles
        from profile_codelet.drivers.ceilings import with_ceilings

        trace = profiles.join_repeats(traces)
        if self._request.is_steady:
            trace = profiles.steady_state(trace)
        obstacle = self._against_a_probe(session) if trace.subject.complete else None
        return profiles.profile_of(with_ceilings(trace, obstacle))

    def _against_a_probe(self, session: Session) -> str | None:
        """Even a program that rests now may wake. A signal may soon be followed by SIGKILL."""
        if procfs.is_running(session.pid) and session.exit_status is None:
            return "the program was still running"
        return "the recording was interrupted" if self._interruptions.received else None

    def _tell(self, message: str) -> None:
        if not self._request.destination.is_one_of_many:
            print(message, file=sys.stderr, flush=True)


def _load_analysis() -> None:
    """Before the program can take the CPUs: it costs more than analysing a small one does."""
    from profile_codelet.drivers import profiles

    profiles.load_analysis()


def _programs_environment() -> dict[str, str]:
    """Python adds LC_CTYPE to its own environment in the C locale; the program must not get it."""
    env = dict(os.environ)
    if "LC_CTYPE" not in initial_environment(os.getpid()):
        env.pop("LC_CTYPE", None)
    return env


def _title(request: RecordRequest) -> str:
    if request.pid is None:
        return shlex.join(request.command)
    line = procfs.read(f"{procfs.folder(request.pid)}/cmdline")
    words = os.fsdecode(line).rstrip("\0").split("\0")
    return f"{shlex.join(words)} (process {request.pid})"
