"""The probe's loops, in bursts of any length."""

import itertools
from collections.abc import Callable

from profile_codelet.profiler.machine.native import _timed
from profile_codelet.profiler.machine.quick.team import TimedLoop

_LEAST_UNITS = 1024  # The fewest that any of the loops takes.
_PIECE_BYTES = 64 << 10
_MEMORY_TURNS = 3


def cycles() -> TimedLoop:
    def run(count: int) -> tuple[float, int]:
        count = max(count, _LEAST_UNITS)
        return _timed.cycle_ns(count), count

    return TimedLoop(run)


def multiply_adds(vector_bits: int) -> TimedLoop:
    def run(count: int) -> tuple[float, int]:
        count = max(count, _LEAST_UNITS)
        return _timed.multiply_add_ns(vector_bits, count), count

    return TimedLoop(run)


def cached_bytes(data: memoryview, writing: bool) -> TimedLoop:
    def run(count: int) -> tuple[float, int]:
        passes = max(1, count // len(data))
        return _timed.stream_ns(data, passes, writing), passes * len(data)

    return TimedLoop(run)


class MemoryWalk:
    """Reads and writes go on from one place, so that neither meets what the other has cached."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._start = data, 0

    def one_stream(self, writing: bool) -> TimedLoop:
        return self._timed_by(lambda piece: _timed.stream_ns(piece, 1, writing))

    def four_streams(self) -> TimedLoop:
        return self._timed_by(_timed.streams_ns)

    def _timed_by(self, byte_ns: Callable[[memoryview], float]) -> TimedLoop:
        def run(count: int) -> tuple[float, int]:
            end = self._start + max(1, count // _PIECE_BYTES) * _PIECE_BYTES
            piece = self._data[self._start : end]
            self._start = end if end < len(self._data) else 0
            return byte_ns(piece), len(piece)

        return TimedLoop(run, _MEMORY_TURNS)


def scattered_lines(data: memoryview, line_bytes: int) -> TimedLoop:
    firsts = itertools.count(0, 7919)

    def run(count: int) -> tuple[float, int]:
        count = max(count, _LEAST_UNITS)
        return _timed.scattered_ns(data, line_bytes, next(firsts), count), count

    return TimedLoop(run)
