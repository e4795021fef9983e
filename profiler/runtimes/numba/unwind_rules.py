"""Completes a JIT object's unwind table.

Without line tables LLVM writes no rules for a function that can't throw, which is most of what
Numba compiled before it had the agent. On x86-64 they are worked out from the instructions.
"""

import struct
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from profile_codelet.profiler.sampling.architecture import HOST, X86_64
from profile_codelet.profiler.sampling.unwinding.tables import table_of_section

if TYPE_CHECKING:
    from profile_codelet.profiler.runtimes.numba.stack_frames import StackFrame

_ADVANCE, _SAME_VALUE, _DEFINE_CFA, _SAVED_AT = 0x04, 0x08, 0x0C, 0x80
# Version 1, absolute addresses, code in bytes, data in bytes downward; the return address is
# register 16, and lies 8 bytes below the caller's stack pointer.
_COMMON_ENTRY = bytes([0, 0, 0, 0, 1, 0, 1, 0x7F, 16, _SAVED_AT | 16, 8])


def complete_table(address: int, table: bytes, code_at: Mapping[int, bytes]) -> bytes:
    """`table`, which lies at `address`, and entries for the functions that it leaves out."""
    if HOST is not X86_64:
        return table
    known = table_of_section(address, table)
    lacking = {start: code for start, code in code_at.items() if known.row_at(start) is None}
    return table + derived_table(lacking) if lacking else table


def derived_table(code_at: Mapping[int, bytes]) -> bytes:
    from profile_codelet.profiler.runtimes.numba.stack_frames import stack_frames

    table = _entry(_COMMON_ENTRY)
    for start, code in code_at.items():
        if frames := stack_frames(code):
            head = struct.pack("<IQQ", len(table) + 4, start, len(code))
            table += _entry(head + b"".join(_instructions(frames)))
    return table


def _entry(body: bytes) -> bytes:
    return struct.pack("<I", len(body)) + body


def _instructions(frames: Mapping[int, "StackFrame"]) -> Iterable[bytes]:
    described: StackFrame | None = None
    position = 0
    for offset, frame in sorted(frames.items()):
        if frame != described:
            yield struct.pack("<BI", _ADVANCE, offset - position)
            yield bytes([_DEFINE_CFA, frame.base]) + _varying(frame.depth)
            for register, _ in described.saved if described else ():
                yield bytes([_SAME_VALUE, register])
            for register, distance in frame.saved:
                yield bytes([_SAVED_AT | register]) + _varying(distance)
            described, position = frame, offset


def _varying(number: int) -> bytes:
    """Unsigned LEB128."""
    return (
        bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varying(number >> 7)
    )
