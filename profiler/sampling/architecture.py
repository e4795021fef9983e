"""The registers that a stack walk starts from, as DWARF and perf number them."""

import os
from typing import NamedTuple


class Architecture(NamedTuple):
    """`perf_registers[n]` is perf's number for DWARF's register n; the others are DWARF's.

    The last register is the program counter. `frame_bases` may stand in for the stack pointer.
    """

    perf_registers: tuple[int, ...]
    stack_pointer: int
    frame_bases: tuple[int, ...]
    return_address: int
    code_address_mask: int


X86_64 = Architecture((0, 3, 2, 1, 4, 5, 6, 7, *range(16, 24), 8), 7, (3, 6), 16, (1 << 64) - 1)
# Pointer authentication signs the upper bits of return addresses.
AARCH64 = Architecture(tuple(range(33)), 31, (19, 29), 30, (1 << 48) - 1)

HOST = AARCH64 if os.uname().machine == "aarch64" else X86_64
