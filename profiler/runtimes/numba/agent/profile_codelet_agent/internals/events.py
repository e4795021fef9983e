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


class _Passes(threading.local):
    def __init__(self) -> None:
        self.functions: list[tuple[str, str] | None] = [None]  # Of each pass that is running.
        self.announced: tuple[str, str] | None = None


@contextmanager
def watching_functions(turned_to: Callable[[str, str], None]) -> Iterator[None]:
    """Calls with a module and a name. Numba's own functions count for the one that needs them."""
    from numba.core import event

    passes = _Passes()

    def announce() -> None:
        function = passes.functions[-1]
        if function is not None and function != passes.announced:
            passes.announced = function
            turned_to(*function)

    class PassListener(event.Listener):  # type: ignore[misc]
        def on_start(self, started: Any) -> None:
            module, name = str(started.data.get("module")), str(started.data.get("qualname"))
            is_numbas = module.startswith(("numba.", "<")) or name.startswith("__numba")
            passes.functions.append(passes.functions[-1] if is_numbas else (module, name))
            announce()

        def on_end(self, _: Any) -> None:
            del passes.functions[max(1, len(passes.functions) - 1) :]
            announce()

    class LockListener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            if len(passes.functions) == 1:
                passes.announced = None

        def on_end(self, _: Any) -> None:
            return

    with event.install_listener("numba:run_pass", PassListener()):  # noqa: SIM117
        with event.install_listener("numba:compiler_lock", LockListener()):
            yield
