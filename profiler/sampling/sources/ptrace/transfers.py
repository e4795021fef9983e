"""The system calls that a stop can cut short: they return what they have moved so far."""

import os
import re
import socket
import stat
import struct
from collections.abc import Sequence
from typing import NamedTuple

from profile_codelet.profiler.isa.registers import HOST, X86_64
from profile_codelet.profiler.sampling.process.memory import read_memory
from profile_codelet.profiler.system import procfs


class _Transfer(NamedTuple):
    x86_64: int
    aarch64: int
    size_argument: int | None  # None where the sizes are in a vector.
    # Of a call that waits for all its data only with MSG_WAITALL.
    flags_argument: int | None = None


_READ, _WRITEV, _GETRANDOM = _Transfer(0, 63, 2), _Transfer(20, 66, None), _Transfer(318, 278, 1)
_SENDFILE = _Transfer(40, 71, 3)
_TRANSFERS = {
    call.x86_64 if HOST is X86_64 else call.aarch64: call
    for call in (
        _READ,
        _GETRANDOM,
        _Transfer(1, 64, 2),  # write
        _WRITEV,
        _SENDFILE,
        _Transfer(44, 206, 2),  # sendto
        _Transfer(45, 207, 2, 3),  # recvfrom
        _Transfer(46, 211, None),  # sendmsg
        _Transfer(47, 212, None, 2),  # recvmsg
    )
}
_FLAGS = re.compile(rb"\nflags:\t(\d+)")
_SPAN = struct.Struct("=qq")  # An address and a length.
_VECTOR_IN_MESSAGE = 16


def sleeps_in_transfer(number: int, arguments: Sequence[int]) -> bool:
    """A read sleeps only until there is some data."""
    transfer = _TRANSFERS.get(number)
    return transfer is not None and transfer is not _READ and _wants_all(transfer, arguments)


def is_short(tid: int, number: int, arguments: Sequence[int], moved: int) -> bool:
    """Whether a call has moved a part of its data. Some would have done so without a stop.

    On aarch64 the result has replaced the descriptor, so that no short read can be judged.
    """
    transfer = _TRANSFERS.get(number)
    if transfer is None or moved <= 0 or not _wants_all(transfer, arguments):
        return False
    if moved >= _size(tid, transfer, arguments):
        return False
    if transfer is _GETRANDOM or HOST is not X86_64:
        return transfer not in (_READ, _SENDFILE)
    descriptor = arguments[0] & 0xFFFFFFFF
    flags = _FLAGS.search(procfs.read(f"{procfs.folder(tid)}/fdinfo/{descriptor}"))
    try:
        mode = os.stat(f"{procfs.folder(tid)}/fd/{descriptor}").st_mode
    except OSError:
        return False
    if flags is None or int(flags[1], 8) & os.O_NONBLOCK:
        return False
    if transfer is _SENDFILE:  # Into a pipe it moves what fits.
        return stat.S_ISSOCK(mode)
    return stat.S_ISCHR(mode) if transfer is _READ else not stat.S_ISREG(mode)


def _size(tid: int, transfer: _Transfer, arguments: Sequence[int]) -> int:
    """A vector is read after the thread has gone on, and has seldom changed by then."""
    if transfer.size_argument is not None:
        return arguments[transfer.size_argument]
    vectors = [(arguments[1], arguments[2])]
    if transfer is not _WRITEV:
        vectors = _spans(tid, arguments[1] + _VECTOR_IN_MESSAGE, 1)
    return sum(size for vector in vectors for _, size in _spans(tid, *vector))


def _spans(tid: int, address: int, count: int) -> list[tuple[int, int]]:
    content = read_memory(tid, address, max(0, count) * _SPAN.size)
    return list(_SPAN.iter_unpack(content[: len(content) - len(content) % _SPAN.size]))


def _wants_all(transfer: _Transfer, arguments: Sequence[int]) -> bool:
    index = transfer.flags_argument
    return index is None or bool(arguments[index] & socket.MSG_WAITALL)
