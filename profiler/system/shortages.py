"""Names the limit behind a failure to get a descriptor, a process or memory."""

import errno
import os
import resource

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.system.descriptors import spare_descriptors

_FEWEST_SPARE_DESCRIPTORS = 8  # Beyond the reserve.


def check_descriptors() -> None:
    """Before a run: a shortage in the middle would cost its result."""
    if spare_descriptors(_FEWEST_SPARE_DESCRIPTORS) < _FEWEST_SPARE_DESCRIPTORS:
        raise UserError(_too_few_descriptors())


def explain_shortage(error: BaseException) -> str | None:
    number, text = getattr(error, "errno", None), str(error)
    from_loader = isinstance(error, ImportError | OSError)
    if number == errno.EMFILE or (from_loader and os.strerror(errno.EMFILE) in text):
        return _too_few_descriptors()
    if number == errno.EAGAIN or (isinstance(error, RuntimeError) and "start new thread" in text):
        limit = _limit(resource.RLIMIT_NPROC)
        return (
            f"cannot start a process or a thread (`ulimit -u` is {limit}, for all of this user's "
            "together); raise that, or the container's limit of pids"
        )
    unmapped = from_loader and "failed to map segment" in text
    if isinstance(error, MemoryError) or number == errno.ENOMEM or unmapped:
        limit = _limit(resource.RLIMIT_AS, unit=1024)
        return f"out of memory (`ulimit -v` is {limit}); raise the limit, or use a smaller input"
    cause = error.__cause__ or error.__context__
    return explain_shortage(cause) if cause else None


def _too_few_descriptors() -> str:
    limit = _limit(resource.RLIMIT_NOFILE)
    return f"too few files may be open (`ulimit -n` is {limit}); raise it to 64 or more"


def _limit(kind: int, unit: int = 1) -> str:
    soft, _ = resource.getrlimit(kind)
    return "unlimited" if soft == resource.RLIM_INFINITY else str(soft // unit)
