"""What a stopped thread's registers say, in the order of `user_regs_struct`."""

import mmap
from array import array
from collections.abc import Sequence

from profile_codelet.profiler.isa.registers import HOST, X86_64
from profile_codelet.profiler.sampling.process.memory import read_memory

R15, R14, R13, R12, RBP, RBX, R11, R10, R9, R8, RAX, RCX, RDX, RSI, RDI = range(15)
SYSTEM_CALL, RIP, FLAGS, RSP = 15, 16, 18, 19

_X86_DWARF_ORDER = (
    RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15, RIP,
)  # fmt: skip
_DWARF_ORDER = _X86_DWARF_ORDER if HOST is X86_64 else tuple(range(33))
_RESUME_FLAG = 1 << 16
_REPEAT_PREFIXES = (b"\xf2", b"\xf3")
_STRING_OPCODES = {*range(0xA4, 0xA8), *range(0xAA, 0xB0)}
_FIRST_OPCODE_WITHOUT_SOURCE = 0xAA
_CACHE_LINE_BYTES = 64
_WORD_MASK = (1 << 64) - 1
_SYSCALL = b"\x0f\x05"
_SVC = b"\x01\x00\x00\xd4"  # aarch64's system call.
_SVC_NUMBER = 8
_ARGUMENTS = (RDI, RSI, RDX, R10, R8) if HOST is X86_64 else tuple(range(5))
_RESULT = RAX if HOST is X86_64 else 0


def program_counter(registers: Sequence[int]) -> int:
    return registers[_DWARF_ORDER[-1]] & _WORD_MASK


def in_dwarf_order(registers: Sequence[int]) -> bytes:
    return array("q", [registers[index] for index in _DWARF_ORDER]).tobytes()


def system_call(tid: int, registers: Sequence[int]) -> int | None:
    """The call that the thread was in. A thread in the kernel stops only on its way out."""
    if HOST is X86_64:
        return registers[SYSTEM_CALL] if registers[SYSTEM_CALL] >= 0 else None
    # A call that is to be restarted has been wound back to its instruction.
    code = read_memory(tid, program_counter(registers) - len(_SVC), 2 * len(_SVC))
    return registers[_SVC_NUMBER] if _SVC in (code[: len(_SVC)], code[len(_SVC) :]) else None


def has_just_left_call(tid: int, registers: Sequence[int]) -> bool:
    """An interrupt that comes while a call ends is taken at the instruction after it."""
    if HOST is not X86_64 or registers[RCX] != registers[RIP]:  # Where `syscall` returns to.
        return False
    return read_memory(tid, program_counter(registers) - len(_SYSCALL), len(_SYSCALL)) == _SYSCALL


def arguments_and_result(registers: Sequence[int]) -> tuple[list[int], int]:
    return [registers[index] for index in _ARGUMENTS], registers[_RESULT]


def was_in_fault(tid: int, registers: Sequence[int], has_just_faulted: bool) -> bool:
    """aarch64 leaves no trace of that."""
    # The CPU sets this flag on a page fault, and in the middle of a repeated string instruction.
    if HOST is not X86_64 or not registers[FLAGS] & _RESUME_FLAG:
        return False
    code = read_memory(tid, program_counter(registers), 3)
    opcodes = _STRING_OPCODES.intersection(code[1:]) if code.startswith(_REPEAT_PREFIXES) else ()
    if not opcodes:
        return True
    pointers = (RDI, RSI) if min(opcodes) < _FIRST_OPCODE_WITHOUT_SOURCE else (RDI,)
    enters_page = any(registers[index] % mmap.PAGESIZE < _CACHE_LINE_BYTES for index in pointers)
    return enters_page and has_just_faulted
