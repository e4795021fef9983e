"""Makes one profile of saved ones: as it is, cut to a window, merged or compared."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from profile_codelet.drivers import profiles
from profile_codelet.drivers.ceilings import ran_on_this_cpu, with_kept_ceilings
from profile_codelet.profiler.analysis.bounds.joined import with_bounds_of
from profile_codelet.profiler.analysis.compare.changes import compare
from profile_codelet.profiler.analysis.cost.sampled_loops import LoopCosts
from profile_codelet.profiler.analysis.merge.ranks import merge_ranks
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.analysis.window import cut_window
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Profile, Run, Trace
from profile_codelet.profiler.model.recording import NO_SEARCH, SearchPaths

Window = tuple[float, float]


def combined_profile(
    paths: Sequence[Path],
    merge: bool,
    window: Window | None,
    is_steady: bool = False,
    search: SearchPaths = NO_SEARCH,
) -> Profile:
    def part_of(trace: Trace) -> Trace:
        trace = cut_window(trace, *window) if window else trace
        return profiles.steady_state(trace) if is_steady else trace

    if merge:
        # Ranks run on like machines, so the first one's stands for all.
        like = _runs_of(paths[0], search)[0]
        return profiles.profile_like(part_of(merge_ranks(_rank_traces(paths, search))), like)
    if len(paths) == 1 and not (window or is_steady):
        return profiles.open_profile(paths[0], search)
    runs = [replace(run, file=str(path)) for path in paths for run in _runs_of(path, search)]
    if window or is_steady:
        cut = [profiles.profile_like(part_of(run.trace), run) for run in runs]
        if len(cut) == 1:
            return cut[0]
        runs = [replace(new.runs[0], file=old.file) for new, old in zip(cut, runs, strict=True)]
    return _compared(runs)


def _runs_of(path: Path, search: SearchPaths) -> tuple[Run, ...]:
    runs = profiles.open_profile(path, search).runs
    if not runs:
        raise UserError(f"{path} holds loops but no run; record one with `record -o`")
    return runs


def _rank_traces(paths: Sequence[Path], search: SearchPaths) -> Iterator[Trace]:
    for path in paths:
        traces = profiles.open_traces(path, search)
        if len(traces) != 1:
            raise UserError(f"{path} holds {len(traces)} runs; --merge takes one rank's per file")
        yield with_kept_ceilings(traces[0])


def _compared(runs: Sequence[Run]) -> Profile:
    if len({run.trace.subject.codelet is None for run in runs}) > 1:
        raise UserError(
            "a codelet, which repeats its work for a fixed time, can't be compared with a "
            "program that does it once; report them apart"
        )
    profile = compare([with_kept_ceilings(run.trace) for run in runs])
    for index, run in enumerate(runs):
        # A comparison takes the costs of this machine's core, which need not be the run's.
        if (
            run.trace.recording.work
            and run.diagnosis.processor
            and not ran_on_this_cpu(run.trace.subject)
        ):
            costs = LoopCosts(run.trace, run.diagnosis.processor.mca_model)
            profile = with_bounds_of(single_profile(run.trace, costs), profile, index)
    return replace(
        profile,
        runs=tuple(
            replace(
                new,
                diagnosis=old.diagnosis,
                summary=old.summary,
                file=old.file,
                warnings=new.warnings + _unlike(runs[0], old),
            )
            for new, old in zip(profile.runs, runs, strict=True)
        ),
    )


def _unlike(first: Run, other: Run) -> tuple[str, ...]:
    """What, besides the user's change, may explain a difference."""
    subjects = first.trace.subject, other.trace.subject
    warnings = []
    if subjects[0].cpu != subjects[1].cpu:
        warnings.append(f"It ran on another CPU than run_0: {subjects[1].cpu}.")
    if subjects[1].exit_status != subjects[0].exit_status and subjects[1].exit_status:
        warnings.append(
            f"It ended with status {subjects[1].exit_status}, so it may have done less."
        )
    if len({subject.codelet.flops if subject.codelet else None for subject in subjects}) > 1:
        warnings.append("Its repetitions do a different amount of work from run_0's.")
    return tuple(warnings)
