"""Bounds in a table of several runs, where one row may stand for several loops of the code.

The work of a vector body and its remainder has no common iteration to judge. So each run is judged
alone, and a row takes the verdict and the ceiling of the loop that has most of its time.
"""

from collections.abc import Sequence
from dataclasses import replace

from profile_codelet.profiler.analysis.bounds.rules import EXPLAINS
from profile_codelet.profiler.analysis.bounds.wording import Verdict, unknown
from profile_codelet.profiler.model.profile import Profile, RowRun


def with_bounds_of(alone: Profile, joined: Profile, run: int) -> Profile:
    """`alone` is the profile of that run by itself."""
    judged = (it for row in alone.rows if (it := row.runs[0]) and (it.bound_reason or it.ceiling))
    by_key = {key: figures for figures in judged for key in figures.code}
    rows = []
    for row in joined.rows:
        runs = list(row.runs)
        if (figures := runs[run]) and (loops := [by_key[k] for k in figures.code if k in by_key]):
            runs[run] = _judged_by(loops, figures)
        rows.append(replace(row, runs=tuple(runs)))
    return replace(joined, rows=tuple(rows))


def _judged_by(loops: Sequence[RowRun], joined: RowRun) -> RowRun:
    joined = replace(joined, ceiling=_hottest(loops, joined.inclusive_pct).ceiling)
    if not (judged := [it for it in loops if it.bound_reason]):
        return joined
    bound, reason = _verdict(judged, joined.inclusive_pct)
    return replace(joined, bound=bound, bound_reason=reason)


def _hottest(loops: Sequence[RowRun], whole_pct: float) -> RowRun:
    main = max(loops, key=lambda it: it.coverage_pct)
    if main.coverage_pct >= EXPLAINS * whole_pct:
        return main
    return max(loops, key=lambda it: it.inclusive_pct)


def _verdict(loops: Sequence[RowRun], whole_pct: float) -> Verdict:
    main = _hottest(loops, whole_pct)
    alike_pct = sum(it.inclusive_pct for it in loops if it.bound == main.bound)
    if alike_pct < EXPLAINS * whole_pct and any(it.bound != main.bound for it in loops):
        return unknown("the compiler's copies of it are bound differently")
    return Verdict(main.bound, main.bound_reason or "")
