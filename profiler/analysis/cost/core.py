"""Turns llvm-mca's view of a loop into timings, and mends the known faults of its models."""

from collections.abc import Sequence

from profile_codelet.profiler.analysis.cost.mca import Scheduled, Simulation
from profile_codelet.profiler.analysis.cost.operation import Operation
from profile_codelet.profiler.analysis.cost.timing import (
    DISPATCH,
    GATHERS,
    Timing,
    generic_timing,
    uses_vector_unit,
)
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
        "mulps %xmm0, %xmm7",
    ),
    "aarch64": ("nop",),
}
_ZEN_MODELS = ("znver3", "znver4")


def modelled_timings(
    path: Sequence[Operation], simulation: Simulation, reference: Simulation | None
) -> tuple[list[Timing], bool]:
    """Also says whether the model had to be mended, which makes its own total wrong."""
    pairs = list(zip(path, simulation.instructions, strict=True))
    timings = [_timing(operation, scheduled, reference) for operation, scheduled in pairs]
    mended = [
        _mend(operation, scheduled, timing, simulation.model, reference)
        for (operation, scheduled), timing in zip(pairs, timings, strict=True)
    ]
    return mended, mended != timings


def _timing(operation: Operation, scheduled: Scheduled, reference: Simulation | None) -> Timing:
    pressure = {**scheduled.pressure, DISPATCH: scheduled.dispatch_cycles}
    generic = generic_timing(operation)
    if operation.kind in ("call", "gather"):
        return generic._replace(pressure=pressure)
    if not operation.loads:
        return Timing(scheduled.latency, 0, pressure)
    if operation.kind == "move":
        return Timing(0, scheduled.latency, pressure)
    load_cycles = generic.load_latency
    if reference is not None and len(reference.instructions) > 1:
        first = 2 * (1 + min(2, operation.vector_bits // 128)) if uses_vector_unit(operation) else 0
        with_load, without = reference.instructions[first : first + 2]
        load_cycles = with_load.latency - without.latency
    return Timing(max(1, scheduled.latency - load_cycles), load_cycles, pressure)


def _mend(
    operation: Operation,
    scheduled: Scheduled,
    timing: Timing,
    model: str,
    reference: Simulation | None,
) -> Timing:
    if operation.kind == "gather" and scheduled.reciprocal_throughput < operation.lanes / 4:
        # Some models take a gather for one plain load, but it makes one for each lane.
        return timing._replace(pressure={**timing.pressure, GATHERS: operation.lanes})
    if operation.kind == "fma" and model in _ZEN_MODELS and reference is not None:
        # Zen runs FMAs on its two multiply pipes; older LLVMs give them half that rate.
        multiply = reference.instructions[-1]
        if scheduled.reciprocal_throughput > multiply.reciprocal_throughput > 0 and (
            operation.vector_bits <= 256
        ):
            pressure = {
                name: cycles / 2 if name in multiply.pressure else cycles
                for name, cycles in timing.pressure.items()
            }
            return timing._replace(pressure=pressure)
    return timing
