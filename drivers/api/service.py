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
from dataclasses import dataclass
from pathlib import Path

from profile_codelet.drivers.api.channel import Channel
from profile_codelet.drivers.api.shortages import naming_shortages
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.sampling.settings import Settings
from profile_codelet.profiler.system.unseen.program import CHANNEL


@dataclass(frozen=True)
class BlockRequest:
    pid: int
    settings: Settings
    runtimes_folder: Path
    title: str
    with_source: bool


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
        channel.send(session.runtimes.numba.shares_without_lines(capture))
        subject = profiles.subject(request.title, notes=channel.receive())
        trace = profiles.trace_of(session.runtimes.resolve(capture), subject, request.with_source)
        profile = profiles.profile_of(trace)
        profiles.remember(profile)
        channel.send(profile)
