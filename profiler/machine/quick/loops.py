"""The probe's loops, in bursts of any length."""

import itertools

from profile_codelet.profiler.machine.native import _timed
from profile_codelet.profiler.machine.quick.team import TimedLoop

_LEAST_UNITS = 1024  # The fewest that any of the loops takes.
_PIECE_BYTES = 64 << 10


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

    def uncached_bytes(self, writing: bool, turns: int) -> TimedLoop:
        def run(count: int) -> tuple[float, int]:
            end = self._start + max(1, count // _PIECE_BYTES) * _PIECE_BYTES
            piece = self._data[self._start : end]
            self._start = end if end < len(self._data) else 0
            return _timed.stream_ns(piece, 1, writing), len(piece)

        return TimedLoop(run, turns)


def scattered_lines(data: memoryview, line_bytes: int) -> TimedLoop:
    firsts = itertools.count(0, 7919)

    def run(count: int) -> tuple[float, int]:
        count = max(count, _LEAST_UNITS)
        return _timed.scattered_ns(data, line_bytes, next(firsts), count), count

    return TimedLoop(run)
