"""Notices that this process was stopped and continued, as by Ctrl-Z and `fg`."""

import signal
from collections.abc import Callable
from typing import TypeVar

from profile_codelet.profiler.model.errors import UserError

# A throttle such as cpulimit pauses every attempt, so trying again has to end.
MOST_ATTEMPTS = 10

Result = TypeVar("Result")

_resumptions = 0


class PauseWatch:
    """Goes by SIGCONT, which ends every kind of stop. Only the main thread can make one."""

    def __init__(self) -> None:
        signal.signal(signal.SIGCONT, _count_resumption)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCONT])
        self._seen = _resumptions
        self.noticed = 0

    def was_paused(self) -> bool:
        """Since the last call. `noticed` counts the calls that said yes."""
        if self._seen == _resumptions:
            return False
        self._seen = _resumptions
        self.noticed += 1
        return True


def unpaused(
    attempt: Callable[[], Result], stands_anyway: Callable[[Result], bool] = lambda _: False
) -> Result:
    """The result of the first attempt in which no pause fell."""
    pauses = PauseWatch()
    for _ in range(MOST_ATTEMPTS):
        result = attempt()
        if not pauses.was_paused() or stands_anyway(result):
            return result
    raise UserError(
        f"a pause fell into {MOST_ATTEMPTS} attempts in a row at one measurement; "
        "run this where nothing keeps stopping and continuing it, as cpulimit does"
    )


def _count_resumption(*_: object) -> None:
    global _resumptions
    _resumptions += 1
