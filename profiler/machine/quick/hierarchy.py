"""The sizes and latencies of the levels, without the seconds that a whole sweep takes."""

import math
from collections.abc import Sequence

from profile_codelet.profiler.machine.native import _timed
from profile_codelet.profiler.machine.sweep import measure_sweep
from profile_codelet.profiler.model.machine import Cpu

_SWEEP_BYTES, _SWEEP_S = 64 << 20, 0.3
_FAR_STEP = 4  # A VM may get little of a large cache, so stay this near to the level before.
_BURSTS, _BURST_LOADS = 8, 2048
_SIZE_STEP = math.sqrt(2)
_MISSED_SHARE = 1 / 3


def cache_sizes(cpu: Cpu, memory: memoryview) -> list[int]:
    """As the system reports them, or where it doesn't, from a short sweep."""
    if cpu.caches:
        return sorted({cache.size_bytes for cache in cpu.caches})
    from profile_codelet.profiler.machine.levels import infer_levels

    curve, _ = measure_sweep(memory[:_SWEEP_BYTES], cpu.line_bytes, _SWEEP_S, lambda _: None)
    return [each.size_bytes for each in infer_levels(curve).plateaus if each.size_bytes]


def working_sets_inside(sizes_bytes: Sequence[int], threads: int) -> list[int]:
    """For each cache, a power of two that overflows the one before. The last is shared."""
    found = []
    for nearer, size in zip([0, *sizes_bytes], sizes_bytes, strict=False):
        own = size / threads if size == sizes_bytes[-1] else size
        wanted = max(min(math.sqrt(nearer * own), _FAR_STEP * nearer), 2 * nearer) or size / 2
        found.append(1 << max(10, round(math.log2(wanted) - 0.1)))
    return found


def cache_latency_ns(data: memoryview, line_bytes: int) -> float:
    nodes = len(data) // line_bytes
    _timed.link_cycle(data, line_bytes, 0, nodes)
    return min(_chase_ns(data, _timed.chase_ns(data, 0, 2 * nodes)[1]))


def memory_latency_ns(memory: memoryview, line_bytes: int) -> float:
    """A few nodes, far apart, that are driven out of the caches and then each visited once."""
    half, nodes = len(memory) // 2, _BURSTS * _BURST_LOADS
    stride = (half // nodes // line_bytes - 1 | 1) * line_bytes  # Odd, to use all sets.
    _timed.link_cycle(memory, stride, 0, nodes)
    _timed.stream_ns(memory[half:], 2, True)
    return sorted(_chase_ns(memory, 0))[_BURSTS // 2]


def _chase_ns(nodes: memoryview, offset: int) -> list[float]:
    bursts = []
    for _ in range(_BURSTS):
        latency_ns, offset = _timed.chase_ns(nodes, offset, _BURST_LOADS)
        bursts.append(latency_ns)
    return bursts


def usable_bytes(
    memory: memoryview, held_bytes: int, reported_bytes: int, hit_ns: float, miss_ns: float
) -> int:
    """How much of the last cache a thread gets, by the time per byte of reading it repeatedly."""
    while held_bytes < reported_bytes:
        size = min(round(held_bytes * _SIZE_STEP), reported_bytes) >> 10 << 10
        if not held_bytes < size <= len(memory):
            break
        byte_ns = min(_timed.stream_ns(memory[:size], 1, False) for _ in range(4))
        if byte_ns > hit_ns + _MISSED_SHARE * (miss_ns - hit_ns):
            break
        held_bytes = size
    return min(held_bytes, reported_bytes)
