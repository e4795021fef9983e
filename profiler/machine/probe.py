"""The whole probe of the CPU: sweep, levels, bandwidths, line size, peaks and timings."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from profile_codelet.profiler.machine.access_trace import measure_access_trace
from profile_codelet.profiler.machine.arena import Arena
from profile_codelet.profiler.machine.bandwidth import AccessTimes, measure_access_times
from profile_codelet.profiler.machine.clock import pinned
from profile_codelet.profiler.machine.levels import infer_levels
from profile_codelet.profiler.machine.misses import infer_misses
from profile_codelet.profiler.machine.shared_resources import SharedResources
from profile_codelet.profiler.machine.sweep import measure_sweep
from profile_codelet.profiler.model.latency import AccessTrace, Plateau
from profile_codelet.profiler.model.machine import Cpu, Level, Machine
from profile_codelet.profiler.system.cpu import cpu_quota, describe_cpu
from profile_codelet.profiler.system.memory import memory_limit

DEFAULT_SECONDS = 12.0
_SWEEP_SHARE, _SHARED_SHARE, _CACHES_SHARE = 0.7, 0.2, 0.1
_LINE_STRIDE_BYTES = 16
_LEAST_CORE_SHARE = 0.8
_SMALLEST_ARENA_BYTES, _USUAL_ARENA_BYTES, _LARGEST_ARENA_BYTES = 16 << 20, 256 << 20, 1 << 30


def probe_machine(
    seconds: float = DEFAULT_SECONDS, advance: Callable[[float], None] = lambda share: None
) -> Machine:
    """Measures for about `seconds`. `advance` is told each share of the work as it is done."""
    cpu = describe_cpu()
    started_s, used_s = time.monotonic(), time.thread_time()
    with pinned():
        arena = Arena(beyond_caches_bytes(cpu))
        memory = arena.view
        line_bytes = infer_misses(measure_access_trace(cpu, _LINE_STRIDE_BYTES)).line_bytes
        node_bytes = cpu.line_bytes if cpu.caches else line_bytes or cpu.line_bytes
        shared = SharedResources(memory, node_bytes)

        def after_round(share: float) -> None:
            shared.measure_for(share * seconds * _SHARED_SHARE)
            advance(share * (_SWEEP_SHARE + _SHARED_SHARE))

        curve, clock_ghz = measure_sweep(memory, node_bytes, seconds * _SWEEP_SHARE, after_round)
        hierarchy = infer_levels(curve)
        *caches, beyond = hierarchy.plateaus
        *sizes, _ = sizes_inside([each.size_bytes for each in hierarchy.plateaus], len(memory))
        levels = []
        for plateau, size in zip(caches, sizes, strict=True):
            size_bytes, each_s = 1 << round(math.log2(size)), seconds * _CACHES_SHARE / len(caches)
            times = measure_access_times(memory, size_bytes, node_bytes, each_s)
            levels.append(_level(plateau, times, clock_ghz))
        advance(_CACHES_SHARE)
        last = _level(beyond, shared.memory_times, clock_ghz)
        levels.append(replace(last, streams_bytes_per_cycle=1 / (shared.streams_ns * clock_ghz)))
        peaks, timings = shared.peaks, shared.timings()
    core_share = (time.thread_time() - used_s) / (time.monotonic() - started_s)
    warnings = (*hierarchy.warnings, *_warnings(cpu, len(memory), core_share))
    huge_pages = arena.has_huge_pages()
    return Machine(
        cpu, clock_ghz, tuple(levels), peaks, line_bytes, huge_pages, curve, warnings, timings
    )


def cpu_access_trace(stride_bytes: int) -> AccessTrace:
    with pinned():
        return measure_access_trace(describe_cpu(), stride_bytes)


def beyond_caches_bytes(cpu: Cpu) -> int:
    """A power of two that no cache holds, as far as time and free memory allow."""
    largest_cache = max((cache.size_bytes for cache in cpu.caches), default=0)
    wanted = min(max(_USUAL_ARENA_BYTES, 4 * largest_cache), _LARGEST_ARENA_BYTES)
    limit = memory_limit()
    allowed = max(_SMALLEST_ARENA_BYTES, limit.size_bytes // 2) if limit else _LARGEST_ARENA_BYTES
    return 1 << min((wanted - 1).bit_length(), allowed.bit_length() - 1)


def sizes_inside(capacities_bytes: Sequence[int | None], beyond_bytes: int) -> list[float]:
    """For each level a working set that it holds with ease, and the nearer ones don't."""
    nearer = [0, *filter(None, capacities_bytes)]
    return [
        (math.sqrt(below * capacity) or capacity / 2) if capacity else beyond_bytes
        for below, capacity in zip(nearer, capacities_bytes, strict=True)
    ]


def _level(plateau: Plateau, times: AccessTimes, clock_ghz: float) -> Level:
    return Level(
        name=plateau.name,
        size_bytes=plateau.size_bytes,
        latency_cycles=plateau.latency,
        latency_ns=plateau.latency / clock_ghz,
        read_bytes_per_cycle=1 / (times.read_ns_per_byte * clock_ghz),
        write_bytes_per_cycle=1 / (times.write_ns_per_byte * clock_ghz),
        scattered_cycles=times.scattered_ns_per_line * clock_ghz,
    )


def _warnings(cpu: Cpu, reach_bytes: int, core_share: float) -> Iterator[str]:
    if any(2 * cache.size_bytes > reach_bytes for cache in cpu.caches):
        yield (
            f"The sweep could use only {reach_bytes >> 20} MiB, less than twice the last cache "
            "that the system reports, so memory may look faster than it is."
        )
    if core_share < _LEAST_CORE_SHARE:
        quota = cpu_quota() or math.inf
        remedy = f"without the CPU quota of {quota:g}" if quota < 1 else "while the machine is idle"
        yield (
            f"The probe had its core for only {core_share:.0%} of the time, so caches may look "
            f"smaller and slower than they are. Probe again {remedy}."
        )
