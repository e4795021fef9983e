"""Finds out whether a thread may be traced, and why not, without touching it."""

import time

from profile_codelet.profiler.sampling.process.memory import find_denial
from profile_codelet.profiler.sampling.sources.protocol import SamplerDeniedError
from profile_codelet.profiler.sampling.sources.ptrace import _hold
from profile_codelet.profiler.system import procfs

_LOOKS, _BETWEEN_LOOKS_S = 4, 0.003


def find_refusal(pid: int, tid: int) -> SamplerDeniedError | None:
    if not _hold.is_allowed():
        if procfs.status_field("self", "Seccomp") == "2":
            remedy = "start the container with `--cap-add SYS_PTRACE`"
            return SamplerDeniedError("a seccomp filter denies ptrace", remedy)
        return SamplerDeniedError("ptrace does not work here", "allow perf events instead")
    if tracer := _lasting_tracer(tid):
        cause = f"process {pid} is already traced, by process {tracer}"
        return SamplerDeniedError(cause, "end that debugger or profiler first")
    return SamplerDeniedError(*denial) if (denial := find_denial(pid, tid)) else None


def _lasting_tracer(tid: int) -> int:
    """Another recording's fallback comes and goes."""
    for _ in range(_LOOKS):
        if not (tracer := int(procfs.status_field(tid, "TracerPid") or 0)):
            break
        time.sleep(_BETWEEN_LOOKS_S)
    return tracer
