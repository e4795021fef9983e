"""Gives the threads of each peer a core each. The codelets and whole calls place their own.

Left alone, Linux may wake a helper on its caller's core and leave it there for seconds. A peer
whose threads spin then runs at a tenth of the speed of one thread.
"""

import itertools
import os
import threading

from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.affinity import confined_to, cpus_across_cores, try_to_pin


class Placement:
    """The caller stays unpinned, since the threads that it starts would inherit its place."""

    def __init__(self) -> None:
        self._cpus = cpus_across_cores()
        self._known = _native_thread_ids()

    def pin_new_threads(self) -> None:
        """Call after each entrant's first run, which has started its helpers."""
        present = _native_thread_ids()
        first, *others = self._cpus
        # The caller is moved to the first CPU, which the helpers get last.
        with confined_to([first]):
            for tid, cpu in zip(sorted(present - self._known), itertools.cycle([*others, first])):
                try_to_pin(tid, [cpu])
        self._known = present

    def leave_new_threads(self) -> None:
        self._known = _native_thread_ids()


def _native_thread_ids() -> set[int]:
    """The threads that libraries started, and not Python."""
    pythons = {thread.native_id for thread in threading.enumerate()}
    return {tid for tid in procfs.thread_ids(os.getpid()) if tid not in pythons}
