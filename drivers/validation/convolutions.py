"""Predicts each codelet from its hottest loop."""

from profile_codelet.codelets.protocol import Codelet, Request
from profile_codelet.drivers import profiles
from profile_codelet.drivers.harness.messages import SampledTask
from profile_codelet.drivers.harness.run import run_codelet
from profile_codelet.drivers.validation.case import Case
from profile_codelet.profiler.analysis.cost.prediction import predict_work
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.machine import Machine
from profile_codelet.profiler.sampling.settings import Settings

_SAMPLED_S = 0.15


def codelet_case(codelet: Codelet, machine: Machine) -> Case:
    """A whole repetition, over the trips in which that loop would do all of its FLOPs.

    The samples only say which loop to read. What the codelet does outside it counts as error.
    """
    plan = codelet.plan(Request())
    trace = run_codelet(
        SampledTask(codelet.name, plan.request, _SAMPLED_S), plan, Settings(), False
    )
    loops = profiles.profile_of(trace).runs[0].diagnosis.loops
    cost = next((loop.cost for loop in loops if loop.cost.mix.flops), None)
    if not (cost and plan.executed_flops and plan.data_bytes):
        raise UserError("no sample fell in an arithmetic loop")
    trips = plan.executed_flops / cost.mix.flops
    predicted = predict_work(cost, machine, plan.executed_flops, plan.data_bytes).cycles
    workload = codelet.prepare(plan)
    # The model has a codelet fetch its data once in each repetition, so nothing is warmed.
    return Case(codelet.name, cost, predicted / trips, trips, lambda: workload.run(0), lambda: None)
