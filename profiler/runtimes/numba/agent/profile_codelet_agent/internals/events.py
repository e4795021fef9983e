"""Learns from Numba's event API when a thread is in the compiler."""

from __future__ import annotations

import sys
import threading
from contextlib import contextmanager
from typing import Any, Callable, Iterator


def numba_version() -> str:
    return str(getattr(sys.modules["numba"], "__version__", "unknown"))


class _Nesting(threading.local):
    depth = 0


@contextmanager
def watching_compiler(entered: Callable[[], None], left: Callable[[], None]) -> Iterator[None]:
    """The thread that enters or leaves the compiler makes the call."""
    from numba.core import event

    nesting = _Nesting()

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            if nesting.depth == 0:
                entered()
            nesting.depth += 1

        def on_end(self, _: Any) -> None:
            if nesting.depth == 1:
                left()
            nesting.depth = max(nesting.depth - 1, 0)

    with event.install_listener("numba:compiler_lock", Listener()):
        yield
