"""The helper process, which samples the program that started it and analyses the samples.

A thread could not do this work: a kernel that holds the GIL would keep it from emptying the
buffers, and a process cannot trace itself.
"""

import os
import select
import signal
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from profile_codelet.drivers.api.channel import Channel
from profile_codelet.drivers.api.shortages import naming_shortages
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.recording import Capture
from profile_codelet.profiler.sampling.settings import Settings
from profile_codelet.profiler.system.unseen.program import CHANNEL


@dataclass(frozen=True)
class BlockRequest:
    pid: int
    settings: Settings
    runtimes_folder: Path
    title: str
    with_source: bool
    is_steady: bool


class Stopped(NamedTuple):
    """What only the program can complete."""

    without_lines: dict[str, float]  # Each such Numba symbol's share of the time.
    python_files: set[str]  # The user's, as their code objects name them.


class BlockEnd(NamedTuple):
    notes: tuple[str, ...]
    names: dict[str, str]  # For those files: a cell is called `In[3]`.
    texts: dict[str, str]  # By that name, of those that are not on disk.


def main() -> None:
    os.set_inheritable(CHANNEL, False)
    channel = Channel(CHANNEL)
    # The keeper's word that the program has died. The session must still remove its folder.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suppress(EOFError, ConnectionError, SystemExit):
        try:
            with naming_shortages():
                _serve(channel)
        except (EOFError, ConnectionError):
            raise
        except UserError as error:
            channel.send(error)
        except Exception:
            channel.send(RuntimeError(f"the sampling process failed:\n{traceback.format_exc()}"))
    os._exit(0)  # The caller waits for this process, and tearing down modules takes a while.


def _serve(channel: Channel) -> None:
    from profile_codelet.drivers import profiles
    from profile_codelet.profiler.sampling.session import Session

    request: BlockRequest = channel.receive()
    with Session(request.settings, request.runtimes_folder) as session:
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        channel.send("ready")
        channel.receive()  # The program has allowed us to trace it.
        session.attach(request.pid)
        channel.send("started")
        while not select.select([CHANNEL], [], [], 0)[0]:
            if session.wait(None, CHANNEL):
                return  # The caller has died.
        session.stop()
        channel.receive()
        capture = session.capture(resolve=False)
        places = capture.recording.python.places if capture.recording.python else ()
        files = {place.file for place in places if place.role == "own"}
        channel.send(Stopped(session.runtimes.numba.shares_without_lines(capture), files))
        end: BlockEnd = channel.receive()
        capture = _with_cells(session.runtimes.resolve(capture), end)
        subject = profiles.subject(request.title, notes=end.notes)
        trace = profiles.trace_of(capture, subject, request.with_source)
        profile = profiles.profile_of(profiles.steady_state(trace) if request.is_steady else trace)
        profiles.remember(profile)
        channel.send(profile)


def _with_cells(capture: Capture, end: BlockEnd) -> Capture:
    if (python := capture.recording.python) is None:
        return capture
    places = tuple(replace(it, file=end.names.get(it.file, it.file)) for it in python.places)
    recording = replace(capture.recording, python=replace(python, places=places))
    return replace(capture, recording=recording, python_texts={**capture.python_texts, **end.texts})
