"""Finds out whether a thread may be traced, and why not, without touching it."""

import os
import time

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
    try:
        os.close(os.open(f"/proc/{tid}/mem", os.O_RDONLY))  # The kernel checks as for attaching.
    except PermissionError:
        return _explain_denial(pid, tid)
    except (FileNotFoundError, ProcessLookupError):
        pass
    return None


def _lasting_tracer(tid: int) -> int:
    """Another recording's fallback comes and goes."""
    for _ in range(_LOOKS):
        if not (tracer := int(procfs.status_field(tid, "TracerPid") or 0)):
            break
        time.sleep(_BETWEEN_LOOKS_S)
    return tracer


def _explain_denial(pid: int, tid: int) -> SamplerDeniedError:
    if set((procfs.status_field(tid, "Uid") or "").split()) - {str(os.getuid())}:
        return SamplerDeniedError(f"process {pid} belongs to another user", "run as that user")
    if (scope := procfs.yama_scope()) and procfs.read(f"/proc/{tid}/auxv"):
        start_here = "start the program under `record`, or " if scope == 1 else ""
        remedy = f"{start_here}run `sudo sysctl kernel.yama.ptrace_scope=0`"
        return SamplerDeniedError(f"kernel.yama.ptrace_scope={scope} denies ptrace", remedy)
    cause = f"process {pid} has privileges that we lack, or has forbidden tracing"
    return SamplerDeniedError(cause, "run with CAP_SYS_PTRACE")
