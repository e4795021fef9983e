"""The profiled program's handle on its helper process."""

import os
import socket
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from profile_codelet.drivers.api import service
from profile_codelet.drivers.api.channel import Channel
from profile_codelet.drivers.api.shortages import naming_shortages
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Profile
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent import (
    TRACER_VARIABLE,
    tracing,
)
from profile_codelet.profiler.sampling.process.child import allow_tracing_by
from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.standard_streams import above_standard_streams
from profile_codelet.profiler.system.unseen.program import UnseenProgram

# The caller's search path comes last: a `random.py` of the user's must not stand in for Python's.
_BOOTSTRAP = f"import sys; sys.path += sys.argv[1:]; import {service.__name__} as it; it.main()"
_PACKAGE_PARENT = Path(__file__).parents[3]
_EXIT_WAIT_S = 2.0
_MOST_RESUMPTIONS = 30


class Helper:
    """Call `start`, `stop` and `analyse`, in this order."""

    def __init__(self, request: service.BlockRequest) -> None:
        self._request = request
        self._resumptions, self._has_ended = 0, False
        paths = [str(_PACKAGE_PARENT), *map(str, sys.path)]
        with ExitStack() as resources:
            resources.callback(allow_tracing_by, 0)
            near_end, far_end = (above_standard_streams(it.detach()) for it in socket.socketpair())
            self._channel = Channel(near_end, self._check_alive)
            try:
                command = [sys.executable, "-P", "-c", _BOOTSTRAP, *paths]
                self._process = UnseenProgram(command, far_end)
                resources.callback(self._process.close, _EXIT_WAIT_S)
            finally:
                resources.callback(self._channel.close)
                os.close(far_end)
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def start(self) -> None:
        """Sampling is on when this returns."""
        self._ask(self._request)
        allow_tracing_by(self._process.pid)
        self._ask("start")

    def permission_for_children(self) -> dict[str, str]:
        """After `start`: what their environment needs where Yama would keep the fallback out."""
        if procfs.yama_scope() != 1:
            return {}
        tracing.allow_tracer_in_forks(TRACER_VARIABLE)
        return {TRACER_VARIABLE: str(self._process.pid)}

    def stop(self) -> service.Stopped:
        stopped: service.Stopped = self._ask("stop")
        return stopped

    def analyse(self, end: service.BlockEnd) -> Profile:
        result: Profile = self._ask(end)
        return result

    def _ask(self, message: object) -> Any:
        try:
            self._channel.send(message)
            reply = self._channel.receive()
        except (EOFError, ConnectionError) as error:
            raise self._early_end() from error
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _check_alive(self) -> None:
        """An analysis may take any time, so there is no deadline for a helper that works."""
        if self._has_ended:
            raise EOFError
        # Its last message may have come just now, so the channel gets one more look.
        self._has_ended = self._process.has_ended()
        self._resumptions += self._process.resume()
        if self._resumptions > _MOST_RESUMPTIONS:
            raise UserError("the sampling process is stopped, and does not stay continued")

    def _early_end(self) -> Exception:
        try:
            with naming_shortages():
                self._process.check_started()
        except OSError as error:
            return UserError(f"cannot run {sys.executable!r} to sample: {error.strerror}")
        if words := self._process.last_words():
            return UserError(f"the sampling process ended early, saying: {words}")
        return UserError("the sampling process ended early; was it killed, or short of memory?")
