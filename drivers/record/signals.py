"""Signals sent to the profiler: they end the recording, and never the profiler."""

import os
import signal
from typing import Self

_FROM_THE_TERMINAL = 0x80  # SI_KERNEL
_PASSED_ON_ONLY = {signal.SIGUSR1, signal.SIGUSR2}


class Interruptions:
    """Holds signals back until `poll`, so that none can cut an analysis or a write short.

    `received` lists those that asked for the end.
    """

    def __init__(self) -> None:
        self.received: list[int] = []
        self._watched = {signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, *_PASSED_ON_ONLY}
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            self._watched.add(signal.SIGHUP)

    def __enter__(self) -> Self:
        self._previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._watched)
        return self

    def __exit__(self, *exception: object) -> None:
        self.poll(None)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._previous_mask)

    def poll(self, program_pid: int | None) -> None:
        """Passes signals on to the program, except those of the terminal, which it has had."""
        while info := signal.sigtimedwait(self._watched, 0):
            if info.si_signo not in _PASSED_ON_ONLY:
                self.received.append(info.si_signo)
            if program_pid is not None and info.si_code != _FROM_THE_TERMINAL:
                os.kill(program_pid, info.si_signo)
