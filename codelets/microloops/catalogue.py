"""The loops, each with its data in place."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from profile_codelet.codelets.microloops.library import Library

CHASE = "pointer_chase"
CORE_BOUND = (
    "integer_multiply_chain",
    "add_chain",
    "multiply_add_chain",
    "divide_chain",
    "square_root_chain",
    "scalar_peak",
    "vector_peak",
    "vector_divide",
    "integer_divide",
    "scalar_sum",
    "scalar_maximum",
    "vector_dot",
)
AT_EVERY_LEVEL = (CHASE, "stream_sum", "stream_fill", "stream_triad", "strided_sum")

_PAGE_BYTES = 4096
_BURST_TRIPS = 50_000
_CHASE_TRIPS = 10_000
_MOST_WARMING_TRIPS = 200_000
_SHORTEST_LINE_BYTES = 64


@dataclass
class MicroLoop:
    """`run` makes `calls` calls of `trips` iterations each, and goes on where the last stopped."""

    name: str
    function: str
    library: Library
    data: NDArray[np.uint8]
    trips: int
    calls: int
    state: int = 0

    def run(self) -> None:
        self.state = self.library.run(self.function, self.data, self.trips, self.calls, self.state)

    def warm(self) -> None:
        """A run of a chase is shorter than its lap; any other loop's first run warms the next."""
        if self.function == CHASE:
            trips = min(2 * len(self.data) // _SHORTEST_LINE_BYTES, _MOST_WARMING_TRIPS)
            self.state = self.library.run(CHASE, self.data, trips, 1, self.state)


def micro_loops(
    library: Library, working_sets_bytes: Mapping[str, int], line_bytes: int
) -> list[MicroLoop]:
    """`working_sets_bytes` has a size for each level of the memory, by name, the nearest first."""
    nearest_bytes = next(iter(working_sets_bytes.values()))
    loops = [_loop(name, name, library, ones(nearest_bytes)) for name in CORE_BOUND]
    floats = {level: ones(size) for level, size in working_sets_bytes.items()}
    for function in AT_EVERY_LEVEL:
        for level, size in working_sets_bytes.items():
            data = cycle_of_pointers(size, line_bytes) if function == CHASE else floats[level]
            loops.append(_loop(f"{function}/{level}", function, library, data))
    return loops


def _loop(name: str, function: str, library: Library, data: NDArray[np.uint8]) -> MicroLoop:
    if trip_bytes := library.trip_bytes(function):
        trips = len(data) // trip_bytes
        return MicroLoop(name, function, library, data, trips, max(1, _BURST_TRIPS // trips))
    trips = _CHASE_TRIPS if function == CHASE else _BURST_TRIPS
    return MicroLoop(name, function, library, data, trips, 1)


def ones(size_bytes: int) -> NDArray[np.uint8]:
    """The bytes of an array of floats, starting at a page."""
    spacious = np.empty(size_bytes + _PAGE_BYTES, dtype=np.uint8)
    start = -spacious.ctypes.data % _PAGE_BYTES
    data = spacious[start : start + size_bytes]
    data.view(np.float32)[:] = 1
    return data


def cycle_of_pointers(size_bytes: int, line_bytes: int) -> NDArray[np.uint8]:
    """Each line starts with the address of the next in one random cycle."""
    data = ones(size_bytes)
    offsets = np.random.default_rng(0).permutation(size_bytes // line_bytes) * line_bytes
    data.view(np.int64)[offsets // 8] = data.ctypes.data + np.roll(offsets, -1)
    return data
