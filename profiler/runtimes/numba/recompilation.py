"""Gets lines for functions that this process compiled before it had the agent.

A forked copy of the process compiles them again, so the program's own dispatchers, caches and
output stay untouched. The new lines are used only where the machine code is the same.
"""

import os
import signal
import sys
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path

from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.internals import recompile
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.journal import (
    SUFFIX,
    Journal,
)
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.recorder import Recorder
from profile_codelet.profiler.system.unseen.copy import run_in_copy

LIMIT_PER_FUNCTION_S = 120
# A large function may take half a minute to compile, which a few samples don't justify.
HOT_SHARE = 0.01
LIMIT_FOR_ALL_COLD_S = 3


class Recompiler:
    """Keeps what it compiled, so that later blocks don't wait for the same functions."""

    def __init__(self) -> None:
        self._tried: set[str] = set()
        self._tried_briefly: set[str] = set()
        self._journals: dict[str, bytes] = {}

    def provide(self, shares: Mapping[str, float], recorder: Recorder) -> None:
        """Put journals with second compilations of these symbols beside the recorder's own."""
        folder = Path(recorder.journal.folder)
        untried = shares.keys() - self._tried
        hot = {symbol for symbol in untried if shares[symbol] >= HOT_SHARE}
        cold = untried - hot - self._tried_briefly
        with recorder.guard("recompiled"):
            for name, content in self._journals.items():
                (folder / name).write_bytes(content)
            if hot or cold:
                pids = run_in_copy(lambda: _be_copy(hot, cold, recorder), recompile.compiler_lock())
                self._tried |= hot
                self._tried_briefly |= cold
                for path in (it for pid in pids for it in folder.glob(f"{pid}-*{SUFFIX}")):
                    self._journals[path.name] = path.read_bytes()


def _be_copy(hot: Collection[str], cold: Collection[str], recorder: Recorder) -> None:
    _fall_silent()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    signal.alarm(LIMIT_PER_FUNCTION_S)
    # A journal that inherits nothing can be used again in later recordings.
    recorder.journal = Journal(recorder.journal.folder)
    with recorder.guard("recompiled"):
        for pairs in recompile.compile_again(hot):
            _keep(pairs, recorder)
            signal.alarm(LIMIT_PER_FUNCTION_S)
        signal.alarm(LIMIT_FOR_ALL_COLD_S)
        for pairs in recompile.compile_again(cold):
            _keep(pairs, recorder)


def _keep(pairs: Mapping[str, str], recorder: Recorder) -> None:
    recorder.save_objects()
    recorder.write("recompiled", symbols=pairs)


def _fall_silent() -> None:
    """The user has seen the compiler's output and warnings once already."""
    warnings.simplefilter("ignore")
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    for descriptor in (1, 2):
        os.dup2(sys.stdout.fileno(), descriptor)
