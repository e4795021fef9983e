"""Chooses the rows to annotate, and completes the diagnosis for them."""

import os
from collections import defaultdict
from dataclasses import replace
from difflib import get_close_matches

from profile_codelet.profiler.analysis.annotation import instruction_heat
from profile_codelet.profiler.analysis.findings.hot_loops import loops_of
from profile_codelet.profiler.analysis.findings.program import MeasuredRow, Program
from profile_codelet.profiler.model.diagnosis import Processor
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Profile, Row, Run
from profile_codelet.profiler.model.python import LEAST_LEADING_PCT

DEFAULT_ROWS = 3
_LEAST_SHARE_OF_HOTTEST = 0.1
_NAMED_IN_ERRORS = 5


def select_rows(
    profile: Profile, loop_id: int | None, function: str | None, module: str | None
) -> list[MeasuredRow]:
    """Hottest first. Loop ids are per module, so one id can name several loops: all are given."""
    if not profile.runs:
        raise UserError("this profile has loops but no samples; record a run to annotate")
    rows = [MeasuredRow(row, figures) for row in profile.rows if (figures := row.runs[0])]
    rows = _named(rows, "module", module)
    rows = _named(rows, "function", function)
    rows.sort(key=lambda entry: -entry.figures.coverage_pct)
    loops = [entry for entry in rows if entry.row.kind == "loop"]
    sampled = [entry for entry in loops if entry.figures.samples]
    if loop_id is not None:
        matches = [entry for entry in loops if entry.row.loop_id == loop_id]
        if not matches:
            raise UserError(f"there is no loop {loop_id} here; {_hottest(sampled)}")
        return [entry for entry in matches if entry.figures.inclusive_pct] or matches
    if function is not None:
        return [entry for entry in rows if entry.row.kind == "function"]
    sampled = sampled or [entry for entry in rows if entry.figures.samples]
    if not sampled:
        raise UserError("there are no samples to annotate; record a longer run")
    least_pct = _LEAST_SHARE_OF_HOTTEST * sampled[0].figures.coverage_pct
    chosen: list[MeasuredRow] = []
    for entry in sampled:
        # An outer loop's listing holds its inner loops: don't show them twice.
        nested = any(_nested(profile, entry.row, other.row) for other in chosen)
        if entry.figures.coverage_pct >= least_pct and not nested:
            chosen.append(entry)
        if len(chosen) == DEFAULT_ROWS:
            break
    return chosen


def select_python_files(profile: Profile, name: str | None) -> list[str]:
    """Those that a path or its end names. Without one, the hottest, if Python lines lead."""
    figures = profile.runs[0].python if profile.runs else None
    shares: defaultdict[str, float] = defaultdict(float)
    for line in figures.lines if figures else ():
        shares[line.file] += line.share_pct
    files = sorted(shares, key=lambda file: -shares[file])
    if name is None:
        return [file for file in files[:DEFAULT_ROWS] if shares[file] >= LEAST_LEADING_PCT]
    if not files:
        raise UserError(
            "the profile has no Python lines; record a program of CPython 3.11 or newer"
        )
    exact = [file for file in files if file in (name, os.path.abspath(name))]
    if named := exact or [file for file in files if file.endswith(f"/{name}")]:
        return named
    offer = ", ".join(os.path.basename(file) for file in files[:_NAMED_IN_ERRORS])
    raise UserError(f"the profile has no Python lines in {name!r}; try {offer}")


def _nested(profile: Profile, one: Row, other: Row) -> bool:
    outer, inner = sorted((one, other), key=lambda row: row.depth)
    while inner.parent is not None and inner.depth > outer.depth:
        inner = profile.rows[inner.parent]
    return inner is outer


def with_analyses(profile: Profile, rows: list[MeasuredRow]) -> Run:
    """The first run, with the analysis of rows that were too cold to get one when recorded."""
    run = profile.runs[0]
    diagnosis = run.diagnosis
    heat = diagnosis.heat or instruction_heat(run.trace)
    known = {(analysis.function, analysis.loop) for analysis in diagnosis.loops}
    missing = [e for e in rows if e.row.kind == "loop" and known.isdisjoint(e.figures.code)]
    program = Program(profile, None, diagnosis.processor or Processor("", 0, 0))
    added = tuple(loop.analysis for loop in loops_of(program, missing, heat))
    return replace(run, diagnosis=replace(diagnosis, heat=heat, loops=diagnosis.loops + added))


def _named(rows: list[MeasuredRow], field: str, name: str | None) -> list[MeasuredRow]:
    if name is None:
        return rows
    names = list(dict.fromkeys(getattr(entry.row, field) for entry in rows))
    wanted = {name} if name in names else {known for known in names if name in known}
    if not wanted:
        offer = get_close_matches(name, names) or names[:_NAMED_IN_ERRORS]
        raise UserError(f"the profile has no {field} {name!r}; try {', '.join(offer)}")
    return [entry for entry in rows if getattr(entry.row, field) in wanted]


def _hottest(loops: list[MeasuredRow]) -> str:
    names = (f"{entry.row.loop_id} ({entry.row.module})" for entry in loops[:_NAMED_IN_ERRORS])
    return f"the hottest are {', '.join(names)}" if loops else "no loop has samples"
