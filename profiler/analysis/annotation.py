"""Time by instruction, allowing for skid.

An interrupt waits for the instruction in progress, so a sample names the one that runs next. Its
time is moved back to the instructions that can come just before it. It never leaves its loop, so
the shares of a row's instructions add up to the row's coverage.
"""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence

from profile_codelet.profiler.binary.blocks import joined
from profile_codelet.profiler.isa.branches import Branch, Code, next_addresses
from profile_codelet.profiler.isa.instruction_sets import instruction_set
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.model.code import Instruction, SampledFunction
from profile_codelet.profiler.model.diagnosis import Heat
from profile_codelet.profiler.model.listing import instructions_in
from profile_codelet.profiler.model.profile import Trace


def instruction_heat(trace: Trace) -> tuple[Heat, ...]:
    """One entry for each function that has samples and a listing."""
    sampled: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for sample in trace.recording.samples:
        if sample.hits:
            place = trace.code.places[sample.frame]
            sampled[place.function][place.address] += sample.cpu_s
    heats = []
    for index, cpu_s in sorted(sampled.items()):
        function = trace.code.functions[index]
        if function.listing:
            addresses, seconds = zip(*sorted(undo_skid(function, cpu_s).items()), strict=True)
            heats.append(Heat(index, addresses, seconds))
    return tuple(heats)


def undo_skid(function: SampledFunction, cpu_s: Mapping[int, float]) -> dict[int, float]:
    before = _predecessors(function)
    moved: dict[int, float] = defaultdict(float)
    for address, seconds in cpu_s.items():
        sources = before.get(address) or [address]
        # Where ways join, the one that has more samples of its own was taken more often.
        weights = [cpu_s.get(source, 0.0) for source in sources]
        if not any(weights):
            weights = [1.0] * len(sources)
        all_weight = sum(weights)
        for source, weight in zip(sources, weights, strict=True):
            if weight:
                moved[source] += seconds * weight / all_weight
    return moved


def _predecessors(function: SampledFunction) -> dict[int, list[int]]:
    if function.architecture is None:
        return {}
    loops = _loop_by_address(function)
    branches = _branches(function.listing, instruction_set(function.architecture))
    before: dict[int, list[int]] = defaultdict(list)
    for start, code, *_ in function.listing:
        for address in set(next_addresses(branches.get(start), start + len(code))):
            if loops.get(address) == loops.get(start):
                before[address].append(start)
    return before


def _branches(listing: Sequence[Instruction], isa: InstructionSet) -> dict[int, Branch]:
    """By address. Whole stretches of code are far quicker to decode than single instructions."""
    data = io.BytesIO(b"".join(one.code for one in listing))
    return {
        branch.address: branch
        for start, end in joined((one.address, one.address + len(one.code)) for one in listing)
        for branch in isa.branches(Code(start, data.read(end - start)))
    }


def _loop_by_address(function: SampledFunction) -> dict[int, int]:
    return {
        instruction.address: loop.id
        for loop in function.function.all_loops()
        for instruction in instructions_in(function, loop.ranges)
    }
