"""Opens the best sampler that the machine allows."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.sampling.settings import Settings
from profile_codelet.profiler.sampling.sources.perf.counted import counted_events
from profile_codelet.profiler.sampling.sources.perf.denial import find_denial
from profile_codelet.profiler.sampling.sources.perf.sampler import PerfSampler
from profile_codelet.profiler.sampling.sources.protocol import Sampler, SamplerDeniedError
from profile_codelet.profiler.system import procfs

if TYPE_CHECKING:
    from profile_codelet.profiler.sampling.sources.ptrace.sampler import TracerProcess

OpenSampler = Callable[[int, Settings, bool], Sampler]
"""With the last argument, sampling begins when the process, now held, runs its program."""


class Fallback:
    """Loads the sampler only if it is needed. `mark` lies in the environment of the program."""

    def __init__(self, mark: bytes) -> None:
        self._mark = mark
        self._tracer: TracerProcess | None = None

    def fork_for(self, settings: Settings) -> Callable[[], int]:
        """Yama lets a tracer reach a program's children only if it is their ancestor."""
        if procfs.yama_scope() != 1 or settings.sampler == "perf":
            return os.fork
        if settings.sampler != "fallback" and not find_denial():
            return os.fork
        return self._tracer_process().fork_program

    def open(self, pid: int, settings: Settings, at_exec: bool) -> Sampler:
        from profile_codelet.profiler.sampling.sources.ptrace.sampler import PtraceSampler

        return PtraceSampler(pid, settings, at_exec, self._mark, self._tracer_process())

    def close(self) -> None:
        if self._tracer is not None:
            self._tracer.close()

    def _tracer_process(self) -> "TracerProcess":
        from profile_codelet.profiler.sampling.sources.ptrace.sampler import TracerProcess

        self._tracer = self._tracer or TracerProcess()
        return self._tracer


def check_events(settings: Settings) -> None:
    """Refuses those that can't be sampled, so that no program is started in vain."""
    if not settings.events:
        return
    if settings.sampler == "fallback":
        raise UserError("the fallback sampler has no further events; --event needs perf's")
    if denial := find_denial():
        raise _no_events(denial)
    counted_events(settings.events, settings.frequency_hz)


def _no_events(denial: SamplerDeniedError) -> UserError:
    return UserError(f"--event needs the perf sampler, but {denial}; {denial.remedy}")


def open_sampler(
    pid: int, settings: Settings, at_exec: bool, open_fallback: OpenSampler
) -> Sampler:
    if settings.sampler not in ("auto", "perf", "fallback"):
        raise UserError(f"there is no sampler {settings.sampler!r}; use auto, perf or fallback")
    denials = []
    if settings.sampler != "fallback":
        try:
            return PerfSampler(pid, settings, at_exec)
        except SamplerDeniedError as denial:
            denials.append(denial)
    if settings.events and denials:
        raise _no_events(denials[0])
    if settings.sampler == "perf":
        raise UserError(f"{denials[0]}; {denials[0].remedy}, or use --sampler fallback")
    try:
        fallback = open_fallback(pid, settings, at_exec)
    except SamplerDeniedError as denial:
        reasons = "".join(f"\n  {each}: {each.remedy}" for each in (*denials, denial))
        raise UserError(f"cannot sample process {pid}:{reasons}") from denial
    notes = (f"Sampled with the fallback, as {each}; for perf, {each.remedy}." for each in denials)
    fallback.method = fallback.method._replace(warnings=tuple(notes))
    return fallback
