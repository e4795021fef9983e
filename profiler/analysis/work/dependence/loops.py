"""Gives each hot loop of a function the worst of what ties its iterations together."""

from collections.abc import Mapping
from typing import get_args

from profile_codelet.profiler.analysis.work.arrays import LoopArrays
from profile_codelet.profiler.analysis.work.dependence.carried import carried_values
from profile_codelet.profiler.analysis.work.dependence.conflicts import Conflict, conflicts
from profile_codelet.profiler.analysis.work.dependence.nest import NestCode
from profile_codelet.profiler.analysis.work.dependence.reaches import Reaches
from profile_codelet.profiler.analysis.work.function_work import FunctionWork
from profile_codelet.profiler.binary.induction.regions import Region
from profile_codelet.profiler.model.work import Dependence, DependenceKind

_LEAST_SHARE = 0.01
_MOST_INSTRUCTIONS = 1000
_FROM_WORST: tuple[DependenceKind, ...] = get_args(DependenceKind)
_SWAPS: dict[DependenceKind, bool] = {"recurrence": False, "reduction": True}


def dependences(
    function: FunctionWork, arrays: Mapping[Region, LoopArrays]
) -> dict[Region, Dependence]:
    code = NestCode(function)
    reaches, least_s = Reaches(code, arrays), _LEAST_SHARE * function.times.run.whole.cpu_s
    return {
        loop: _dependence(code, reaches, loop)
        for loop in arrays
        if function.times.inclusive(loop).cpu_s >= least_s
        if sum(len(code.values.effects[it]) for _, it in code.blocks(loop)) <= _MOST_INSTRUCTIONS
    }


def _dependence(code: NestCode, reaches: Reaches, loop: Region) -> Dependence:
    found = [Conflict(kind, 0, _SWAPS.get(kind)) for kind in carried_values(code, loop)]
    if code.has_calls(loop):
        found.append(Conflict("call", 0))
    iteration = reaches.of(loop)
    found += conflicts(iteration) if iteration else [Conflict("unread", 0)]
    kind, instruction, *_ = min(
        found, key=lambda it: _FROM_WORST.index(it.kind), default=Conflict("none", 0)
    )
    swaps = {it.allows_swap for it in found}
    allows_swap = False if False in swaps else None if None in swaps else True
    has_reduction = any(it.is_sum or it.kind == "reduction" for it in found)
    return Dependence(kind, instruction or None, allows_swap, has_reduction)
