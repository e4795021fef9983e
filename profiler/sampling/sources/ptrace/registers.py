"""What a stopped thread's registers say, in the order of `user_regs_struct`."""

import mmap
from array import array
from collections.abc import Callable, Sequence

from profile_codelet.profiler.isa.registers import HOST, X86_64
from profile_codelet.profiler.sampling.process.memory import read_memory

R15, R14, R13, R12, RBP, RBX, R11, R10, R9, R8, RAX, RCX, RDX, RSI, RDI = range(15)
SYSTEM_CALL, RIP, FLAGS, RSP, THREAD_POINTER = 15, 16, 18, 19, 21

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


def program_counter(registers: Sequence[int]) -> int:
    return registers[_DWARF_ORDER[-1]] & _WORD_MASK


def was_in_kernel(tid: int, registers: Sequence[int], has_just_faulted: Callable[[], bool]) -> bool:
    """A thread in the kernel stops only on its way out. aarch64 leaves no trace of that."""
    if HOST is not X86_64:
        return False
    if registers[SYSTEM_CALL] >= 0:
        return True
    # The CPU sets this flag on a page fault, and in the middle of a repeated string instruction.
    if not registers[FLAGS] & _RESUME_FLAG:
        return False
    code = read_memory(tid, program_counter(registers), 3)
    opcodes = _STRING_OPCODES.intersection(code[1:]) if code.startswith(_REPEAT_PREFIXES) else ()
    if not opcodes:
        return True
    pointers = (RDI, RSI) if min(opcodes) < _FIRST_OPCODE_WITHOUT_SOURCE else (RDI,)
    enters_page = any(registers[index] % mmap.PAGESIZE < _CACHE_LINE_BYTES for index in pointers)
    return enters_page and has_just_faulted()


def copy_stack(tid: int, registers: Sequence[int], size_bytes: int) -> tuple[bytes, bytes]:
    """The registers and the stack, as a sample holds them."""
    ordered = [registers[index] & _WORD_MASK for index in _DWARF_ORDER]
    sp = ordered[HOST.stack_pointer]
    # C libraries put a thread's control block just above its stack.
    if HOST is X86_64 and 0 < registers[THREAD_POINTER] - sp < size_bytes:
        size_bytes = registers[THREAD_POINTER] - sp
    return array("Q", ordered).tobytes(), read_memory(tid, sp, size_bytes)
