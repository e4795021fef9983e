"""Opens the best sampler that the machine allows."""

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.sampling.settings import Settings
from profile_codelet.profiler.sampling.sources.perf.sampler import PerfSampler
from profile_codelet.profiler.sampling.sources.protocol import Sampler, SamplerDeniedError


def open_sampler(pid: int, settings: Settings, at_exec: bool) -> Sampler:
    """With `at_exec`, sampling begins when the process, now held, runs its program."""
    if settings.sampler not in ("auto", "perf", "fallback"):
        raise UserError(f"there is no sampler {settings.sampler!r}; use auto, perf or fallback")
    denials = []
    if settings.sampler != "fallback":
        try:
            return PerfSampler(pid, settings, at_exec)
        except SamplerDeniedError as denial:
            denials.append(denial)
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


def open_fallback(pid: int, settings: Settings, at_exec: bool) -> Sampler:
    from profile_codelet.profiler.sampling.sources.ptrace.sampler import PtraceSampler

    return PtraceSampler(pid, settings, at_exec)
