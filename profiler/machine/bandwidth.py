"""The rates at which one core reads and writes a working set."""

import math
import statistics
import time
from typing import NamedTuple

from profile_codelet.profiler.machine.native import _timed

_BURST_BYTES = 8 << 20
_BURST_LOADS = 20_000
_BURSTS = 3


class AccessTimes(NamedTuple):
    read_ns_per_byte: float
    write_ns_per_byte: float
    scattered_ns_per_line: float


def measure_access_times(
    memory: memoryview, size_bytes: int, line_bytes: int, seconds: float
) -> AccessTimes:
    """The best bursts over working sets of this size, a power of two, at changing places."""
    read_ns = write_ns = scattered_ns = math.inf
    deadline = time.monotonic() + seconds
    start = 0
    while math.isinf(read_ns) or time.monotonic() < deadline:
        data = memory[start : start + size_bytes]
        write_ns = min(write_ns, _stream_ns(data, writing=True))
        read_ns = min(read_ns, _stream_ns(data, writing=False))
        scattered_ns = min(scattered_ns, _scattered_ns(data, line_bytes))
        start = start + size_bytes if start + 2 * size_bytes <= len(memory) else 0
    return AccessTimes(read_ns, write_ns, scattered_ns)


def measure_streams_ns(memory: memoryview) -> float:
    """Per byte, in four streams at once, over memory that no cache holds."""
    starts = range(0, len(memory), _BURST_BYTES)
    return statistics.median(_timed.streams_ns(memory[at : at + _BURST_BYTES]) for at in starts)


def _stream_ns(data: memoryview, writing: bool) -> float:
    _timed.stream_ns(data, 1, writing)
    if len(data) <= _BURST_BYTES:
        passes = _BURST_BYTES // len(data)
        return min(_timed.stream_ns(data, passes, writing) for _ in range(_BURSTS))
    # A whole pass would outlast a time slice. Its parts are not alike, as some are still cached.
    starts = range(0, len(data), _BURST_BYTES)
    parts = sorted(_timed.stream_ns(data[at : at + _BURST_BYTES], 1, writing) for at in starts)
    return parts[len(parts) // 2]


def _scattered_ns(data: memoryview, line_bytes: int) -> float:
    firsts = (burst * 7919 for burst in range(_BURSTS))
    return min(_timed.scattered_ns(data, line_bytes, first, _BURST_LOADS) for first in firsts)
