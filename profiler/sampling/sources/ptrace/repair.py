"""Hides a stop from the system call that it cut short (x86-64).

The kernel restarts most calls by itself. The rest either fail with EINTR, and are restarted here,
or return a part of a transfer that would have been whole, and are made to transfer the remainder.
"""

import errno
import os
import socket
import stat
import struct
from collections.abc import Sequence
from typing import NamedTuple

from profile_codelet.profiler.isa.registers import HOST, X86_64
from profile_codelet.profiler.sampling.process.memory import read_memory
from profile_codelet.profiler.sampling.sources.ptrace import requests
from profile_codelet.profiler.sampling.sources.ptrace.registers import (
    R8,
    R9,
    R10,
    RAX,
    RDI,
    RDX,
    RIP,
    RSI,
    SYSTEM_CALL,
)

_READ, _WRITE, _READV, _WRITEV, _SENDFILE, _GETRANDOM = 0, 1, 19, 20, 40, 318
_CONNECT, _ACCEPT, _SENDTO, _RECVFROM, _SENDMSG, _RECVMSG = range(42, 48)
_ACCEPT4, _RECVMMSG, _SENDMMSG = 288, 299, 307
_SEMOP, _SIGTIMEDWAIT, _IO_GETEVENTS, _SEMTIMEDOP, _IO_URING_ENTER = 65, 128, 208, 220, 426
_EPOLL_WAITS = (232, 281, 441)
# signal(7) lists these; the calls on sockets belong here only when the socket has a timeout.
_NEVER_RESTARTED = {
    *(_READ, _WRITE, _READV, _WRITEV, _SENDFILE, _CONNECT, _ACCEPT, _ACCEPT4),
    *(_SENDTO, _RECVFROM, _SENDMSG, _RECVMSG, _RECVMMSG, _SENDMMSG),
    *(_SEMOP, _SEMTIMEDOP, _SIGTIMEDWAIT, _IO_GETEVENTS, _IO_URING_ENTER, *_EPOLL_WAITS),
}
_RESTART_UNLESS_HANDLED = -514  # ERESTARTNOHAND: a real signal still gets its EINTR.
_SYSCALL_INSTRUCTION_BYTES = 2
_MEMORY_DEVICES = 1  # The major number of /dev/zero and /dev/urandom.
_STREAM_PROTOCOLS = (b"TCP", b"UNIX-STREAM", b"MPTCP")
_SPAN = struct.Struct("=qq")


class _Piece(NamedTuple):
    """One further system call: the registers to change, and the bytes that it should move."""

    changes: dict[int, int]
    size: int


class Continuation:
    """Runs the rest of a transfer in the thread, then returns the total as the call's result."""

    def __init__(self, tid: int, registers: Sequence[int], pieces: list[_Piece]) -> None:
        self._tid, self._original, self._pieces = tid, list(registers), pieces
        self._entered = False
        self._issue()

    def on_system_call_stop(self) -> bool:
        """True once the transfer is over. A signal or an error ends it early, as it would have."""
        self._entered = not self._entered
        if self._entered:
            return False
        registers = requests.read_registers(self._tid)
        moved = max(0, registers[RAX]) if registers else 0
        self._original[RAX] += moved
        if moved == self._pieces.pop(0).size and self._pieces:
            self._issue()
            return False
        self.give_up()
        return True

    def give_up(self) -> None:
        requests.write_registers(self._tid, self._original)

    def _issue(self) -> None:
        registers = list(self._original)
        registers[RAX] = registers[SYSTEM_CALL]
        registers[RIP] -= _SYSCALL_INSTRUCTION_BYTES
        for index, value in self._pieces[0].changes.items():
            registers[index] = value
        requests.write_registers(self._tid, registers)


def may_be_disturbed(registers: Sequence[int]) -> bool:
    return HOST is X86_64 and registers[SYSTEM_CALL] >= 0


def repair(tid: int, registers: Sequence[int]) -> Continuation | None:
    """For a stop that the program would not have met had it not been traced."""
    if not may_be_disturbed(registers):
        return None
    result = registers[RAX]
    if result == -errno.EINTR and registers[SYSTEM_CALL] in _NEVER_RESTARTED:
        requests.write_registers(
            tid, [*registers[:RAX], _RESTART_UNLESS_HANDLED, *registers[RAX + 1 :]]
        )
        return None
    try:
        pieces = _remainder(tid, registers, result) if result > 0 else []
    except (OSError, struct.error):
        return None
    return Continuation(tid, registers, pieces) if pieces else None


def _remainder(tid: int, registers: Sequence[int], done: int) -> list[_Piece]:
    call = registers[SYSTEM_CALL]
    if call == _GETRANDOM:
        left = _skip([(registers[RDI], registers[RSI])], done)
        return [_Piece({RDI: start, RSI: size}, size) for start, size in left]
    if call == _SENDFILE:
        size = registers[R10] - done
        return [_Piece({R10: size}, size)] if size > 0 else []
    if call in (_READ, _WRITE, _SENDTO, _RECVFROM):
        spans, changes = [(registers[RSI], registers[RDX])], {}
    elif call == _WRITEV:
        spans, changes = _read_spans(tid, registers[RSI], registers[RDX]), {RAX: _WRITE}
    elif call in (_SENDMSG, _RECVMSG):
        (vector,) = _read_spans(tid, registers[RSI] + 16, 1)  # msg_iov and msg_iovlen
        plain_call = _SENDTO if call == _SENDMSG else _RECVFROM
        spans = _read_spans(tid, *vector)
        changes = {RAX: plain_call, R10: registers[RDX], R8: 0, R9: 0}
    else:
        return []
    left = _skip(spans, done)
    if not left or not _is_normally_whole(tid, registers):
        return []
    return [_Piece({**changes, RSI: start, RDX: size}, size) for start, size in left]


def _is_normally_whole(tid: int, registers: Sequence[int]) -> bool:
    call, path = registers[SYSTEM_CALL], f"/proc/{tid}/fd/{registers[RDI] & 0xFFFFFFFF}"
    if call in (_RECVFROM, _RECVMSG):
        flags = registers[R10 if call == _RECVFROM else RDX]
        if flags & (socket.MSG_WAITALL | socket.MSG_PEEK) != socket.MSG_WAITALL:
            return False
        return os.getxattr(path, "system.sockprotoname").startswith(_STREAM_PROTOCOLS)
    file = os.stat(path)
    if call == _READ:
        return stat.S_ISCHR(file.st_mode) and os.major(file.st_rdev) == _MEMORY_DEVICES
    # No signal shortens a write to a file: that was a full disk or a limit.
    return not stat.S_ISREG(file.st_mode)


def _read_spans(tid: int, address: int, count: int) -> list[tuple[int, int]]:
    content = read_memory(tid, address, count * _SPAN.size)
    return [_SPAN.unpack_from(content, index * _SPAN.size) for index in range(count)]


def _skip(spans: list[tuple[int, int]], done: int) -> list[tuple[int, int]]:
    left = []
    for start, size in spans:
        if size > done:
            left.append((start + done, size - done))
        done = max(0, done - size)
    return left
