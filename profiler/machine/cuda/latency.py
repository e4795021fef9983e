"""The sweep and the access trace, by one thread of a GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np

from profile_codelet.profiler.machine.cuda.gpu import Gpu, open_gpu
from profile_codelet.profiler.machine.working_sets import access_trace_length, working_sets
from profile_codelet.profiler.model.latency import AccessTrace, LatencyOrigin, Sweep
from profile_codelet.profiler.model.machine import Curve, ReportedCache

_LINE_BYTES = 128  # On every NVIDIA GPU; a line is fetched in sectors.
_BURSTS = 3
_BURST_LOADS = 8192
# A display's watchdog ends long kernels. L2 keeps its contents from one launch to the next.
_MOST_LOADS_PER_LAUNCH = 200_000
_REPEATS = 15


def sweep_gpu(advance: Callable[[float], None]) -> Sweep:
    """`advance` is told each share of the work as it is done."""
    with open_gpu() as gpu:
        sizes = working_sets(min(max(8 * gpu.l2_bytes, 64 << 20), gpu.free_bytes // 2))
        nodes = gpu.cupy.zeros(sizes[-1] // 8, dtype=np.uint64)
        laps = [min(size, 2 * gpu.l2_bytes) // _LINE_BYTES for size in sizes]
        latencies = []
        for size, lap in zip(sizes, laps, strict=True):
            state = _link_cycle(gpu, nodes, size // _LINE_BYTES)
            for done in range(0, lap, _MOST_LOADS_PER_LAUNCH):
                _chase(gpu, state, min(lap - done, _MOST_LOADS_PER_LAUNCH), 0)
            # Each launch starts with an empty L1, so each warms it again.
            bursts = [_chase(gpu, state, _BURST_LOADS, _BURST_LOADS) for _ in range(_BURSTS)]
            latencies.append(min(cycles for cycles, _ in bursts) / _BURST_LOADS)
            advance(lap / sum(laps))
        return Sweep(_origin(gpu), Curve(tuple(sizes), tuple(latencies), "cycles"))


def gpu_access_trace(stride_bytes: int) -> AccessTrace:
    with open_gpu() as gpu:
        accesses = access_trace_length(stride_bytes)
        latencies = _typical_walk(gpu, stride_bytes, accesses)
        return AccessTrace(
            origin=_origin(gpu),
            steps=tuple(range(accesses)),
            latencies=latencies,
            unit="cycles",
            stride_bytes=stride_bytes,
            repeat_latency=float(np.median(_typical_walk(gpu, 0, accesses))),
        )


def _origin(gpu: Gpu) -> LatencyOrigin:
    state = _link_cycle(gpu, nodes := gpu.cupy.zeros(_LINE_BYTES // 8, dtype=np.uint64), 1)
    cycles, elapsed_ns = _chase(gpu, state, _MOST_LOADS_PER_LAUNCH, _MOST_LOADS_PER_LAUNCH)
    del nodes  # Only now: the kernel knows them by their address alone.
    return LatencyOrigin(gpu.name, cycles / elapsed_ns, (ReportedCache(2, gpu.l2_bytes),))


def _link_cycle(gpu: Gpu, nodes: Any, count: int) -> Any:
    """One random cycle through the first `count` lines; returns the chase's state."""
    order = np.random.default_rng(count).permutation(count).astype(np.uint64)
    successors = np.empty_like(order)
    successors[order] = np.roll(order, -1)
    addresses = successors * np.uint64(_LINE_BYTES) + np.uint64(nodes.data.ptr)
    nodes.reshape(-1, _LINE_BYTES // 8)[:count, 0] = gpu.cupy.asarray(addresses)
    return gpu.cupy.array([nodes.data.ptr, 0, 0], dtype=np.uint64)


def _chase(gpu: Gpu, state: Any, warming_loads: int, timed_loads: int) -> tuple[int, int]:
    """The cycles and nanoseconds that the timed loads took."""
    kernel = gpu.kernels.get_function("chase")
    kernel((1,), (1,), (state, np.uint64(warming_loads), np.uint64(timed_loads)))
    _, cycles, elapsed_ns = state.get().tolist()
    return cycles, elapsed_ns


def _typical_walk(gpu: Gpu, stride_bytes: int, accesses: int) -> tuple[float, ...]:
    zeros = gpu.cupy.zeros(accesses * stride_bytes + 1, dtype=np.uint8)
    evictor = gpu.cupy.zeros(min(4 * gpu.l2_bytes, gpu.free_bytes // 2) // 4, dtype=np.uint32)
    cycles = gpu.cupy.zeros(accesses, dtype=np.uint32)
    kernel = gpu.kernels.get_function("walk")
    walks = []
    for _ in range(_REPEATS):
        evictor += 1
        kernel((1,), (1,), (zeros, np.uint64(stride_bytes), np.uint64(accesses), cycles))
        walks.append(cycles.get())
    return tuple(np.median(walks, axis=0).tolist())
