"""Notices when other threads leave this one almost no CPU time."""

import time

from profile_codelet.profiler.system import procfs

_LEAST_WAIT_NS = 200e6
_WAIT_OVER_RUN = 10


class Starvation:
    """Counts from its construction. Linux gives a thread one share among all that are ready."""

    def __init__(self) -> None:
        self._ran_ns, self._waited_ns = time.thread_time_ns(), _waited_ns()

    def is_severe(self) -> bool:
        ran_ns = time.thread_time_ns() - self._ran_ns
        return _waited_ns() - self._waited_ns > max(_LEAST_WAIT_NS, _WAIT_OVER_RUN * ran_ns)


def _waited_ns() -> int:
    fields = procfs.read("/proc/thread-self/schedstat").split()
    return int(fields[1]) if fields else 0
