"""Gives the threads of each entrant a core each.

Left alone, Linux may wake a helper on its caller's core and leave it there for seconds. A peer
whose threads spin then runs at a tenth of the speed of one thread.
"""

import contextlib
import itertools
import os

from profile_codelet.drivers.harness.pinning import choose_cpus


class Placement:
    """The caller stays unpinned, since the threads that it starts would inherit its place."""

    def __init__(self) -> None:
        self._allowed = os.sched_getaffinity(0)
        self._cpus = choose_cpus(len(self._allowed))
        self._known = _thread_ids()

    def pin_new_threads(self) -> None:
        """Call after each entrant's first run, which has started its helpers."""
        present = _thread_ids()
        places = itertools.cycle([*self._cpus[1:], self._cpus[0]])
        # A thread may have ended, and a sandbox may forbid pinning; the spread will then show it.
        with contextlib.suppress(OSError):
            for thread_id in sorted(present - self._known):
                os.sched_setaffinity(thread_id, [next(places)])
                os.sched_setaffinity(0, self._cpus[:1])
                os.sched_setaffinity(0, self._allowed)
        self._known = present


def _thread_ids() -> set[int]:
    return set(map(int, os.listdir("/proc/self/task")))
