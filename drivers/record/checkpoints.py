"""Saves a long run as it goes, in a process of its own so that sampling is not held up."""

import os
import signal
import sys
import time
from collections.abc import Callable
from typing import NoReturn, Self

from profile_codelet.profiler.system import forks

_FIRST_PAUSE_S = 5.0
_LONGEST_PAUSE_S = 60.0
_CPU_SHARE = 0.005


class Checkpoints:
    """The pauses double, up to a minute or until saving takes half a percent of one core."""

    def __init__(self) -> None:
        self._pause_s = _FIRST_PAUSE_S
        self._since_s = time.monotonic()
        self._cost_s = 0.0
        self._saver: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """A late checkpoint must not replace the final result."""
        if self._saver is not None:
            os.kill(self._saver, signal.SIGTERM)
            os.kill(self._saver, signal.SIGCONT)
            os.waitpid(self._saver, 0)

    def is_due(self) -> bool:
        if self._saver is not None:
            ended, _, usage = os.wait4(self._saver, os.WNOHANG)
            if ended:
                self._saver, self._cost_s = None, usage.ru_utime + usage.ru_stime
        return self._saver is None and time.monotonic() >= self._since_s + self._pause_s

    def save(self, work: Callable[[], None]) -> None:
        self._pause_s = min(2 * self._pause_s, max(_LONGEST_PAUSE_S, self._cost_s / _CPU_SHARE))
        self._since_s = time.monotonic()
        try:
            self._saver = os.fork()
        except OSError:
            self._saver = None  # At the limit of processes or memory; the next may succeed.
        if self._saver == 0:
            _save_and_exit(work)


def _save_and_exit(work: Callable[[], None]) -> NoReturn:
    """Fails in silence: the final save meets the same trouble, and reports it."""
    try:
        forks.leave_the_job()
        # As an exception, the signal lets a half-written draft be removed.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        forks.set_process_option(forks.PR_SET_PDEATHSIG, signal.SIGTERM)
        work()
    finally:
        os._exit(0)
