"""Makes the kernel's stack copies reach past pages that the program has never touched.

The copy is taken in an interrupt and ends at the first such page, as there is in any large frame
that is only partly used. Reading the page from outside maps the shared zero page there.
"""

import mmap

from profile_codelet.profiler.sampling.process.memory import read_memory
from profile_codelet.profiler.sampling.settings import STACK_BYTES

_MOST_REMEMBERED = 10_000


class StackPages:
    def __init__(self, stack_pointer: int) -> None:
        self._stack_pointer = stack_pointer
        self._tried: set[tuple[int, int]] = set()

    def fill_hole(self, tid: int, registers: bytes, copied_bytes: int) -> None:
        """Only for a stack that was cut short, or it would lengthen the copies for nothing."""
        end = memoryview(registers).cast("Q")[self._stack_pointer] + copied_bytes
        if copied_bytes >= STACK_BYTES or end % mmap.PAGESIZE or (tid, end) in self._tried:
            return
        if len(self._tried) > _MOST_REMEMBERED:
            self._tried.clear()
        self._tried.add((tid, end))
        read_memory(tid, end, STACK_BYTES)
