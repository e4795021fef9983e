"""Runs a program beneath a keeper, which keeper.c describes."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress

from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.standard_streams import above_standard_streams
from profile_codelet.profiler.system.unseen import _clone
from profile_codelet.profiler.system.unseen.child import KILL_PATIENCE_S, UnseenChild, send_signal

CHANNEL = 3
"""The descriptor under which the program gets its channel."""

_LOOK_S = 0.05
_MOST_OUTPUT_BYTES = 1 << 16


class UnseenProgram:
    """It starts in a session of its own, with all signals blocked. When this process ends, it gets
    SIGTERM and then SIGKILL. `channel` must lie above the standard streams.
    """

    def __init__(self, command: Sequence[str], channel: int) -> None:
        arguments = tuple(map(os.fsencode, command))
        environment = tuple(b"%s=%s" % pair for pair in os.environb.items())
        self._output, far_end = map(above_standard_streams, os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK))
        try:
            keeper_pid, self._memory = _clone.start_keeper(arguments, environment, channel, far_end)
        except OSError:
            os.close(self._output)
            raise
        finally:
            os.close(far_end)
        self._keeper = UnseenChild(keeper_pid)

    @property
    def pid(self) -> int:
        """0 until it has started."""
        return _clone.keeper_report(self._memory)[0]

    def check_started(self) -> None:
        """Raises the OSError that kept it from starting, if one did."""
        if number := _clone.keeper_report(self._memory)[1]:
            raise OSError(number, os.strerror(number))

    def last_words(self) -> str:
        """The last line that it printed."""
        with suppress(OSError):
            printed = os.read(self._output, _MOST_OUTPUT_BYTES).decode(errors="replace")
            return printed.strip().rpartition("\n")[2]
        return ""

    def has_ended(self) -> bool:
        return self._keeper.has_ended() or (self.pid > 0 and not procfs.is_running(self.pid))

    def resume(self) -> bool:
        """Continues those of its processes that somebody has stopped. False if there are none."""
        # A keeper that continues sends SIGCHLD, and is needed only until the program has started.
        family = self._descendants() + ([] if self.pid else [self._keeper.pid])
        stopped = [pid for pid in family if (it := procfs.stat(pid)) and it.state in "Tt"]
        for pid in stopped:
            send_signal(pid, signal.SIGCONT)
        return bool(stopped)

    def close(self, patience_s: float) -> None:
        """Gives it that long to end by itself, then kills it and all that it started."""
        self._wait_for_descendants(patience_s, signal.SIGCONT)
        self._wait_for_descendants(KILL_PATIENCE_S, signal.SIGKILL)
        if self._keeper.kill():
            # A keeper that was killed has left its child to us, if we are a reaper of orphans.
            if self.pid in procfs.child_ids(os.getpid()) and _leads_a_session(self.pid):
                UnseenChild(self.pid).has_ended(KILL_PATIENCE_S)
            # Until its exec, even an orphan runs in the keeper's memory.
            if not (self.pid and procfs.is_running(self.pid)):
                _clone.forget_keeper(self._memory)
        os.close(self._output)

    def _wait_for_descendants(self, patience_s: float, number: int) -> None:
        for _ in range(round(patience_s / _LOOK_S)):
            descendants = self._descendants()
            for pid in descendants:
                send_signal(pid, number)
            if self._keeper.has_ended(_LOOK_S) or not descendants:
                return

    def _descendants(self) -> list[int]:
        if self._keeper.has_ended():
            return []
        family = [self._keeper.pid]
        for pid in family:
            family += procfs.child_ids(pid)
        return family[1:]


def _leads_a_session(pid: int) -> bool:
    with suppress(OSError):
        return os.getsid(pid) == pid
    return False
