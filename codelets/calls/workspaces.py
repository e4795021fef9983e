"""The threads and the scratch memory that are kept from one call to the next.

A call takes a workspace for itself and gives it back, so calls from several threads share nothing.
There is no lock, which a fork or a signal handler could find held: a deque's ends are atomic.
"""

import contextlib
import os
from collections import deque
from typing import Self

import numpy as np

from profile_codelet.codelets.calls.native._crew import Crew
from profile_codelet.codelets.layouts import LINE_FLOATS, Array, aligned_zeros, round_up

MOST_IDLE_WORKSPACES = max(os.cpu_count() or 1, 4)
MOST_IDLE_BYTES = (64 + 4 * (os.cpu_count() or 1)) << 20
NOTHING: Array = np.empty(0, np.float32)


class Workspace:
    def __init__(self) -> None:
        self.crew = Crew()
        self.memory = NOTHING
        self._sizes = 0, 0, 0
        self._areas: tuple[Array, Array] = NOTHING, NOTHING

    def areas(self, shared_floats: int, threads: int, scratch_floats: int) -> tuple[Array, Array]:
        """One that the threads share, and a row for each. They hold whatever was left there."""
        if self._sizes != (sizes := (shared_floats, threads, scratch_floats)):
            start = round_up(shared_floats, LINE_FLOATS)
            end = start + threads * round_up(scratch_floats, LINE_FLOATS)
            if self.memory.size < end:
                self._free()  # First, so that the old and the new are never held together.
                self.memory = aligned_zeros(end)
            scratch = self.memory[start:end].reshape(threads, -1)
            self._sizes, self._areas = sizes, (self.memory[:shared_floats], scratch)
        return self._areas

    def _free(self) -> None:
        self._sizes, self._areas, self.memory = (0, 0, 0), (NOTHING, NOTHING), NOTHING

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.memory.nbytes > MOST_IDLE_BYTES:
            self._free()
        _idle.append(self)
        while len(_idle) > 1 and idle_bytes() > MOST_IDLE_BYTES:
            with contextlib.suppress(IndexError):
                _idle.popleft()


_idle = deque[Workspace](maxlen=MOST_IDLE_WORKSPACES)


def take_workspace() -> Workspace:
    """To be used in a `with` statement, whose end gives it back."""
    try:
        return _idle.pop()
    except IndexError:
        return Workspace()


def idle_bytes() -> int:
    return sum(workspace.memory.nbytes for workspace in _idle.copy())


def release_workspaces() -> None:
    _idle.clear()


# Python warns of a fork while there are threads, and both sides would copy the memory's pages.
# A crew that misses this, being in use or forked from C, starts new helpers in the child.
os.register_at_fork(before=release_workspaces)
