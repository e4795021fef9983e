"""Makes the kernel's stack copies reach past pages that the program has never touched.

The copy is taken in an interrupt and ends at the first such page, as there is in any large frame
that is only partly used. Reading the page from outside maps the shared zero page there.
"""

import mmap

from profile_codelet.profiler.sampling.events import Event, Hit
from profile_codelet.profiler.sampling.ptrace.requests import read_memory

_MOST_REMEMBERED = 10_000


class StackPages:
    def __init__(self, stack_bytes: int) -> None:
        self._stack_bytes = stack_bytes
        self._tried: set[tuple[int, int]] = set()

    def fill_holes(self, events: list[Event]) -> None:
        if len(self._tried) > _MOST_REMEMBERED:
            self._tried.clear()
        for event in events:
            if (
                isinstance(event, Hit)
                and event.stack
                and len(event.stack.memory) < self._stack_bytes
            ):
                end = event.stack.sp + len(event.stack.memory)
                if end % mmap.PAGESIZE == 0 and (event.tid, end) not in self._tried:
                    self._tried.add((event.tid, end))
                    read_memory(event.tid, end, self._stack_bytes)
