"""How signals stood when the profiler was started, so that a program can be started likewise."""

import os
import signal

from profile_codelet.profiler.system import procfs

_FROM_THE_COMMAND = "PROFILE_CODELET_IGNORED_SIGNALS"  # See drivers/command.c.
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_PASS_ON_WHAT_THEY_IGNORE = {"sh", "dash", "ash", "bash", "ksh", "zsh", "systemd"}


def _ignored_at_start() -> frozenset[int]:
    """Python ignores two signals before any of our code runs, and forgets how it found them."""
    mask = os.environ.pop(_FROM_THE_COMMAND, None)
    if mask is None and (parent := procfs.stat(os.getppid())):
        is_known = parent.name in _PASS_ON_WHAT_THEY_IGNORE
        mask = procfs.status_field(os.getppid(), "SigIgn") if is_known else None
    return frozenset(
        number
        for number in signal.valid_signals()
        if (
            int(mask or "0", 16) >> number - 1 & 1
            if number in _IGNORED_BY_PYTHON
            else signal.getsignal(number) == signal.SIG_IGN
        )
    )


IGNORED = _ignored_at_start()
BLOCKED = frozenset(signal.pthread_sigmask(signal.SIG_BLOCK, ()))


def restore_dispositions() -> None:
    """In a fork that is about to exec. Its mask comes last, so that no handler of ours runs."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        wanted = signal.SIG_IGN if number in IGNORED else signal.SIG_DFL
        if signal.getsignal(number) != wanted:
            signal.signal(number, wanted)


def restore_mask() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, BLOCKED)
