"""Picks the loops that are worth analysing."""

from collections.abc import Iterable, Sequence

from profile_codelet.profiler.analysis.cost.path import cold_addresses
from profile_codelet.profiler.analysis.cost.sampled_loops import LoopCosts, SampledLoop
from profile_codelet.profiler.analysis.findings.hot_loop import HotLoop
from profile_codelet.profiler.analysis.findings.program import MeasuredRow, Program
from profile_codelet.profiler.model.diagnosis import Heat, LoopAnalysis


def hot_loops(program: Program) -> list[HotLoop]:
    """By their own time, whether they are innermost or not."""
    entries = {entry.row.id: entry for entry in program.rows("loop")}
    chosen = program.loop_costs.hottest({row: it.figures for row, it in entries.items()})
    return _analysed(
        program, [(entries[row], it) for row, it in chosen.items()], program.loop_costs
    )


def loops_of(
    program: Program, entries: Iterable[MeasuredRow], heat: Sequence[Heat]
) -> list[HotLoop]:
    """The analysis of any loops, hot or not."""
    costs = LoopCosts(program.run.trace, program.processor.mca_model, heat)
    found = [(entry, it) for entry in entries if (it := costs.hottest_copy(entry.figures.code))]
    return _analysed(program, found, costs)


def _analysed(
    program: Program, found: Sequence[tuple[MeasuredRow, SampledLoop]], costs: LoopCosts
) -> list[HotLoop]:
    loops = []
    for (entry, (function, loop, body)), cost in zip(
        found, costs.of([sampled for _, sampled in found]), strict=True
    ):
        figures, total_s = entry.figures, sum(body.heat.values())
        on_path_s = sum(body.heat[address] for address in cost.path)
        on_path_pct = 100 * on_path_s / total_s if total_s else 100.0
        cold: tuple[int, ...] = ()
        if total_s and figures.samples:
            cold = cold_addresses(list(body.heat), cost.path, body.heat, total_s / figures.samples)
        own_pct = figures.elapsed_pct * figures.coverage_pct / (figures.inclusive_pct or 1.0)
        analysis = LoopAnalysis(function, loop.id, own_pct, on_path_pct, cost, cold)
        loops.append(HotLoop(program, entry, loop, body, analysis))
    return loops
