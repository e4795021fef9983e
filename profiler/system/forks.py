"""For a fork of the profiler that does a job of its own."""

import contextlib
import ctypes
import gc
import os
import signal
from collections.abc import Collection

PR_SET_PDEATHSIG, PR_SET_NAME, PR_SET_CHILD_SUBREAPER, PR_SET_PTRACER = 1, 15, 36, 0x59616D61


def set_process_option(option: int, value: int | bytes) -> None:
    """prctl(2). A kernel that lacks the option does without."""
    argument = ctypes.c_ulong(value) if isinstance(value, int) else value
    ctypes.CDLL(None).prctl(option, argument, 0, 0, 0)


def leave_the_profiler(keep: Collection[int]) -> None:
    """Signals meant for the job must not end the fork, nor must it hold the job's pipes open."""
    gc.freeze()  # The profiler's garbage would close descriptors whose numbers are in use again.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - set(keep):
        with contextlib.suppress(OSError):
            os.close(descriptor)


def leave_the_job() -> None:
    """Job control no longer reaches this process.

    Outside a container or a service's cgroup, Linux also shares the CPUs among sessions first and
    threads second, so that it runs however many threads the program has.
    """
    with contextlib.suppress(PermissionError):
        os.setsid()
