"""Predicts the small loops from their machine code."""

import math

from profile_codelet.codelets.microloops.catalogue import micro_loops
from profile_codelet.codelets.microloops.library import load_library
from profile_codelet.drivers.validation.case import Case
from profile_codelet.profiler.analysis.cost.loop import LoopBody, analyse_loops
from profile_codelet.profiler.analysis.cost.prediction import predict
from profile_codelet.profiler.binary.binary import open_binary
from profile_codelet.profiler.machine.ceilings import ceilings_of
from profile_codelet.profiler.machine.probe import beyond_caches_bytes, sizes_inside
from profile_codelet.profiler.model.ceilings import Ceilings
from profile_codelet.profiler.model.cost import LoopCost
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.machine import Machine
from profile_codelet.profiler.model.recording import ModuleImage

_MCA_EFFORT = 200_000
_KIB = 1024


def small_loop_cases(machine: Machine) -> list[Case]:
    library = load_library()
    capacities = [level.size_bytes for level in machine.levels]
    # Half the probe's reach is still past the caches, and there are two such arrays.
    sizes = sizes_inside(capacities, beyond_caches_bytes(machine.cpu) // 2)
    working_sets = {
        level.name: math.ceil(size / _KIB) * _KIB
        for level, size in zip(machine.levels, sizes, strict=True)
    }
    loops = micro_loops(library, working_sets, machine.cpu.line_bytes)
    costs = costs_of(library.__file__, {loop.function for loop in loops}, ceilings_of(machine))
    cases = []
    for loop in loops:
        cost, trips = costs[loop.function], loop.trips * loop.calls
        predicted = predict(cost, machine, len(loop.data)).cycles
        cases.append(Case(loop.name, cost, predicted, trips, loop.run, loop.warm))
    return cases


def costs_of(path: str, names: set[str], ceilings: Ceilings | None = None) -> dict[str, LoopCost]:
    """The one loop of each named function, recovered from the file as for any program."""
    binary = open_binary(ModuleImage(path, path))
    bodies = {}
    for function in binary.functions():
        if function.name in names and len(function.loops) == 1:
            loop = function.loops[0]
            bodies[function.name] = LoopBody(
                list(binary.listing(function, loop.ranges)), loop.header
            )
    if lost := names - set(bodies):
        raise UserError(
            f"the compiler did not leave {min(lost)} in {path} as one loop, so its trips can't be "
            "counted; reinstall profile-codelet without CFLAGS of your own"
        )
    costs = analyse_loops(
        list(bodies.values()), binary.elf.architecture, ceilings=ceilings, effort=_MCA_EFFORT
    )
    return dict(zip(bodies, costs, strict=True))
