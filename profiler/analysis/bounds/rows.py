"""Gives each hot loop of a run its bound, and each loop its share of a ceiling."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from profile_codelet.profiler.analysis.bounds.ceiling_shares import with_ceiling_shares
from profile_codelet.profiler.analysis.bounds.demand import HOT_SHARE
from profile_codelet.profiler.analysis.bounds.evidence import Evidence, data_of_run
from profile_codelet.profiler.analysis.bounds.hidden_time import (
    FaultCosts,
    frequent_calls,
    measured_calls,
)
from profile_codelet.profiler.analysis.bounds.rules import EXPLAINS, judge
from profile_codelet.profiler.analysis.bounds.wording import NAMES, Verdict, unknown
from profile_codelet.profiler.analysis.cost.sampled_loops import LoopCosts
from profile_codelet.profiler.model.cost import LoopCost
from profile_codelet.profiler.model.profile import Profile, Row, RowRun
from profile_codelet.profiler.model.work import Bound

LEAST_SAMPLES = 15
NEARLY_ALL = 0.97

_CostAndHeat = tuple[LoopCost, Mapping[int, float]]
_Shares = defaultdict[Bound | None, float]
"""A loop's inclusive share of the CPU time, in percent, by what bounds each part."""


def with_bounds(profile: Profile, costs: LoopCosts) -> Profile:
    """For a profile of one run. One that was recorded without work gets none."""
    loops = {it.id: figures for it in profile.rows if it.kind == "loop" and (figures := it.runs[0])}
    if not any(figures.work for figures in loops.values()):
        return profile
    try:
        profile = with_ceiling_shares(profile)
        verdicts = _verdicts(profile, loops, costs)
    except Exception as error:  # No run is lost over its explanation.
        failed = unknown(f"its analysis failed ({error!r})")
        verdicts = {row: failed for row, figures in loops.items() if figures.work}
    rows = list(profile.rows)
    for row, (bound, reason) in verdicts.items():
        runs = (it and replace(it, bound=bound, bound_reason=reason) for it in rows[row].runs)
        rows[row] = replace(rows[row], runs=tuple(runs))
    return replace(profile, rows=tuple(rows))


def _verdicts(
    profile: Profile, loops: Mapping[int, RowRun], costs: LoopCosts
) -> dict[int, Verdict]:
    faults, run_bytes = FaultCosts(profile.runs[0]), data_of_run(profile)
    hot = {
        row: figures
        for row, figures in loops.items()
        if (figures.with_calls_pct or figures.inclusive_pct) + faults.share_pct(figures)
        >= 100 * HOT_SHARE
    }
    cost_of = _costs(loops, costs)
    verdicts: dict[int, Verdict] = {}
    shares: defaultdict[int | None, _Shares] = defaultdict(lambda: defaultdict(float))
    for row, figures in reversed(hot.items()):  # Inner loops first.
        own = _own_verdict(Evidence(profile.runs[0], figures, run_bytes, *cost_of.get(row, ())))
        shares[row][own.bound] += figures.coverage_pct
        is_mostly_own = figures.coverage_pct >= EXPLAINS * figures.inclusive_pct
        verdicts[row] = (
            faults.verdict(figures)
            or measured_calls(figures)
            or (own if is_mostly_own else _of_nest(figures, shares[row]))
        )
        if verdicts[row].bound in ("page_faults", "calls"):
            shares[row] = defaultdict(float, {verdicts[row].bound: figures.inclusive_pct})
        _add_to_parent(profile.rows[row], shares)
    return verdicts


def _add_to_parent(row: Row, shares: Mapping[int | None, _Shares]) -> None:
    for bound, share_pct in shares[row.id].items():
        shares[row.parent][bound] += share_pct


def _own_verdict(loop: Evidence) -> Verdict:
    if loop.figures.samples < LEAST_SAMPLES:
        return frequent_calls(loop.figures) or unknown("it has too few samples")
    verdict = judge(loop)
    # A wait for memory among the loop's own instructions was measured, and the callees were not.
    if verdict.bound in ("memory", "memory_latency"):
        return verdict
    return frequent_calls(loop.figures) or verdict


def _of_nest(figures: RowRun, shares: _Shares) -> Verdict:
    known = {bound: pct / figures.inclusive_pct for bound, pct in shares.items() if bound and pct}
    ranked = sorted(known, key=lambda bound: -known[bound])
    if ranked and known[ranked[0]] >= EXPLAINS:
        share, name = known[ranked[0]], NAMES[ranked[0]]
        return Verdict(
            ranked[0], f"With its inner loops, {share:.0%} of its time is bound by {name}."
        )
    if sum(known.values()) < EXPLAINS:
        return unknown(
            "most of its time is in inner loops that are too small or have no known bound"
        )
    parts = ", ".join(f"{known[bound]:.0%} by {NAMES[bound]}" for bound in ranked[:3])
    return Verdict(None, f"Its inner loops are bound differently: {parts}.")


def _costs(loops: Mapping[int, RowRun], costs: LoopCosts) -> dict[int, _CostAndHeat]:
    """An outer loop's instructions don't run one after another, unless its inner ones hardly do."""
    chosen = costs.hottest(loops)
    return {
        row: (cost, loop.body.heat)
        for (row, loop), cost in zip(chosen.items(), costs.of(list(chosen.values())), strict=True)
        if loops[row].coverage_pct >= NEARLY_ALL * loops[row].inclusive_pct
    }
