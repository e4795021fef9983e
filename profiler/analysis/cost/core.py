"""Turns llvm-mca's view of a loop into timings, and corrects the known faults of its models."""

import re
from collections.abc import Mapping, Sequence

from profile_codelet.profiler.analysis.cost.mca import ScheduledInstruction, Simulation
from profile_codelet.profiler.analysis.cost.timing import (
    DISPATCH,
    GATHERS,
    LOADS,
    STORES,
    OperationTiming,
    generic_timing,
    uses_vector_unit,
)
from profile_codelet.profiler.isa.operation import Operation
from profile_codelet.profiler.model.code import Architecture

# Simulated beside the loops. llvm-mca gives one latency for a load and the arithmetic on it; the
# pairs tell how much of that is the load, for integers, floats and vectors of each width.
REFERENCE: dict[Architecture, tuple[str, ...]] = {
    "x86_64": (
        "addq (%rax), %rbx",
        "addq %rax, %rcx",
        "addss (%rax), %xmm1",
        "addss %xmm0, %xmm2",
        "addps (%rax), %xmm3",
        "addps %xmm0, %xmm4",
        "vaddps (%rax), %ymm0, %ymm5",
        "vaddps %ymm0, %ymm0, %ymm6",
    ),
    "aarch64": ("nop",),
}
_ZEN_MODELS = ("znver3", "znver4")
_ZEN_INTEGER_PIPES = re.compile(r"Zn\dALU\d")
_ZEN_FLOAT_PIPES = re.compile(r"Zn\dFPP?[0-3]")


def modelled_timings(
    path: Sequence[Operation], simulation: Simulation, reference: Simulation | None
) -> tuple[list[OperationTiming], bool]:
    """Also says whether the model had to be corrected, which makes its own total wrong."""
    pairs = list(zip(path, simulation.instructions, strict=True))
    timings = [_timing(operation, scheduled, reference) for operation, scheduled in pairs]
    if simulation.model == "znver2":
        # A further limit leaves llvm-mca's total a valid lower bound, so this comes first.
        timings = list(map(_with_zen2_access_limits, path, timings))
    corrected = [
        _correct(operation, scheduled, timing, simulation.model)
        for (operation, scheduled), timing in zip(pairs, timings, strict=True)
    ]
    return corrected, corrected != timings


def _timing(
    operation: Operation, scheduled: ScheduledInstruction, reference: Simulation | None
) -> OperationTiming:
    pressure = {**scheduled.pressure, DISPATCH: scheduled.dispatch_cycles}
    generic = generic_timing(operation)
    if operation.kind in ("call", "gather"):
        return generic._replace(pressure=pressure)
    if not operation.loads:
        return OperationTiming(scheduled.latency, 0, pressure)
    if operation.kind == "move":
        return OperationTiming(0, scheduled.latency, pressure)
    load_cycles = generic.load_latency
    if reference is not None and len(reference.instructions) > 1:
        first = 2 * (1 + min(2, operation.vector_bits // 128)) if uses_vector_unit(operation) else 0
        with_load, without = reference.instructions[first : first + 2]
        load_cycles = with_load.latency - without.latency
    return OperationTiming(max(1, scheduled.latency - load_cycles), load_cycles, pressure)


def _with_zen2_access_limits(operation: Operation, timing: OperationTiming) -> OperationTiming:
    """Zen 2 makes two loads and one store per cycle; its model allows three of either."""
    limits = {LOADS: 0.5 * operation.loads, STORES: 1.0 * operation.stores}
    return timing._replace(pressure={**timing.pressure, **limits})


def _correct(
    operation: Operation, scheduled: ScheduledInstruction, timing: OperationTiming, model: str
) -> OperationTiming:
    if operation.kind == "gather" and scheduled.reciprocal_throughput < operation.lanes / 4:
        # Some models take a gather for one plain load, but it makes one for each lane.
        return timing._replace(pressure={**timing.pressure, GATHERS: operation.lanes})
    if model in _ZEN_MODELS and operation.vector_bits <= 256:
        return timing._replace(pressure=_zen_pressure(operation, scheduled, timing))
    return timing


def _zen_pressure(
    operation: Operation, scheduled: ScheduledInstruction, timing: OperationTiming
) -> Mapping[str, float]:
    if operation.kind == "fma" and scheduled.reciprocal_throughput >= 1:
        # Zen does two FMAs per cycle; older LLVMs allow one.
        units, factor = _ZEN_FLOAT_PIPES, 0.5
    elif operation.kind == "move" and operation.loads and "broadcast" in operation.text:
        # A broadcast from memory is a plain load, and needs no shuffle.
        units, factor = _ZEN_FLOAT_PIPES, 0.0
    elif operation.kind == "integer_divide" and scheduled.reciprocal_throughput >= timing.latency:
        # Two divides overlap: GCC's znver4.md holds the divider for half of the latency.
        units, factor = _ZEN_INTEGER_PIPES, 0.5
    else:
        return timing.pressure
    return {
        name: cycles * factor if units.fullmatch(name) else cycles
        for name, cycles in timing.pressure.items()
    }
