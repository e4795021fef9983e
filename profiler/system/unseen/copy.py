"""Runs a function in a copy of this process."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager

from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.unseen._clone import fork_unseen
from profile_codelet.profiler.system.unseen.child import UnseenChild

_LOOK_S, _MOST_IDLE_LOOKS = 0.1, 20
_ATTEMPTS = 2


def run_in_copy(work: Callable[[], object], held: AbstractContextManager[object]) -> list[int]:
    """Returns the pids of the copies. `held` is a lock that the work needs.

    The work must compute, not sleep. A copy that makes no progress was stopped, or waits for a
    lock that another thread had at the fork, such as malloc's; another copy then takes its place.
    """
    pids = []
    for _ in range(_ATTEMPTS):
        with held:
            if (pid := fork_unseen()) == 0:
                try:
                    work()
                finally:
                    os._exit(0)
        copy = UnseenChild(pid)
        try:
            pids.append(pid)
            if _runs_to_its_end(copy):
                break
        finally:
            copy.kill()
    return pids


def _runs_to_its_end(copy: UnseenChild) -> bool:
    idle_looks, cpu_ns = 0, None
    while not copy.has_ended(_LOOK_S):
        before_ns, cpu_ns = cpu_ns, procfs.process_cpu_ns(copy.pid)
        stat = procfs.stat(copy.pid)
        is_idle = cpu_ns == before_ns and not (stat and stat.state in "RD")
        idle_looks = idle_looks + 1 if is_idle else 0
        if idle_looks == _MOST_IDLE_LOOKS:
            return False
    return True
