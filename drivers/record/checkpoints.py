"""Saves a long run as it goes, in a process of its own so that sampling is not held up."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn, Self

_FIRST_PAUSE_S = 5.0
_LONGEST_PAUSE_S = 60.0
_CPU_SHARE = 0.005
_NICENESS = 10


class Checkpoints:
    """The pauses double, up to a minute or until saving takes half a percent of one core.

    `prepare` loads what each saver would otherwise load anew. It runs once, in a thread, so that
    the end of the program is still noticed at once.
    """

    def __init__(self, prepare: Callable[[], None]) -> None:
        self._preparation = threading.Thread(target=prepare)
        self._pause_s = _FIRST_PAUSE_S
        self._due_s = time.monotonic() + self._pause_s
        self._cost_s = 0.0
        self._saver: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """A late checkpoint must not replace the final result."""
        if self._saver is not None:
            os.kill(self._saver, signal.SIGTERM)
            os.waitpid(self._saver, 0)
        if self._preparation.is_alive():
            self._preparation.join()  # No fork may follow in the middle of an import.

    def is_due(self) -> bool:
        if self._saver is not None:
            ended, _, usage = os.wait4(self._saver, os.WNOHANG)
            if ended:
                self._saver, self._cost_s = None, usage.ru_utime + usage.ru_stime
        if self._saver is not None or time.monotonic() < self._due_s:
            return False
        if self._preparation.ident is None:
            with contextlib.suppress(RuntimeError):  # At the limit of threads.
                self._preparation.start()
        return not self._preparation.is_alive()

    def save(self, work: Callable[[], None]) -> None:
        self._pause_s = min(2 * self._pause_s, max(_LONGEST_PAUSE_S, self._cost_s / _CPU_SHARE))
        self._due_s = time.monotonic() + self._pause_s
        try:
            self._saver = os.fork()
        except OSError:
            return  # At the limit of processes or memory; the next attempt may succeed.
        if self._saver == 0:
            _save_and_exit(work)


def _save_and_exit(work: Callable[[], None]) -> NoReturn:
    """Fails in silence: the final save meets the same trouble, and reports it."""
    try:
        # As an exception, the signal lets a half-written draft be removed.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        os.nice(_NICENESS)
        work()
    finally:
        os._exit(0)
