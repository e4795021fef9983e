"""Predicts each codelet from the machine code of its loops, and how often they run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from profile_codelet.codelets.protocol import Codelet, Request
from profile_codelet.drivers import profiles
from profile_codelet.drivers.harness.messages import SampledTask
from profile_codelet.drivers.harness.run import run_codelet
from profile_codelet.drivers.validation.case import Case
from profile_codelet.profiler.analysis.cost.prediction import predict_work
from profile_codelet.profiler.analysis.cost.sampled_loops import LoopCosts, SampledLoop
from profile_codelet.profiler.machine.ceilings import ceilings_of
from profile_codelet.profiler.model.cost import LoopCost
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.machine import Machine
from profile_codelet.profiler.model.profile import Trace
from profile_codelet.profiler.model.work import Work
from profile_codelet.profiler.sampling.settings import Settings

_SAMPLED_S = 0.5


class CountedLoop(NamedTuple):
    """The figures are of one iteration without inner loops; `iterations` of one repetition."""

    function: int
    iterations: float
    cycles: float
    flops: float


def codelet_case(codelet: Codelet, machine: Machine) -> Case:
    """A whole repetition, over the trips in which its hottest loop would do all of its FLOPs.

    The samples say which loops to read and how often they run, but never how long they take. What
    the codelet does outside the loops that could be counted is error.
    """
    plan = codelet.plan(Request())
    trace = run_codelet(
        SampledTask(codelet.name, plan.request, _SAMPLED_S), plan, Settings(), False
    )
    trace = replace(trace, subject=replace(trace.subject, ceilings=ceilings_of(machine)))
    costs = LoopCosts(trace)
    sampled = _hottest_first(trace, costs)
    analysed = list(zip(sampled, costs.of([loop for loop, _ in sampled]), strict=True))
    hottest = next(
        (it for (it, _), cost in analysed if cost.mix.flops and not it.loop.children), None
    )
    if not (hottest and plan.executed_flops and plan.data_bytes):
        raise UserError("no sample fell in an arithmetic loop")
    (cost,) = costs.of([hottest])
    trips = plan.executed_flops / cost.mix.flops
    repetitions = sum(trace.rounds_by_repeat)
    counted = [
        _counted(loop, own_cost, work, work.iterations / repetitions)
        for (loop, work), own_cost in analysed
        if work and work.iterations
    ]
    if not any(it.flops for it in counted if it.function == hottest.function):
        counted = [it for it in counted if it.function != hottest.function]
        counted.append(CountedLoop(hottest.function, trips, cost.cycles, cost.mix.flops))
    core_cycles = repetition_cycles(counted, hottest.function, plan.executed_flops)
    predicted = predict_work(core_cycles, machine, plan.data_bytes).cycles
    workload = codelet.prepare(plan)
    # The model has a codelet fetch its data once in each repetition, so nothing is warmed.
    return Case(codelet.name, cost, predicted / trips, trips, lambda: workload.run(0), lambda: None)


def repetition_cycles(loops: Sequence[CountedLoop], kernel: int, flops: float) -> float:
    """The function `kernel` does all `flops`, which are exact and so correct its sampled counts."""
    scale = flops / sum(it.iterations * it.flops for it in loops if it.function == kernel)
    return sum(it.iterations * it.cycles * (scale if it.function == kernel else 1) for it in loops)


def _hottest_first(trace: Trace, costs: LoopCosts) -> list[tuple[SampledLoop, Work | None]]:
    rows = profiles.profile_of(trace, diagnose=False).rows
    figures = [row.runs[0] for row in rows if row.kind == "loop" and row.runs[0]]
    return [
        (loop, it.work)
        for it in sorted(figures, key=lambda it: -it.coverage_pct)
        if (loop := costs.hottest_copy(it.code))
    ]


def _counted(loop: SampledLoop, cost: LoopCost, work: Work, iterations: float) -> CountedLoop:
    if not loop.loop.children:
        return CountedLoop(loop.function, iterations, cost.cycles, cost.mix.flops)
    # An outer loop's chains run beside its inner loops, and only some of its blocks run each time.
    share = work.body.instructions / cost.mix.instructions if work.body else 1.0
    return CountedLoop(loop.function, iterations, share * cost.throughput_cycles, 0)
