"""From the instructions of innermost loops to their cost."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from profile_codelet.profiler.analysis.cost import mca, timing
from profile_codelet.profiler.analysis.cost.addresses import address_histories
from profile_codelet.profiler.analysis.cost.host import HostCore
from profile_codelet.profiler.analysis.cost.mix import instruction_mix
from profile_codelet.profiler.analysis.cost.pace import CHAIN_LIMIT, Pace
from profile_codelet.profiler.analysis.cost.path import hot_path
from profile_codelet.profiler.analysis.cost.streams import find_spills, find_streams
from profile_codelet.profiler.analysis.cost.timing import OperationTiming
from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.isa.instruction_sets import instruction_set
from profile_codelet.profiler.isa.operation import DIVIDE_KINDS, Kind, Operation
from profile_codelet.profiler.model.ceilings import Ceilings
from profile_codelet.profiler.model.code import Architecture, Instruction
from profile_codelet.profiler.model.cost import LoopCost, McaCost

__all__ = ["CHAIN_LIMIT", "QUICK_EFFORT", "LoopBody", "analyse_loops", "decode_hot_path"]

QUICK_EFFORT = 8_000
"""Instructions for llvm-mca to simulate in all: some 30 ms. More effort refines short loops."""
_MULTIPLIES: dict[Kind, Kind] = dict.fromkeys(DIVIDE_KINDS, "multiply")


@dataclass(frozen=True)
class LoopBody:
    """A loop's instructions, sorted by address. The header is the first unless it is given.

    `heat` is time by address, in any unit; it picks the way through the loop's branches.
    """

    instructions: Sequence[Instruction]
    header: int | None = None
    heat: Mapping[int, float] = field(default_factory=dict)


def analyse_loops(
    bodies: Sequence[LoopBody],
    architecture: Architecture,
    *,
    ceilings: Ceilings | None = None,
    mca_model: str | None = None,
    effort: int = QUICK_EFFORT,
    with_mca: bool = True,
) -> list[LoopCost]:
    """One cost per body, from the timings in `ceilings` and never above its peaks.

    Without timings the core is a generic one. `with_mca` adds llvm-mca's answer, for this CPU
    unless told another; it changes no other figure, and without it no process is started.
    """
    paths = [decode_hot_path(body, architecture) for body in bodies]
    ceilings = ceilings if ceilings and ceilings.is_sound else None
    costs = [_cost(path, architecture, ceilings) for path in paths]
    if not (with_mca and paths):
        return costs
    texts = [[operation.text for operation in path] for path in paths]
    answers = mca.simulate(texts, architecture, mca_model, effort)
    return [
        replace(cost, mca=it) if isinstance(it, McaCost) else replace(cost, no_mca_reason=it.reason)
        for cost, it in zip(costs, answers, strict=True)
    ]


def decode_hot_path(body: LoopBody, architecture: Architecture) -> list[Operation]:
    isa = instruction_set(architecture)
    operations = [isa.operation(Code(one.address, one.code)) for one in body.instructions]
    header = operations[0].address if body.header is None else body.header
    return hot_path(operations, header, body.heat)


def _cost(
    path: Sequence[Operation], architecture: Architecture, ceilings: Ceilings | None
) -> LoopCost:
    measured = ceilings.timings if ceilings else None
    timing_of: Callable[[Operation], OperationTiming] = timing.generic_timing
    if measured and measured.architecture == architecture:
        host = HostCore(measured, path)
        timings, timing_of, window = host.timings(path), host.timing, measured.window_instructions
    else:
        timings, window = list(map(timing_of, path)), None
    histories = address_histories(path)
    pace = Pace(path, histories, timings, _peak_cycles(path, ceilings), window)
    spills = find_spills(path, histories, architecture)
    streams = find_streams(path, histories, pace.chain)
    return LoopCost(
        path=tuple(operation.address for operation in path),
        spills=tuple(sorted(path[index].address for index in spills)),
        mix=instruction_mix(path, streams, spills),
        streams=streams,
        chain=pace.chain,
        cycles=pace.cycles,
        limit=pace.limit,
        throughput_cycles=pace.throughput_cycles,
        unspilled_cycles=pace.cycles_with(_unspilled(path, spills, timing_of)),
        undivided_cycles=pace.cycles_with(_swapped(_MULTIPLIES, path, timing_of)),
        ungathered_cycles=pace.cycles_with(_swapped({"gather": "move"}, path, timing_of)),
        is_measured=window is not None,
    )


def _peak_cycles(path: Sequence[Operation], ceilings: Ceilings | None) -> float:
    """What the FLOPs take at the measured peak for their sizes."""
    if ceilings is None:
        return 0.0
    flops: Counter[tuple[int, int]] = Counter()
    for operation in path:
        flops[operation.element_bits, operation.vector_bits] += operation.flops
    ns = sum(count / ceilings.peak_gflops(*sizes) for sizes, count in flops.items() if count)
    return ns * ceilings.clock_ghz


def _unspilled(
    path: Sequence[Operation],
    spills: frozenset[int],
    timing_of: Callable[[Operation], OperationTiming],
) -> dict[int, OperationTiming]:
    """Each stack slot becomes a register; arithmetic on one is still to be done."""
    return {
        index: OperationTiming(0, 0, {})
        if path[index].kind == "move"
        else timing_of(replace(path[index], access=None))
        for index in spills
    }


def _swapped(
    swaps: Mapping[Kind, Kind],
    path: Sequence[Operation],
    timing_of: Callable[[Operation], OperationTiming],
) -> dict[int, OperationTiming]:
    return {
        index: timing_of(replace(operation, kind=swaps[operation.kind]))
        for index, operation in enumerate(path)
        if operation.kind in swaps
    }
