"""The profiler's end of the fallback sampler."""

import contextlib
import os
import pickle
import signal
import time
from typing import Any

from profile_codelet.profiler.isa.registers import HOST, X86_64
from profile_codelet.profiler.sampling.batch import Batch
from profile_codelet.profiler.sampling.settings import DEFAULT_FREQUENCY_HZ, Method, Settings
from profile_codelet.profiler.sampling.sources.protocol import SamplerDeniedError
from profile_codelet.profiler.sampling.sources.ptrace import service
from profile_codelet.profiler.sampling.sources.ptrace.tracer import Rounds
from profile_codelet.profiler.system import forks, procfs

# In place of the default rate, since a stop costs ten times as much as a perf sample, or more.
_FREQUENCY_HZ, _FREQUENCY_WITH_STACKS_HZ = 199, 113
_FASTEST_HZ = 5000
_EXIT_PATIENCE_S = 0.5
_TRACER_KILLED = "The fallback sampler's process was killed; the time since then is unsampled."


class TracerProcess:
    """It begins with `start` or `fork_program`."""

    def __init__(self) -> None:
        self._pid: int | None = None
        self._child: int | None = None
        self.is_open = False

    def start(self) -> None:
        if self._pid is None and (ends := self._fork()):
            service.serve(*ends, None)

    def fork_program(self) -> int:
        """Like `os.fork`, but the new process is the tracer's child, and its orphans will be too.

        When the tracer ends, this process inherits them, and so learns the program's status.
        """
        forks.set_process_option(forks.PR_SET_CHILD_SUBREAPER, 1)
        if ends := self._fork():
            try:
                forks.set_process_option(forks.PR_SET_CHILD_SUBREAPER, 1)
                child = os.fork()
            except OSError as error:
                os.write(ends[1], pickle.dumps(error))
                os._exit(0)
            if child == 0:
                return 0
            with contextlib.suppress(OSError):
                os.write(ends[1], pickle.dumps(child))
            service.serve(*ends, child)
        self._child = int(self.ask(b""))
        return self._child

    def ask(self, question: bytes) -> Any:
        """Raises what the tracer raised, or EOFError once it is gone."""
        with contextlib.suppress(BrokenPipeError):
            os.write(self._questions, question)
        try:
            answer = pickle.load(self._answers)
        except pickle.UnpicklingError as error:
            raise EOFError from error
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        if self._pid is None or not self.is_open:
            return
        self.is_open = False
        with contextlib.suppress(BrokenPipeError):
            os.write(self._questions, service.STOP)
        os.close(self._questions)
        self._answers.close()
        if self._child is not None and procfs.is_running(self._child):
            return
        deadline_s = time.monotonic() + _EXIT_PATIENCE_S
        with contextlib.suppress(ChildProcessError):
            while not os.waitpid(self._pid, os.WNOHANG)[0] and time.monotonic() < deadline_s:
                time.sleep(0.001)

    def _fork(self) -> tuple[int, int] | None:
        """In the new process: its ends of the two pipes."""
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            their_questions, self._questions = os.pipe()
            theirs.callback(os.close, their_questions)
            ours.callback(os.close, self._questions)
            answers, their_answers = os.pipe()
            theirs.callback(os.close, their_answers)
            self._answers = ours.enter_context(os.fdopen(answers, "rb"))
            self._pid = os.fork()
            if self._pid == 0:
                theirs.pop_all()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return their_questions, their_answers
            ours.pop_all()
        self.is_open = True
        return None


class PtraceSampler:
    """The program's orphans are known by `mark`, which lies in their environment."""

    def __init__(
        self, pid: int, settings: Settings, at_exec: bool, mark: bytes, tracer: TracerProcess
    ) -> None:
        frequency_hz = min(settings.frequency_hz, _FASTEST_HZ)
        if frequency_hz == DEFAULT_FREQUENCY_HZ:
            frequency_hz = _FREQUENCY_WITH_STACKS_HZ if settings.calls else _FREQUENCY_HZ
        self.method = Method(
            "fallback",
            "ptrace",
            frequency_hz,
            settings.calls,
            estimated_weights=HOST is not X86_64,
            work=settings.work,
            cpu_of_event={cpu: cpu for cpu in range(os.sysconf("SC_NPROCESSORS_CONF"))},
        )
        self.drain_interval_s = 0.1 if settings.calls else 1.0
        self.wake_descriptor = None
        self._tracer = tracer
        self._notes: tuple[str, ...] = ()
        rounds = Rounds(1 / frequency_hz, settings.stack_bytes, has_short_pauses=settings.work)
        task = service.Task(pid, at_exec, rounds, mark, settings.python)
        tracer.start()
        try:
            tracer.ask(pickle.dumps(task))
        except EOFError:
            self._lose_tracer()
        except (SamplerDeniedError, OSError, RuntimeError):
            tracer.close()
            raise

    def drain(self) -> Batch:
        if not self._tracer.is_open:
            return Batch()
        try:
            answer: tuple[Batch, tuple[str, ...]] = self._tracer.ask(service.DRAIN)
        except EOFError:
            self._lose_tracer()
            return Batch()
        others = [warning for warning in self.method.warnings if warning not in self._notes]
        batch, self._notes = answer
        self.method = self.method._replace(warnings=(*others, *self._notes))
        return batch

    def stop(self) -> Batch:
        batch = self.drain()
        self._tracer.close()
        return batch

    def _lose_tracer(self) -> None:
        self.method = self.method._replace(warnings=(*self.method.warnings, _TRACER_KILLED))
        self._tracer.close()
