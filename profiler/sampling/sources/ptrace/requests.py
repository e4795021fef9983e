"""ptrace(2). A thread can be killed at any moment, so few of its requests raise."""

import ctypes
import os
import struct
from collections.abc import Sequence

from profile_codelet.profiler.isa.registers import HOST, X86_64
from profile_codelet.profiler.sampling.process.memory import Iovec

CONTINUE, TO_SYSTEM_CALL, INTERRUPT, LISTEN = 7, 24, 0x4207, 0x4208
EVENT_FORK, EVENT_VFORK, EVENT_CLONE, EVENT_EXEC, EVENT_EXIT, EVENT_STOP = 1, 2, 3, 4, 6, 128
SYSTEM_CALL_STOP = 0x85
WAIT_FOR_THREADS_TOO = 0x40000000

_GET_EVENT_MESSAGE, _GET_REGISTERS, _SET_REGISTERS, _SEIZE = 0x4201, 0x4204, 0x4205, 0x4206
_MARK_SYSTEM_CALL_STOPS = 1
_FOLLOWED = (EVENT_FORK, EVENT_VFORK, EVENT_CLONE, EVENT_EXEC, EVENT_EXIT)
_GENERAL_REGISTERS = 1  # NT_PRSTATUS
_LAYOUT = struct.Struct("=27q" if HOST is X86_64 else "=34q")

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = (ctypes.c_long, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_libc.ptrace.restype = ctypes.c_long
_registers = ctypes.create_string_buffer(_LAYOUT.size)


def seize(tid: int) -> None:
    """Does not stop the thread. Its new threads and children are traced from their start."""
    options = _MARK_SYSTEM_CALL_STOPS | sum(1 << event for event in _FOLLOWED)
    if _libc.ptrace(_SEIZE, tid, None, options):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def request(kind: int, tid: int, signal_number: int = 0) -> bool:
    return not _libc.ptrace(kind, tid, None, signal_number)


def event_message(tid: int) -> int:
    message = ctypes.c_ulong()
    _libc.ptrace(_GET_EVENT_MESSAGE, tid, None, ctypes.byref(message))
    return message.value


def read_registers(tid: int) -> tuple[int, ...] | None:
    """Signed, in the order of `user_regs_struct`. None also for a 32-bit thread."""
    span = Iovec(ctypes.addressof(_registers), _LAYOUT.size)
    if _libc.ptrace(_GET_REGISTERS, tid, _GENERAL_REGISTERS, span) or span[1] != _LAYOUT.size:
        return None
    return _LAYOUT.unpack_from(_registers)


def write_registers(tid: int, registers: Sequence[int]) -> None:
    _LAYOUT.pack_into(_registers, 0, *registers)
    span = Iovec(ctypes.addressof(_registers), _LAYOUT.size)
    _libc.ptrace(_SET_REGISTERS, tid, _GENERAL_REGISTERS, span)
