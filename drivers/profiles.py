"""From a sampler's capture to a profile, and from a file to one."""

import contextlib
import platform
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from profile_codelet.drivers.ceilings import ran_on_this_cpu, with_ceilings, with_kept_ceilings
from profile_codelet.profiler.analysis.cost.sampled_loops import LoopCosts
from profile_codelet.profiler.analysis.merge.repeats import join_repeats
from profile_codelet.profiler.analysis.python.steady import steady_state
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.analysis.summary import with_summaries
from profile_codelet.profiler.machine.clock import measure_clock_ghz
from profile_codelet.profiler.model.diagnosis import Processor
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Profile, Run, Subject, Trace
from profile_codelet.profiler.model.recording import NO_SEARCH, Capture, Recording, SearchPaths
from profile_codelet.profiler.storage.profile_file import encode_profile, load_profile, load_traces
from profile_codelet.profiler.system.cache import cache_path, write_to_cache
from profile_codelet.profiler.system.cpu import cpu_quota, describe_cpu

if TYPE_CHECKING:
    from profile_codelet.profiler.analysis.codemap.mapping import KnownCode
    from profile_codelet.profiler.binary.binary import Binary
    from profile_codelet.profiler.remarks.given import GivenRemarks

__all__ = [
    "join_repeats",
    "last_run_path",
    "load_analysis",
    "open_profile",
    "open_traces",
    "postponed_trace",
    "profile_like",
    "profile_of",
    "remember",
    "steady_state",
    "subject",
    "trace_of",
]

_LAST_RUN = "last.profile"
_CLOCK_BURSTS = 100  # Some 3 ms, for a core that has slept to come up to speed.


def subject(title: str, **fields: Any) -> Subject:
    """A subject that ran on this machine; `fields` are Subject's optional ones."""
    fields.setdefault("cpu_quota", cpu_quota())
    fields.setdefault("clock_ghz", measure_clock_ghz(_CLOCK_BURSTS))
    return Subject(title, platform.node(), describe_cpu().name, **fields)


def load_analysis() -> None:
    """Imports what `trace_of` and `profile_of` would, for this machine's code."""
    import charset_normalizer  # noqa: F401

    import profile_codelet.profiler.analysis.codemap.mapping
    import profile_codelet.profiler.analysis.findings.diagnosis  # noqa: F401
    from profile_codelet.profiler.isa.instruction_sets import host_instruction_set

    host_instruction_set()


def trace_of(
    capture: Capture,
    subject: Subject,
    with_source: bool = True,
    known: "KnownCode | None" = None,
    remarks: "GivenRemarks | None" = None,
) -> Trace:
    from profile_codelet.profiler.analysis.codemap.mapping import map_code
    from profile_codelet.profiler.analysis.python.pickled import with_pickled_files
    from profile_codelet.profiler.analysis.work.measure import with_work

    binaries: dict[int, Binary] = {}
    capture = with_pickled_files(capture)
    code = map_code(capture, with_source, known, binaries, remarks)
    trace = Trace(subject, capture.recording, code)
    return with_work(trace, capture.states, binaries) if capture.states else trace


def postponed_trace(recording: Recording, subject: Subject) -> Trace:
    """For a recorder that is starved: it costs a few milliseconds. `open_profile` completes it."""
    trace = trace_of(Capture(recording, {}), subject)
    return replace(trace, code=replace(trace.code, is_postponed=True))


def _completed(trace: Trace, search: SearchPaths) -> Trace:
    from profile_codelet.profiler.sampling.process.later_images import find_images_later

    if not trace.code.is_postponed:
        return trace
    capture = find_images_later(trace.recording).searching(search)
    return trace_of(capture, trace.subject, with_source=False)


def profile_of(trace: Trace, diagnose: bool = True) -> Profile:
    """For a run just recorded here. Its diagnosis may take a quick probe of the machine."""
    if not diagnose:
        return with_summaries(single_profile(trace))
    return _diagnosed(with_ceilings(trace), None)


def profile_like(trace: Trace, origin: Run | None = None) -> Profile:
    """For a trace made from a file, which may have come from another machine."""
    return _diagnosed(with_kept_ceilings(trace), origin.diagnosis.processor if origin else None)


def _diagnosed(trace: Trace, processor: Processor | None) -> Profile:
    from profile_codelet.profiler.analysis.findings.diagnosis import diagnose

    costs = LoopCosts(trace, processor.mca_model if processor else None)
    profile = single_profile(trace, costs)
    diagnosis = diagnose(profile, costs, processor)
    return with_summaries(replace(profile, runs=(replace(profile.runs[0], diagnosis=diagnosis),)))


def remember(profile: Profile) -> None:
    """Keeps the profile as the last run. A cache that can't be written is no error."""
    try:
        write_to_cache(_LAST_RUN, encode_profile(profile))
    except (OSError, UserError):
        # An older run must not pass for this one.
        with contextlib.suppress(OSError):
            cache_path(_LAST_RUN).unlink()


def last_run_path() -> Path:
    path = cache_path(_LAST_RUN)
    with contextlib.suppress(OSError):
        if path.exists():
            return path
    raise UserError(
        "there is no last run; name a .profile file, or run a codelet or `record` first"
    )


def open_profile(path: str | Path | None, search: SearchPaths = NO_SEARCH) -> Profile:
    """A saved profile, a perf.data file, or with no path the last run."""
    from profile_codelet.profiler.sampling.sources.perf_data.reader import (
        is_perf_data,
        open_perf_data,
    )

    if path is None or not is_perf_data(Path(path)):
        profile = load_profile(last_run_path() if path is None else path)
        if len(profile.runs) == 1 and profile.runs[0].trace.code.is_postponed:
            return profile_like(_completed(profile.runs[0].trace, search))
        return with_summaries(_with_sources(profile, search))
    with open_perf_data(Path(path), search) as (capture, recorded):
        if ran_on_this_cpu(recorded):
            recorded = replace(recorded, clock_ghz=measure_clock_ghz(_CLOCK_BURSTS))
        return profile_like(trace_of(capture, recorded))


def _with_sources(profile: Profile, search: SearchPaths) -> Profile:
    if not search.sources:
        return profile
    from profile_codelet.profiler.analysis.codemap.sources import with_missing_sources

    runs = (replace(it, trace=with_missing_sources(it.trace, search)) for it in profile.runs)
    return replace(profile, runs=tuple(runs))


def open_traces(path: Path, search: SearchPaths = NO_SEARCH) -> list[Trace]:
    """Quicker than `open_profile`, for callers that compute their own rows."""
    from profile_codelet.profiler.sampling.sources.perf_data.reader import is_perf_data

    if is_perf_data(path):
        return [run.trace for run in open_profile(path, search).runs]
    return [_completed(trace, search) for trace in load_traces(path)]
