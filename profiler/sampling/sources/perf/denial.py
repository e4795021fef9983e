"""Explains why the kernel refused perf_event_open."""

import errno
import os

from profile_codelet.profiler.sampling.sources.perf import _ring
from profile_codelet.profiler.sampling.sources.perf.attributes import (
    SOFTWARE_CPU_CLOCK,
    TYPE_SOFTWARE,
    Attributes,
)
from profile_codelet.profiler.sampling.sources.protocol import SamplerDeniedError
from profile_codelet.profiler.system import procfs

_LOWER_PARANOIA = "run `sudo sysctl kernel.perf_event_paranoid=2`"
_OPEN_CONTAINER = "start the container with `--cap-add PERFMON`"


def find_denial() -> SamplerDeniedError | None:
    try:
        os.close(_ring.open_event(Attributes(TYPE_SOFTWARE, SOFTWARE_CPU_CLOCK).pack(), 0, -1))
    except OSError as error:
        return explain_denial(error)
    return None


def explain_denial(error: OSError) -> SamplerDeniedError:
    paranoia = procfs.kernel_setting("perf_event_paranoid")
    filtered = procfs.status_field("self", "Seccomp") == "2"
    too_paranoid = paranoia is not None and paranoia > 2
    if filtered and error.errno in (errno.EPERM, errno.EACCES, errno.ENOSYS):
        remedy = f"{_OPEN_CONTAINER} and {_LOWER_PARANOIA}" if too_paranoid else _OPEN_CONTAINER
        return SamplerDeniedError("a seccomp filter denies perf_event_open", remedy)
    if error.errno in (errno.EPERM, errno.EACCES) and too_paranoid:
        cause = f"kernel.perf_event_paranoid={paranoia} denies perf_event_open"
        return SamplerDeniedError(cause, _LOWER_PARANOIA)
    if error.errno in (errno.EPERM, errno.EACCES):
        cause = "perf_event_open is denied for this process"
        return SamplerDeniedError(cause, "run as the process's owner, or with CAP_PERFMON")
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return SamplerDeniedError("no descriptor is left for perf events", "raise `ulimit -n`")
    cause = f"perf_event_open does not work here ({os.strerror(error.errno or 0)})"
    return SamplerDeniedError(cause, "use Linux 4.1 or later, built with CONFIG_PERF_EVENTS")


def locked_memory_denial() -> SamplerDeniedError:
    return SamplerDeniedError(
        "no locked memory is left for perf's ring buffers",
        "raise `ulimit -l` or kernel.perf_event_mlock_kb",
    )
