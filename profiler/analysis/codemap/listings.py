"""Chooses the instructions that a profile keeps of a function."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from profile_codelet.profiler.binary.binary import Binary
from profile_codelet.profiler.model.addresses import LinkAddress
from profile_codelet.profiler.model.code import (
    AddressRange,
    CythonLine,
    Function,
    Instruction,
    Place,
)
from profile_codelet.profiler.objfile.cython_names import is_cython_symbol

MAX_FUNCTION_INSTRUCTIONS = 12_000
_MAX_LOOP_BYTES = 32 << 10
_WHOLE_FUNCTION_BYTES = 1 << 10
_NEIGHBOURS = 6


def sampled_listing(
    binary: Binary, function: Function, seconds: Mapping[Place, float]
) -> tuple[Instruction, ...]:
    """Whole loops and the neighbours of other samples, the hottest first until the limit."""
    listed: dict[int, Instruction] = {}
    for ranges in _excerpts(binary, function, seconds):
        if len(listed) >= MAX_FUNCTION_INSTRUCTIONS:
            break
        listed.update((found.address, found) for found in binary.listing(function, ranges))
    return tuple(listed[address] for address in sorted(listed))


def cython_lines(
    binary: Binary, function: Function, listing: Iterable[Instruction]
) -> Iterator[CythonLine]:
    source = binary.source_of(function) if is_cython_symbol(function.symbol) else None
    if source and (generated := source.cython):
        places = sorted({(it.file, it.line) for it in listing if it.file and it.line})
        yield from filter(None, (generated.costs_of(*place) for place in places))


def _excerpts(
    binary: Binary, function: Function, seconds: Mapping[Place, float]
) -> Iterator[tuple[AddressRange, ...]]:
    if _size(function.ranges) <= _WHOLE_FUNCTION_BYTES:
        yield function.ranges
        return
    loops = {loop.id: loop.ranges for loop in function.all_loops()}
    starts: list[int] = []
    heat: dict[tuple[AddressRange, ...], float] = defaultdict(float)
    for place, spent_s in seconds.items():
        if place.loop is not None and _size(loops[place.loop]) <= _MAX_LOOP_BYTES:
            heat[loops[place.loop]] += spent_s
        else:
            starts = starts or sorted(
                start for span in function.ranges for start in binary.instruction_starts(span)
            )
            heat[(_around(place.address, starts, function),)] += spent_s
    yield from sorted(heat, key=heat.__getitem__, reverse=True)


def _around(address: int, starts: list[int], function: Function) -> AddressRange:
    low, high = next(span for span in function.ranges if span[0] <= address < span[1])
    after = bisect_right(starts, address)
    first = starts[max(after - 1 - _NEIGHBOURS, 0)]
    end = starts[after + _NEIGHBOURS] if after + _NEIGHBOURS < len(starts) else high
    return LinkAddress(max(first, low)), LinkAddress(min(end, high))


def _size(ranges: tuple[AddressRange, ...]) -> int:
    return sum(end - start for start, end in ranges)
