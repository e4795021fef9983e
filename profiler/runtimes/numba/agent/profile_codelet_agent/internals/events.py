"""Learns from Numba's event API when a thread is in the compiler."""

from __future__ import annotations

import sys
import threading
import time
from contextlib import contextmanager
from typing import Any, Callable, Iterator


def numba_version() -> str:
    return str(getattr(sys.modules["numba"], "__version__", "unknown"))


class _Nesting(threading.local):
    depth = 0
    started = (0.0, 0.0)


@contextmanager
def watching_compiler(finished: Callable[[float, float], None]) -> Iterator[None]:
    """A thread that leaves the compiler calls `finished` with its wall and CPU time at entry."""
    from numba.core import event

    nesting = _Nesting()

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            if nesting.depth == 0:
                nesting.started = time.time(), time.thread_time()
            nesting.depth += 1

        def on_end(self, _: Any) -> None:
            if nesting.depth == 1:
                finished(*nesting.started)
            nesting.depth = max(nesting.depth - 1, 0)

    with event.install_listener("numba:compiler_lock", Listener()):
        yield
