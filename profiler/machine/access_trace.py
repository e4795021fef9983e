"""Times a walk through cold memory access by access, on the calling thread's core.

One load is too short for any clock that works without privileges. So several walkers, each in a
region of its own, take each step one after the other and are timed together.
"""

import numpy as np
from numpy.typing import NDArray

from profile_codelet.profiler.machine.arena import Arena
from profile_codelet.profiler.machine.clock import measure_clock_ghz
from profile_codelet.profiler.machine.native import _timed
from profile_codelet.profiler.machine.working_sets import access_trace_length
from profile_codelet.profiler.model.latency import AccessTrace, LatencyOrigin
from profile_codelet.profiler.model.machine import Cpu

_PAGE_BYTES = 4096
_ALIGNMENT_BYTES = 256  # The longest line in use, the A64FX's.
_REGIONS = 128
_REPEATS = 41
# Together they follow more streams than a prefetcher does, and fewer pages than a TLB holds.
_WALKER_COUNTS = (24, 32, 40)
_NEARLY_ALL = 0.85


def measure_access_trace(cpu: Cpu, stride_bytes: int) -> AccessTrace:
    """Prefetchers differ in what they can follow, and only ever hide misses.

    So the walk is tried upwards and downwards with different numbers of walkers, and one that
    waits about as long as any is kept: that with the fewest walkers, who disturb each other least.
    """
    accesses = access_trace_length(stride_bytes)
    region_bytes = (accesses * stride_bytes // _PAGE_BYTES + 3) * _PAGE_BYTES
    memory = Arena(_REGIONS * region_bytes).view
    walks = [
        _typical_walk_ns(memory, walkers, stride, accesses)
        for walkers in _WALKER_COUNTS
        for stride in (stride_bytes, -stride_bytes)
    ]
    repeat_ns = np.median(_typical_walk_ns(memory, _WALKER_COUNTS[0], 0, accesses))
    clock_ghz = measure_clock_ghz()
    enough_ns = _NEARLY_ALL * max(map(np.sum, walks))
    walk_ns = next(walk for walk in walks if walk.sum() >= enough_ns)
    return AccessTrace(
        origin=LatencyOrigin(cpu.name, clock_ghz, cpu.caches),
        steps=tuple(range(accesses)),
        latencies=tuple((walk_ns * clock_ghz).tolist()),
        unit="cycles",
        stride_bytes=stride_bytes,
        repeat_latency=float(repeat_ns * clock_ghz),
    )


def _typical_walk_ns(
    memory: memoryview, walkers: int, stride: int, accesses: int
) -> NDArray[np.float64]:
    random = np.random.default_rng(walkers)
    # Walkers start at different places in their pages, or they would all share one cache set.
    within_region = np.arange(walkers) * _ALIGNMENT_BYTES % _PAGE_BYTES
    if stride < 0:
        blocks = -stride * accesses // _ALIGNMENT_BYTES + 1
        within_region += blocks * _ALIGNMENT_BYTES - 1
    repeats = []
    for _ in range(_REPEATS):
        regions = random.choice(_REGIONS, walkers, replace=False)
        starts = regions * (len(memory) // _REGIONS) + random.permutation(within_region)
        walk = _timed.walk_ns(memory, starts.astype(np.int64).tobytes(), stride, accesses)
        repeats.append(np.frombuffer(walk))
    # The mean of the middle half ignores interruptions, and is finer than the clock's tick.
    middle = np.sort(repeats, axis=0)[_REPEATS // 4 : -(_REPEATS // 4)]
    typical_ns: NDArray[np.float64] = np.maximum(middle.mean(axis=0), 1e-3)
    return typical_ns
