"""The general registers, as DWARF and perf number them."""

import os
from typing import NamedTuple

from profile_codelet.profiler.model.code import Architecture


class RegisterSet(NamedTuple):
    """All numbers are DWARF's, except that the last register is the program counter."""

    perf_numbers: tuple[int, ...]  # For each register, its bit in perf's `sample_regs_user`.
    stack_pointer: int
    frame_pointer: int
    return_address: int
    code_address_mask: int  # The bits of a return address that are an address.


X86_64 = RegisterSet((0, 3, 2, 1, 4, 5, 6, 7, *range(16, 24), 8), 7, 6, 16, (1 << 64) - 1)
# Pointer authentication signs the upper bits of return addresses.
AARCH64 = RegisterSet(tuple(range(33)), 31, 29, 30, (1 << 48) - 1)
HOST = AARCH64 if os.uname().machine == "aarch64" else X86_64
HOST_ARCHITECTURE: Architecture = "aarch64" if HOST is AARCH64 else "x86_64"
