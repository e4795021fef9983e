"""From the instructions of innermost loops to their cost."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from profile_codelet.profiler.analysis.cost import core, mca, timing
from profile_codelet.profiler.analysis.cost.addresses import AddressHistory, address_histories
from profile_codelet.profiler.analysis.cost.chain import find_chain
from profile_codelet.profiler.analysis.cost.mix import instruction_mix
from profile_codelet.profiler.analysis.cost.path import hot_path
from profile_codelet.profiler.analysis.cost.streams import find_spills, find_streams
from profile_codelet.profiler.analysis.cost.timing import OperationTiming
from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.isa.instruction_sets import instruction_set
from profile_codelet.profiler.isa.operation import DIVIDE_KINDS, Kind, Operation
from profile_codelet.profiler.model.code import Architecture, Instruction
from profile_codelet.profiler.model.cost import Chain, LoopCost, McaCost

CHAIN_LIMIT = "dependency chain"
QUICK_EFFORT = 8_000
"""Instructions for llvm-mca to simulate in all: some 30 ms. More effort refines short loops."""
_LEAST_CYCLES = 1.0
"""A core takes one backward branch per cycle."""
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
    mca_model: str | None = None,
    effort: int = QUICK_EFFORT,
    with_mca: bool = True,
) -> list[LoopCost]:
    """One cost per body. llvm-mca, where installed, models this CPU unless told another."""
    if not bodies:
        return []
    paths = [decode_hot_path(body, architecture) for body in bodies]
    if not with_mca:
        return [_cost(path, architecture, None, None) for path in paths]
    texts = [[operation.text for operation in path] for path in paths]
    reference, *simulations = mca.simulate(
        [core.REFERENCE[architecture], *texts], architecture, mca_model, effort
    )
    return [
        _cost(path, architecture, simulation, reference)
        for path, simulation in zip(paths, simulations, strict=True)
    ]


def decode_hot_path(body: LoopBody, architecture: Architecture) -> list[Operation]:
    isa = instruction_set(architecture)
    operations = [isa.operation(Code(one.address, one.code)) for one in body.instructions]
    header = operations[0].address if body.header is None else body.header
    return hot_path(operations, header, body.heat)


def _cost(
    path: Sequence[Operation],
    architecture: Architecture,
    simulation: mca.Simulation | None,
    reference: mca.Simulation | None,
) -> LoopCost:
    timings, simulated_cycles = list(map(timing.generic_timing, path)), 0.0
    if simulation is not None:
        timings, corrected = core.modelled_timings(path, simulation, reference)
        simulated_cycles = 0.0 if corrected else simulation.cycles
    histories = address_histories(path)
    chain = find_chain(path, histories, timings)
    spills = find_spills(path, histories, architecture)
    streams = find_streams(path, histories, chain)
    cycles, limit = _bound(timings, chain), _limit(path, timings, chain)
    # llvm-mca's total has the conflicts between ports, but it can put a load's latency into a
    # chain that does not wait for the load.
    if limit != CHAIN_LIMIT:
        cycles = max(cycles, simulated_cycles)
    return LoopCost(
        path=tuple(operation.address for operation in path),
        spills=tuple(sorted(path[index].address for index in spills)),
        mix=instruction_mix(path, streams, spills),
        streams=streams,
        chain=chain,
        cycles=cycles,
        limit=limit,
        throughput_cycles=_bound(timings, None),
        unspilled_cycles=_unspilled_cycles(path, histories, timings, spills) or cycles,
        undivided_cycles=_cycles_if(_MULTIPLIES, path, histories, timings) or cycles,
        ungathered_cycles=_cycles_if({"gather": "move"}, path, histories, timings) or cycles,
        mca=simulation and _own_answer(simulation),
    )


def _bound(timings: Sequence[OperationTiming], chain: Chain | None) -> float:
    return max(_LEAST_CYCLES, timing.busiest(timings)[1], chain.cycles if chain else 0.0)


def _limit(
    path: Sequence[Operation], timings: Sequence[OperationTiming], chain: Chain | None
) -> str:
    resource, cycles = timing.busiest(timings)
    if chain and chain.cycles > max(cycles, _LEAST_CYCLES):
        return CHAIN_LIMIT
    if cycles < _LEAST_CYCLES:
        return "the loop's branch"
    return timing.describe_resource(resource, path, timings)


def _unspilled_cycles(
    path: Sequence[Operation],
    histories: Mapping[int, AddressHistory],
    timings: Sequence[OperationTiming],
    spills: frozenset[int],
) -> float | None:
    """Each stack slot becomes a register; arithmetic on one is still to be done."""
    if not spills:
        return None
    changed = list(timings)
    by_kind = defaultdict(list)
    for operation, entry in zip(path, timings, strict=True):
        if not operation.access:
            by_kind[operation.kind].append(entry)
    in_registers = {kind: timing.mean_timing(entries) for kind, entries in by_kind.items()}
    in_registers["move"] = OperationTiming(0, 0, {})
    for index in spills:
        generic = timing.generic_timing(replace(path[index], access=None))
        changed[index] = in_registers.get(path[index].kind, generic)
    return _bound(changed, find_chain(path, histories, changed))


def _cycles_if(
    swaps: Mapping[Kind, Kind],
    path: Sequence[Operation],
    histories: Mapping[int, AddressHistory],
    timings: Sequence[OperationTiming],
) -> float | None:
    """With some kinds of operation swapped for others; None if the loop has none of them."""
    changed = [
        timing.generic_timing(replace(operation, kind=swaps[operation.kind]))
        if operation.kind in swaps
        else entry
        for operation, entry in zip(path, timings, strict=True)
    ]
    return None if changed == timings else _bound(changed, find_chain(path, histories, changed))


def _own_answer(simulation: mca.Simulation) -> McaCost:
    resource, _ = timing.busiest(
        OperationTiming(0, 0, {**entry.pressure, timing.DISPATCH: entry.dispatch_cycles})
        for entry in simulation.instructions
    )
    return McaCost(simulation.model, simulation.cycles, resource)
