"""Tells a signal for the whole job, which the program has had too, from one for `record` alone.

Linux does not say to whom a signal was addressed. So an idle process stands beside the program:
in its process group, session and cgroup, and with its words in its command line.
"""

import contextlib
import ctypes
import os
import signal
import socket
import struct
import time
from collections.abc import Sequence
from typing import NoReturn

from profile_codelet.profiler.system import forks, procfs

_NAME = b"signal-witness"
_SENDER_S = 0.1  # A scheduler signals a job's processes one after another.
_ANSWER_S = 5.0
_MERGED_S = 0.3  # Two signals of one kind may have been one for the witness, and two for us.
_MESSAGE = struct.Struct("=ii")  # A signal and its sender; or 0 and 0 for none.
_ARGUMENTS_SPAN = slice(45, 47)  # Fields of /proc/PID/stat, counting from the state.


class Witness:
    """Raises OSError if no process can be had."""

    def __init__(self, program_pid: int, command: Sequence[str]) -> None:
        self._program_pid = program_pid
        self._seen_s: dict[tuple[int, int], float] = {}
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.settimeout(_ANSWER_S)
        with theirs:
            self._pid = os.fork()
            if self._pid == 0:
                _watch(theirs.fileno(), command)

    def follow_program(self) -> None:
        """Into another process group; or out of ours, if the program has left the session."""
        with contextlib.suppress(OSError):
            group = os.getpgid(self._program_pid)
            if group != os.getpgid(self._pid):
                os.setpgid(self._pid, group if os.getsid(self._program_pid) == os.getsid(0) else 0)

    def has_had(self, number: int, sender: int) -> bool | None:
        """None if the witness has been killed."""
        try:
            os.kill(self._pid, signal.SIGCONT)
            self._socket.send(_MESSAGE.pack(number, sender), socket.MSG_NOSIGNAL)
            while answer := self._receive():
                self._seen_s[answer] = time.monotonic()
        except (OSError, struct.error):
            return None
        return time.monotonic() - self._seen_s.get((number, sender), -_MERGED_S) < _MERGED_S

    def close(self) -> None:
        self._socket.close()
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)

    def _receive(self) -> tuple[int, int] | None:
        number, sender = _MESSAGE.unpack(self._socket.recv(_MESSAGE.size))
        return (number, sender) if number else None


def _watch(descriptor: int, command: Sequence[str]) -> NoReturn:
    try:
        forks.leave_the_profiler(keep=[descriptor])
        # A stopped process that outlived `record` would make the kernel hang up on the whole job.
        forks.set_process_option(forks.PR_SET_PDEATHSIG, signal.SIGKILL)
        _rename(command)
        while question := os.read(descriptor, _MESSAGE.size):
            number, sender = _MESSAGE.unpack(question)
            while found := signal.sigtimedwait([number], _SENDER_S):
                os.write(descriptor, _MESSAGE.pack(number, found.si_pid))
                if found.si_pid == sender:
                    break
            os.write(descriptor, _MESSAGE.pack(0, 0))
    finally:
        os._exit(0)


def _rename(command: Sequence[str]) -> None:
    """So that `pkill` finds the witness when it finds the program, and not when it finds us."""
    forks.set_process_option(forks.PR_SET_NAME, _NAME)
    fields = procfs.read("/proc/self/stat").rpartition(b") ")[2].split()
    if len(span := fields[_ARGUMENTS_SPAN]) == 2:
        start, end = map(int, span)
        line = b"\0".join([_NAME, *map(os.fsencode, command)])[: max(0, end - start - 1)]
        ctypes.memmove(start, line.ljust(end - start, b"\0"), end - start)
