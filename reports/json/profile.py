"""A profile as plain data: the JSON export."""

from dataclasses import asdict

from profile_codelet.profiler.model.comparison import Change
from profile_codelet.profiler.model.profile import Call, CodeletRun, Profile, Row, RowRun, Run
from profile_codelet.reports.blocks import Cell
from profile_codelet.reports.sections.diagnosis import diagnosis_data

SCHEMA = 1
SCALAR_FIGURES = (
    "samples",
    "coverage_pct",
    "inclusive_pct",
    "max_time_s",
    "wall_time_s",
    "threads",
    "deviation_pct",
    "elapsed_pct",
    "imbalance",
    "with_calls_pct",
    "efficiency_pct",
)


def profile_data(profile: Profile) -> dict[str, object]:
    return {
        "schema": SCHEMA,
        "runs": [_run_data(run) for run in profile.runs],
        "rows": [
            {**_identity(row), "runs": [_figures_data(row, run) for run in range(len(row.runs))]}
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
        "pace": asdict(recording.pace) if recording.pace else None,
        "gflops": subject.codelet.gflops if subject.codelet else None,
        "warnings": list(run.warnings),
        "title": subject.title,
        "file": run.file,
        "host": subject.host,
        "cpu": subject.cpu,
        "exit_status": subject.exit_status,
        "complete": subject.complete,
        "ranks": subject.ranks,
        "repeats": len(run.trace.repeat_slices),
        "start_s": recording.delay_s,
        "slice_s": recording.slice_s,
        "serial_pct": run.serial_pct,
        "idle_s": run.idle_s,
        "unfollowed_pct": run.unfollowed_pct,
        "efficiency_pct": run.efficiency_pct,
        "change": _change_data(run.change),
        "codelet": _codelet_data(subject.codelet) if subject.codelet else None,
        "threads": [asdict(thread) for thread in run.threads],
        **diagnosis_data(run),
    }


def _codelet_data(codelet: CodeletRun) -> dict[str, object]:
    names = ("name", "facts", "threads", "repetitions", "median_s", "quartiles_s", "flops")
    more = ("executed_flops", "checked", "relative_error", "cycles", "instructions", "ipc")
    return {name: getattr(codelet, name) for name in names + more}


def _identity(row: Row) -> dict[str, Cell]:
    source = row.source
    return {
        "id": row.id,
        "parent": row.parent,
        "kind": row.kind,
        "name": row.name,
        "function": row.function,
        "module": row.module,
        "file": source.file if source else None,
        "line": source.line if source else None,
        "line_first": source.first if source else None,
        "line_last": source.last if source else None,
        "depth": row.depth,
        "compilation_options": row.compilation_options,
        "full_name": row.full_name,
        "inlined_from": source.inlined_from if source else None,
        "loop_id": row.loop_id,
        "address": row.address,
    }


def _scalars(figures: RowRun | None) -> dict[str, Cell]:
    """Where a run lacks the row, its figures are unknown."""
    scalars: dict[str, Cell] = {name: getattr(figures, name, None) for name in SCALAR_FIGURES}
    interval = figures.interval_pct if figures else None
    scalars["coverage_low_pct"], scalars["coverage_high_pct"] = interval or (None, None)
    return scalars


def _figures_data(row: Row, run: int) -> dict[str, object]:
    figures = row.runs[run]
    return {
        "present": figures is not None,
        **_scalars(figures),
        "categories": figures.categories if figures else None,
        "thread_s": figures.thread_s if figures else {},
        "timeline_s": figures.timeline_s if figures else [],
        "callers": _calls_data(figures.callers if figures else ()),
        "calling_loops": _calls_data(figures.calling_loops if figures else ()),
        "callees": _calls_data(figures.callees if figures else ()),
        "change": _change_data(row.changes[run] if row.changes else None),
    }


def _calls_data(calls: tuple[Call, ...]) -> list[dict[str, object]]:
    return [asdict(call) for call in calls]


def _change_data(change: Change | None) -> dict[str, object] | None:
    return asdict(change) if change else None
