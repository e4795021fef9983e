"""Looks up instructions in a function's listing."""

from bisect import bisect_left
from collections.abc import Iterable

from profile_codelet.profiler.model.code import AddressRange, Instruction, SampledFunction


def instructions_in(function: SampledFunction, ranges: Iterable[AddressRange]) -> list[Instruction]:
    """The part of the function's listing that lies in sorted ranges."""

    def position(address: int) -> int:
        return bisect_left(function.listing, address, key=lambda entry: entry.address)

    return [
        entry
        for start, end in ranges
        for entry in function.listing[position(start) : position(end)]
    ]
