"""Turns a function's settled counts into the records that a recording keeps."""

from collections import Counter
from collections.abc import Callable, Iterator

from profile_codelet.profiler.analysis.work.arrays import LoopArrays, covered_bytes
from profile_codelet.profiler.analysis.work.branch_heat import Chance
from profile_codelet.profiler.analysis.work.count import nearest
from profile_codelet.profiler.analysis.work.dependence.loops import dependences
from profile_codelet.profiler.analysis.work.estimate import WIDEST_ERROR, WIDEST_TRIPS_ERROR
from profile_codelet.profiler.analysis.work.function_work import FunctionWork
from profile_codelet.profiler.analysis.work.reasons import why_unknown
from profile_codelet.profiler.analysis.work.region_work import RegionWork
from profile_codelet.profiler.binary.induction.regions import Region
from profile_codelet.profiler.isa.effects import Effect
from profile_codelet.profiler.model.recording import NO_THREAD
from profile_codelet.profiler.model.work import Dependence, LoopBody, WorkCount

_FEWEST_FOR_ARRAYS = 5
_UNPLACED_SHARE = 0.1


def records_of(function: FunctionWork, frame_of: Callable[[Region], int]) -> Iterator[WorkCount]:
    arrays = {
        region: LoopArrays(work)
        for region, work in function.regions.items()
        if region.loop and len(work.positions) >= _FEWEST_FOR_ARRAYS
    }
    tied = dependences(function, arrays)
    for region, work in function.regions.items():
        if work.positions or work.count:
            footprint_bytes = (
                _footprint_bytes(function, region, arrays) if region in arrays else None
            )
            body = _body(work, arrays.get(region), tied.get(region)) if region.loop else None
            yield from _by_slice(function, work, frame_of(region), footprint_bytes, body)


def _by_slice(
    function: FunctionWork,
    work: RegionWork,
    frame: int,
    footprint_bytes: int | None,
    body: LoopBody | None,
) -> Iterator[WorkCount]:
    own, inclusive = function.times.own(work.region), function.times.inclusive(work.region)
    course = (
        work.count.course if work.count and any(work.count.course.values()) else inclusive.by_slice
    )
    whole = sum(course.values()) or 1.0
    trips = work.trips if work.trips and work.trips.error <= WIDEST_TRIPS_ERROR else None
    local_trips = work.trips_by_slice or {0: 1.0}
    entries = sum(it / nearest(local_trips, n) for n, it in course.items()) / whole or 1.0
    flops, moved = _per_iteration(work, _flops), _per_iteration(work, _bytes)
    total = work.count.total if work.count else None
    is_counted = total and total.error <= WIDEST_ERROR
    unknown = None if is_counted and (trips or not work.region.loop) else why_unknown(work)
    slices = sorted({*course, *inclusive.by_slice})
    for index in slices:
        share = course.get(index, 0.0) / whole
        iterations = total.value * share if total else None
        cpu_s = inclusive.by_slice.get(index, 0.0)
        yield WorkCount(
            NO_THREAD,
            index,
            frame,
            hits=len(work.positions) * share,
            iterations=iterations,
            variance=total.variance * total.value**2 * share if total else 0.0,
            bias=total.bias * total.value * share if total else 0.0,
            trips=trips.value * entries * nearest(local_trips, index) if trips else None,
            flops=_in_all(flops, iterations),
            bytes=_in_all(moved, iterations),
            footprint_bytes=footprint_bytes,
            unknown=unknown,
            own_s=own.by_slice.get(index, 0.0),
            cpu_s=cpu_s,
            flops_doubt=_doubt(flops) * (iterations or 0.0),
            bytes_doubt=_doubt(moved) * (iterations or 0.0),
            body=body if index == slices[0] else None,
        )


def _flops(effect: Effect) -> int:
    return effect.arithmetic.flops if effect.arithmetic else 0


def _bytes(effect: Effect) -> int:
    return (
        effect.memory.size_bytes * (effect.memory.loads + effect.memory.stores)
        if effect.memory
        else 0
    )


def _per_iteration(work: RegionWork, amount: Callable[[Effect], int]) -> Chance:
    amounts = {
        block: sum(map(amount, work.values.effects[block])) for block in work.region.own_blocks()
    }
    return work.frequencies.limits(amounts) if any(amounts.values()) else Chance(0.0, 0.0, 0.0)


def _in_all(each: Chance, iterations: float | None) -> float | None:
    """None of it in an iteration is none in any number of them."""
    return 0.0 if not each.most else None if iterations is None else each.likely * iterations


def _doubt(chance: Chance) -> float:
    return max(chance.most - chance.likely, chance.likely - chance.least)


def _body(work: RegionWork, arrays: LoopArrays | None, dependence: Dependence | None) -> LoopBody:
    frequencies, instructions, calls = work.frequencies, 0.0, 0.0
    kinds: Counter[tuple[int, int]] = Counter()
    for block in work.region.own_blocks():
        frequency, effects = frequencies.of.get(block, 0.0), work.values.effects[block]
        instructions += frequency * len(effects)
        for effect in effects:
            calls += frequency * effect.is_call
            if effect.arithmetic and frequency:
                flops, element_bits, vector_bits, _ = effect.arithmetic
                kinds[element_bits, vector_bits] += round(1000 * frequency * flops)
    branches = sum(
        frequencies.of.get(it, 0.0)
        for it in frequencies.on_data
        if frequencies.is_unpredictable(it)
    )
    element_bits, vector_bits = kinds.most_common(1)[0][0] if kinds else (0, 0)
    accesses = arrays.accesses if arrays else ()
    return LoopBody(instructions, calls, branches, element_bits, vector_bits, accesses, dependence)


def _footprint_bytes(
    function: FunctionWork, loop: Region, arrays: dict[Region, LoopArrays]
) -> int | None:
    placed = {
        it: spans for it in loop.walk() if it in arrays and (spans := arrays[it].spans) is not None
    }
    unplaced_s = sum(function.times.own(it).cpu_s for it in loop.walk() if it not in placed)
    if not placed or unplaced_s > _UNPLACED_SHARE * function.times.inclusive(loop).cpu_s:
        return None
    return covered_bytes(placed.values())
