"""Opens the best sampler that the machine allows."""

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.sampling.events import Sampler, SamplerDeniedError
from profile_codelet.profiler.sampling.perf.sampler import PerfSampler
from profile_codelet.profiler.sampling.settings import Settings


def open_sampler(pid: int, settings: Settings, at_exec: bool) -> Sampler:
    """With `at_exec`, sampling begins when the process, now held, runs its program."""
    try:
        return PerfSampler(pid, settings, at_exec)
    except SamplerDeniedError as denial:
        raise UserError(f"Cannot sample: {denial}; {denial.remedy}.") from denial
