"""Waiting for a child that has no exit signal."""

import os
import signal
import time
from contextlib import suppress

_WALL = 0x40000000  # __WALL: whatever its exit signal.
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.0005, 0.02
KILL_PATIENCE_S = 2.0


class UnseenChild:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._is_reaped = False

    def has_ended(self, within_s: float = 0.0) -> bool:
        deadline_s, pause_s = time.monotonic() + within_s, _SHORTEST_PAUSE_S
        while not self._reap() and time.monotonic() < deadline_s:
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        return self._is_reaped

    def kill(self) -> bool:
        """Whether it has ended. One that waits for a disk may not."""
        if not self.has_ended():
            send_signal(self.pid, signal.SIGKILL)
        return self.has_ended(KILL_PATIENCE_S)

    def _reap(self) -> bool:
        try:
            self._is_reaped = self._is_reaped or os.waitpid(self.pid, os.WNOHANG | _WALL)[0] > 0
        except ChildProcessError:  # The program waited with __WALL.
            self._is_reaped = True
        return self._is_reaped


def send_signal(pid: int, number: int) -> None:
    """The process may have ended, or the program may have given up its rights."""
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
