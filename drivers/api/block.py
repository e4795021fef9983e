"""`with profile() as run:` samples one block of the calling program."""

import linecache
import math
import os
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import replace
from types import TracebackType
from typing import Self

from profile_codelet.drivers.api.helper import Helper
from profile_codelet.drivers.api.result import Result
from profile_codelet.drivers.api.service import BlockEnd, BlockRequest
from profile_codelet.drivers.api.shortages import naming_shortages
from profile_codelet.drivers.progress import progress
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.python import PICKLED_FILE
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.sources import (
    Sources,
    cell_name,
)
from profile_codelet.profiler.runtimes.numba.recompilation import Recompiler
from profile_codelet.profiler.runtimes.registry import Runtimes
from profile_codelet.profiler.sampling.settings import DEFAULT_FREQUENCY_HZ, Settings

SAMPLERS = ("auto", "perf", "fallback")

_recompiler = Recompiler()
_profiled_pids: set[int] = set()
_entry_lock = threading.Lock()


def profile(
    *,
    calls: bool = False,
    frequency: float = DEFAULT_FREQUENCY_HZ,
    sampler: str = "auto",
    source: bool = True,
    recompile: bool = True,
    title: str | None = None,
    work: bool = True,
    events: str | Iterable[str] = (),
    python: bool = True,
    own: str | Iterable[str] = (),
    steady: bool = False,
) -> "ProfiledBlock":
    """Sample a `with` block, on all threads and in the processes that it starts.

    calls: capture stacks, and charge calls to the calling loops.
    frequency: samples per second of each thread's CPU time.
    sampler: "perf", "fallback", or "auto" for perf events where they are allowed.
    source: keep source text in the result.
    recompile: after the block, get the lines of Numba functions that were compiled before it
        from a second compilation.
    title: the result's heading; by default the place of the block.
    work: measure loops' trips, FLOPs, bytes and page faults.
    events: further perf events to count for each row, by perf's names, such as "cache-misses".
    python: read Python's stacks, for the shares of your own lines.
    own: installed packages whose lines count as your own.
    steady: leave out imports and compilation.
    """
    if sampler not in SAMPLERS:
        raise UserError(f"sampler is {sampler!r}; it must be one of {', '.join(SAMPLERS)}")
    if not isinstance(frequency, int | float) or not 1 <= frequency < math.inf:
        raise UserError(f"frequency is {frequency!r}; it must be a number of hertz from 1 up")
    names, packages = _names("events", events, "cache-misses"), _names("own", own, "sklearn")
    caller = sys._getframe(1)
    place = f"{os.path.basename(caller.f_code.co_filename)}:{caller.f_lineno}"
    settings = Settings(frequency, sampler, calls, work=work, events=names)
    settings = replace(settings, python=python, own_packages=packages)
    return ProfiledBlock(settings, title or f"Block at {place}", source, recompile, steady)


def _names(argument: str, given: str | Iterable[str], example: str) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise UserError(f"{argument} is {given!r}; it must be names, such as [{example!r}]")
    return names


class ProfiledBlock:
    """The context manager that `profile` returns. `result` is there once the block has ended."""

    def __init__(
        self, settings: Settings, title: str, source: bool, recompile: bool, steady: bool = False
    ) -> None:
        self._settings, self._title, self._source = settings, title, source
        self._recompile, self._steady = recompile, steady
        self._outcome: Result | BaseException | None = None

    @property
    def result(self) -> Result:
        if self._outcome is None:
            raise UserError("there is no result yet; read `result` after the `with` block")
        if isinstance(self._outcome, BaseException):
            raise UserError(f"the block has no result: {self._outcome!r}") from self._outcome
        return self._outcome

    def __enter__(self) -> Self:
        with naming_shortages(), ExitStack() as resources:
            resources.enter_context(_only_block())
            self._pid, self._outcome = os.getpid(), None
            runtimes = resources.enter_context(closing(Runtimes()))
            request = BlockRequest(
                self._pid, self._settings, runtimes.folder, self._title, self._source, self._steady
            )
            self._helper = resources.enter_context(Helper(request))
            self._agent = runtimes.numba.agent()
            self._agent.start()
            resources.callback(self._agent.stop)
            resources.enter_context(_environment(runtimes.environment(os.environ)))
            self._helper.start()
            resources.enter_context(_environment(self._helper.permission_for_children()))
            self._resources = resources.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        if os.getpid() != self._pid:
            return  # A forked child is leaving the block; the recording is its parent's.
        try:
            with naming_shortages():
                self._outcome = self._finish(kind)
        except BaseException as failure:
            self._outcome = failure
            if not isinstance(failure, Exception):
                raise
            if kind is None:
                with suppress(ValueError):  # The program has closed `sys.stderr`.
                    text = f"profile() has no result: {failure}"
                    warnings.warn(text, RuntimeWarning, stacklevel=2)
        finally:
            self._resources.close()

    def _finish(self, raised: type[BaseException] | None) -> Result:
        without_lines, python_files = self._helper.stop()
        recorder = self._agent.recorder
        if without_lines and recorder is not None and self._recompile:
            with _showing("Compiling Numba functions again, for their lines"):
                _recompiler.provide(without_lines, recorder)
        notes = () if raised is None else (f"The block ended with {raised.__name__}.",)
        texts: dict[str, str] = {}
        sources = Sources(texts.__setitem__)
        # A pickled function may be from any cell. Of two texts for one cell the later holds,
        # which is a magic's own.
        cells = list(filter(cell_name, list(linecache.cache)))
        cells = [it for it in cells if it in python_files or PICKLED_FILE in python_files]
        names = {file: sources.name(file) for file in (*cells, *python_files)}
        return Result(self._helper.analyse(BlockEnd(notes, names, texts)))


def _showing(activity: str) -> AbstractContextManager[object]:
    """The program may have no standard error, or have closed it."""
    return nullcontext() if getattr(sys.stderr, "closed", True) else progress(activity, None)


@contextmanager
def _only_block() -> Iterator[None]:
    pid = os.getpid()
    with _entry_lock:
        if pid in _profiled_pids:
            raise UserError(
                "a profile() block is open already, and it samples every thread; end it first"
            )
        _profiled_pids.add(pid)
    try:
        yield
    finally:
        _profiled_pids.discard(pid)


@contextmanager
def _environment(wanted: Mapping[str, str]) -> Iterator[None]:
    """For the Pythons that the block starts. What the block itself sets stays as it was set."""
    before = {name: os.environ.get(name) for name in wanted if os.environ.get(name) != wanted[name]}
    os.environ.update({name: wanted[name] for name in before})
    try:
        yield
    finally:
        for name, value in before.items():
            if os.environ.get(name) == wanted[name]:
                del os.environ[name]
                os.environ.update({} if value is None else {name: value})
