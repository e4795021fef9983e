"""How well a codelet, and each of its loops, uses more threads."""

from collections.abc import Sequence
from dataclasses import replace

from profile_codelet.profiler.analysis.compare.matching import matched_forest
from profile_codelet.profiler.analysis.rows import tabulate
from profile_codelet.profiler.model.profile import CodeletRun, Profile, Row, Trace

LEAST_SHARE_PCT = 1.0


def scaling(traces: Sequence[Trace]) -> Profile:
    """Efficiency is the first run's cost over this run's: threads × elapsed time per repetition."""
    profile = tabulate(traces, matched_forest(traces))
    codelets = [trace.subject.codelet for trace in traces if trace.subject.codelet]
    costs_s = [codelet.threads * codelet.median_s for codelet in codelets]
    runs = (
        replace(run, efficiency_pct=100 * costs_s[0] / cost_s)
        for run, cost_s in zip(profile.runs, costs_s, strict=True)
    )
    return Profile(tuple(runs), tuple(_with_efficiency(row, codelets) for row in profile.rows))


def _with_efficiency(row: Row, codelets: Sequence[CodeletRun]) -> Row:
    costs_s = [
        codelet.threads * codelet.median_s * figures.elapsed_pct / 100
        if figures and figures.elapsed_pct >= LEAST_SHARE_PCT
        else None
        for codelet, figures in zip(codelets, row.runs, strict=True)
    ]
    runs = (
        replace(figures, efficiency_pct=100 * costs_s[0] / cost_s)
        if figures and cost_s and costs_s[0]
        else figures
        for figures, cost_s in zip(row.runs, costs_s, strict=True)
    )
    return replace(row, runs=tuple(runs))
