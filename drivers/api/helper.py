"""The process that samples its parent and analyses the samples, and the parent's handle on it.

A thread could not do this work: a kernel that holds the GIL would keep it from emptying the
buffers, and a process cannot trace itself.
"""

import os
import subprocess
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Self

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Profile
from profile_codelet.profiler.sampling.process.child import allow_tracing_by
from profile_codelet.profiler.sampling.settings import Settings

# The caller's search path comes last: a `random.py` of the user's must not stand in for Python's.
_BOOTSTRAP = (
    f"import sys; sys.path += sys.argv[2:]; import {__name__} as h; h.main(int(sys.argv[1]))"
)
_PACKAGE_PARENT = Path(__file__).parents[3]
_EXIT_WAIT_S = 2.0


@dataclass(frozen=True)
class BlockRequest:
    pid: int
    settings: Settings
    runtimes_folder: Path
    title: str
    with_source: bool


class Helper:
    """Call `start`, `stop` and `analyse`, in this order."""

    def __init__(self, request: BlockRequest) -> None:
        self._request = request
        self._connection, far_end = Pipe()
        arguments = [str(far_end.fileno()), str(_PACKAGE_PARENT), *map(str, sys.path)]
        with far_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[far_end.fileno()],
                start_new_session=True,  # Ctrl-C is for the block, and must leave a result.
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A forked child may hold our end open, so closing it is not enough.
        with suppress(OSError):
            self._connection.send(None)
        self._connection.close()
        try:
            self._process.wait(_EXIT_WAIT_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        allow_tracing_by(0)

    def start(self) -> None:
        """Sampling is on when this returns."""
        allow_tracing_by(self._process.pid)
        self._ask(self._request)

    def stop(self) -> dict[str, float]:
        """Returns the share of the time of each sampled Numba symbol that has no lines."""
        return dict(self._ask("stop"))

    def analyse(self, notes: Sequence[str]) -> Profile:
        result: Profile = self._ask(tuple(notes))
        return result

    def _ask(self, message: object) -> Any:
        try:
            self._connection.send(message)
            reply = self._connection.recv()
        except (EOFError, ConnectionError) as error:
            raise UserError(
                f"the sampling process ended early (status {self._process.wait()}); "
                "was it killed, or short of memory?"
            ) from error
        if isinstance(reply, Exception):
            raise reply
        return reply


def main(descriptor: int) -> None:
    connection = Connection(descriptor)
    with suppress(EOFError, ConnectionError):
        try:
            _serve(connection)
        except (EOFError, ConnectionError):
            raise
        except UserError as error:
            connection.send(error)
        except Exception:
            connection.send(RuntimeError(f"the sampling process failed:\n{traceback.format_exc()}"))
    os._exit(0)  # The caller waits for this process, and tearing down modules takes a while.


def _receive(connection: Connection) -> Any:
    message = connection.recv()
    if message is None:
        raise EOFError
    return message


def _serve(connection: Connection) -> None:
    from profile_codelet.drivers import profiles
    from profile_codelet.profiler.sampling.session import Session

    request: BlockRequest = _receive(connection)
    with Session(request.settings, request.runtimes_folder) as session:
        session.attach(request.pid)
        connection.send("started")
        while not connection.poll():
            if session.wait(None, connection.fileno()):
                return  # The caller has died.
        session.stop()
        _receive(connection)
        capture = session.capture(resolve=False)
        connection.send(session.runtimes.numba.shares_without_lines(capture))
        subject = profiles.subject(request.title, notes=_receive(connection))
        trace = profiles.trace_of(session.runtimes.resolve(capture), subject, request.with_source)
        profile = profiles.profile_of(trace)
        profiles.remember(profile)
        connection.send(profile)
