"""The profiler's end of the fallback sampler."""

import contextlib
import errno
import os
import pickle
import time
from typing import Any

from profile_codelet.profiler.isa.registers import HOST, X86_64
from profile_codelet.profiler.sampling.batch import Batch
from profile_codelet.profiler.sampling.settings import (
    DEFAULT_FREQUENCY_HZ,
    STACK_BYTES,
    Method,
    Settings,
)
from profile_codelet.profiler.sampling.sources.protocol import SamplerDeniedError
from profile_codelet.profiler.sampling.sources.ptrace import service
from profile_codelet.profiler.system import procfs

# In place of the default rate, since a stop costs ten times as much as a perf sample, or more.
_FREQUENCY_HZ, _FREQUENCY_WITH_STACKS_HZ = 199, 113
_FASTEST_HZ = 5000
_DETACH_PATIENCE_S = 0.5
_TRACER_KILLED = "The fallback sampler's process was killed; the time since then is unsampled."


class PtraceSampler:
    def __init__(self, pid: int, settings: Settings, at_exec: bool) -> None:
        frequency_hz = min(settings.frequency_hz, _FASTEST_HZ)
        if frequency_hz == DEFAULT_FREQUENCY_HZ:
            frequency_hz = _FREQUENCY_WITH_STACKS_HZ if settings.calls else _FREQUENCY_HZ
        self.method = Method(
            "fallback", "ptrace", frequency_hz, settings.calls, estimated_weights=HOST is not X86_64
        )
        self.drain_interval_s = 0.1 if settings.calls else 1.0
        their_questions, self._questions = os.pipe()
        answers, their_answers = os.pipe()
        self._tracer = os.fork()
        if self._tracer == 0:
            stack_bytes = STACK_BYTES if settings.calls else 0
            service.serve(
                pid, at_exec, 1 / frequency_hz, stack_bytes, their_questions, their_answers
            )
        os.close(their_questions)
        os.close(their_answers)
        self._answers = os.fdopen(answers, "rb")
        if (refusal := self._receive()) != 0:
            self._close()
            raise explain_refusal(refusal or errno.EIO, pid)

    def drain(self) -> Batch:
        if self._answers.closed:
            return Batch()
        with contextlib.suppress(BrokenPipeError):
            os.write(self._questions, service.DRAIN)
        batch: Batch | None = self._receive()
        if batch is None:
            self.method = self.method._replace(warnings=(*self.method.warnings, _TRACER_KILLED))
            self._close()
        return batch or Batch()

    def stop(self) -> Batch:
        batch = self.drain()
        if not self._answers.closed:
            self._close()
        return batch

    def _receive(self) -> Any:
        try:
            return pickle.load(self._answers)
        except (EOFError, pickle.UnpicklingError):
            return None

    def _close(self) -> None:
        """The tracer may stay on, to see a blocked transfer that it repairs to its end."""
        with contextlib.suppress(BrokenPipeError):
            os.write(self._questions, service.STOP)
        os.close(self._questions)
        self._answers.close()
        deadline_s = time.monotonic() + _DETACH_PATIENCE_S
        with contextlib.suppress(ChildProcessError):
            while not os.waitpid(self._tracer, os.WNOHANG)[0] and time.monotonic() < deadline_s:
                time.sleep(0.001)


def explain_refusal(number: int, pid: int) -> SamplerDeniedError:
    tracer = procfs.status_field(pid, "TracerPid") or "0"
    scope = procfs.kernel_setting("yama/ptrace_scope")
    owner = (procfs.status_field(pid, "Uid") or str(os.getuid())).split()[0]
    if tracer != "0":
        cause = f"process {pid} is already traced, by process {tracer}"
        return SamplerDeniedError(cause, "end that debugger or profiler first")
    if int(owner) != os.getuid():
        return SamplerDeniedError(f"process {pid} belongs to another user", "run as that user")
    if scope and number == errno.EPERM:
        start_here = "start the program under `record`, or " if scope == 1 else ""
        remedy = f"{start_here}run `sudo sysctl kernel.yama.ptrace_scope=0`"
        return SamplerDeniedError(f"kernel.yama.ptrace_scope={scope} denies ptrace", remedy)
    if procfs.status_field("self", "Seccomp") == "2":
        remedy = "start the container with `--cap-add SYS_PTRACE`"
        return SamplerDeniedError("a seccomp filter denies ptrace", remedy)
    return SamplerDeniedError(f"ptrace failed ({os.strerror(number)})", "run with CAP_SYS_PTRACE")
