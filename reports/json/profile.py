"""A profile as plain data: the JSON export."""

from collections.abc import Sequence
from typing import Any

from profile_codelet.profiler.model.profile import CodeletRun, Profile, Run
from profile_codelet.reports.columns import registry
from profile_codelet.reports.columns.figure import RowFigure, RowInRun, row_in_runs
from profile_codelet.reports.sections.diagnosis import diagnosis_data
from profile_codelet.reports.sections.python import python_data
from profile_codelet.reports.sections.summary import summary_data

SCHEMA = 1


def profile_data(profile: Profile) -> dict[str, object]:
    figures = [figure for figure in registry.ROW_FIGURES if figure.json]
    return {
        "schema": SCHEMA,
        "runs": [_run_data(run) for run in profile.runs],
        "rows": [
            {
                **registry.row_fields(row),
                "runs": [figures_data(figures, at) for at in row_in_runs(profile, row)],
            }
            for row in profile.rows
        ],
    }


def _run_data(run: Run) -> dict[str, object]:
    subject, recording = run.trace.subject, run.trace.recording
    return {
        "name": run.name,
        "wall_s": recording.wall_s,
        "cpu_s": run.cpu_s,
        "samples": run.samples,
        "lost": recording.lost,
        "throttled": recording.throttled,
        "sampler": recording.sampler,
        "event": recording.event,
        "frequency_hz": recording.frequency_hz,
        "pace": recording.pace,
        "gflops": subject.codelet.gflops if subject.codelet else None,
        "warnings": list(run.warnings),
        "title": subject.title,
        "file": run.file,
        "host": subject.host,
        "cpu": subject.cpu,
        "cpu_quota": subject.cpu_quota,
        "exit_status": subject.exit_status,
        "complete": subject.complete,
        "ranks": subject.ranks,
        "repeats": len(run.trace.repeat_slices),
        "start_s": recording.delay_s,
        "slice_s": recording.slice_s,
        "serial_pct": run.serial_pct,
        "idle_s": run.idle_s,
        "preempted_s": run.preempted_s,
        "blocked_s": run.blocked_s,
        "unfollowed_pct": run.unfollowed_pct,
        "efficiency_pct": run.efficiency_pct,
        "change": run.change,
        "codelet": _codelet_data(subject.codelet) if subject.codelet else None,
        "threads": run.threads,
        "clock_ghz": subject.clock_ghz,
        "ceilings": subject.ceilings,
        "summary": run.summary and summary_data(run.summary),
        **diagnosis_data(run),
        **python_data(run),
    }


def _codelet_data(codelet: CodeletRun) -> dict[str, object]:
    names = ("name", "facts", "threads", "repetitions", "median_s", "quartiles_s", "flops")
    more = ("executed_flops", "checked", "relative_error", "cycles", "instructions", "ipc")
    return {name: getattr(codelet, name) for name in names + more}


def figures_data(figures: Sequence[RowFigure], at: RowInRun) -> dict[str, object]:
    """`work.trips` goes into the object `work`, which is null where the row's own is None."""
    data: dict[str, Any] = {}
    for figure in figures:
        target, source = data, at.figures
        for field in figure.path[:-1]:
            source = getattr(source, field) if source else None
            target = target.setdefault(field, None if source is None else {})
            if target is None:
                break
        else:
            target[figure.path[-1]] = figure.value(at)
    return data
