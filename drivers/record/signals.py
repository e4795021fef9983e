"""Signals sent to the profiler: they reach the program once, and never end the profiler."""

import contextlib
import os
import signal
from collections.abc import Sequence
from typing import Self

from profile_codelet.drivers.record.witness import Witness
from profile_codelet.profiler.system import inherited_signals

_FROM_THE_KERNEL = 0x80  # SI_KERNEL
_ENDING = {signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP}
_JOB_CONTROL = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGCONT}
# A fault of our own ends us even though its signal is blocked.
_WATCHED = signal.valid_signals() - _JOB_CONTROL - {signal.SIGKILL, signal.SIGCHLD}


class Interruptions:
    """Holds signals back until `poll`, so that none can cut an analysis or a write short.

    `received` lists those that asked for the end.
    """

    def __init__(self) -> None:
        self.received: list[int] = []
        self._witness: Witness | None = None

    def __enter__(self) -> Self:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If ignored, we could wait for no child.
        self._previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
        return self

    def __exit__(self, *exception: object) -> None:
        self._dismiss_witness()
        self.poll(None)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._previous_mask)

    def watch(self, program_pid: int, command: Sequence[str]) -> None:
        self._dismiss_witness()
        with contextlib.suppress(OSError):  # At the limit of processes.
            self._witness = Witness(program_pid, command)

    def poll(self, program_pid: int | None) -> None:
        """Passes on to the program what it has not had."""
        while info := signal.sigtimedwait(_WATCHED, 0):
            if _is_our_own(info):
                continue
            is_for_us_alone = program_pid is None or not self._has_reached_program(info)
            if is_for_us_alone and program_pid is not None:
                with contextlib.suppress(OSError):  # It has just ended, or changed its user.
                    os.kill(program_pid, info.si_signo)
            if _asks_for_the_end(info.si_signo, is_for_us_alone):
                self.received.append(info.si_signo)
        if self._witness is not None and program_pid is not None:
            self._witness.follow_program()

    def _has_reached_program(self, info: signal.struct_siginfo) -> bool:
        has_had = self._witness.has_had(info.si_signo, info.si_pid) if self._witness else None
        # The terminal signals the whole job.
        return info.si_code == _FROM_THE_KERNEL if has_had is None else has_had

    def _dismiss_witness(self) -> None:
        if self._witness is not None:
            self._witness.close()
            self._witness = None


def _is_our_own(info: signal.struct_siginfo) -> bool:
    """Caused by our own writes, or by our own use of the CPU."""
    is_over_limit = info.si_signo == signal.SIGXCPU and info.si_code == _FROM_THE_KERNEL
    return is_over_limit or info.si_pid == os.getpid()


def _asks_for_the_end(number: int, is_for_us_alone: bool) -> bool:
    """A job in the background ignores the terminal's Ctrl-C, and one under nohup its hang-up."""
    if number in inherited_signals.IGNORED:
        return number in _ENDING - {signal.SIGHUP} and is_for_us_alone
    return number in _ENDING
