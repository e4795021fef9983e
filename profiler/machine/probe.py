"""The whole probe of the CPU: sweep, levels, bandwidths, line size and peaks."""

import math
import os
from collections.abc import Callable, Sequence

from profile_codelet.profiler.machine.arena import Arena, spare_memory_bytes
from profile_codelet.profiler.machine.bandwidth import measure_costs
from profile_codelet.profiler.machine.clock import pinned
from profile_codelet.profiler.machine.cpu import describe_cpu
from profile_codelet.profiler.machine.levels import infer_levels
from profile_codelet.profiler.machine.misses import infer_misses
from profile_codelet.profiler.machine.peak import measure_peak, vector_widths
from profile_codelet.profiler.machine.sweep import measure_sweep
from profile_codelet.profiler.machine.trace import measure_trace
from profile_codelet.profiler.model.latency import AccessTrace, Plateau
from profile_codelet.profiler.model.machine import Cpu, Level, Machine

DEFAULT_SECONDS = 12.0
_SWEEP_SHARE, _BANDWIDTH_SHARE, _PEAK_SHARE = 0.78, 0.18, 0.04
_LINE_STRIDE_BYTES = 16
_SMALLEST_ARENA_BYTES, _USUAL_ARENA_BYTES, _LARGEST_ARENA_BYTES = 16 << 20, 256 << 20, 1 << 30


def probe_machine(
    seconds: float = DEFAULT_SECONDS, advance: Callable[[float], None] = lambda share: None
) -> Machine:
    """Measures for about `seconds`. `advance` is told each share of the work as it is done."""
    cpu = describe_cpu()
    with pinned(min(os.sched_getaffinity(0))):
        arena = Arena(beyond_caches_bytes(cpu))
        line_bytes = infer_misses(measure_trace(cpu, _LINE_STRIDE_BYTES)).line_bytes
        node_bytes = max(line_bytes or 0, cpu.line_bytes)
        curve, clock_ghz = measure_sweep(
            arena.view, node_bytes, seconds * _SWEEP_SHARE, lambda s: advance(s * _SWEEP_SHARE)
        )
        hierarchy = infer_levels(curve)
        sizes = _sizes_inside(hierarchy.plateaus, len(arena.view))
        levels = []
        for plateau, size in zip(hierarchy.plateaus, sizes, strict=True):
            share = _BANDWIDTH_SHARE / len(sizes)
            costs = measure_costs(arena.view, size, node_bytes, seconds * share)
            levels.append(
                Level(
                    name=plateau.name,
                    size_bytes=plateau.size_bytes,
                    latency_cycles=plateau.latency,
                    latency_ns=plateau.latency / clock_ghz,
                    read_bytes_per_cycle=1 / (costs.read_ns_per_byte * clock_ghz),
                    write_bytes_per_cycle=1 / (costs.write_ns_per_byte * clock_ghz),
                    scattered_cycles=costs.scattered_ns_per_line * clock_ghz,
                )
            )
            advance(share)
        widths = vector_widths()
        peaks = tuple(measure_peak(bits, seconds * _PEAK_SHARE / len(widths)) for bits in widths)
        advance(_PEAK_SHARE)
    warnings = (*hierarchy.warnings, *_reach_warnings(cpu, len(arena.view)))
    return Machine(
        cpu, clock_ghz, tuple(levels), peaks, line_bytes, arena.has_huge_pages(), curve, warnings
    )


def trace_cpu(stride_bytes: int) -> AccessTrace:
    with pinned(min(os.sched_getaffinity(0))):
        return measure_trace(describe_cpu(), stride_bytes)


def beyond_caches_bytes(cpu: Cpu) -> int:
    """A power of two that no cache holds, as far as time and free memory allow."""
    largest_cache = max((cache.size_bytes for cache in cpu.caches), default=0)
    wanted = min(max(_USUAL_ARENA_BYTES, 4 * largest_cache), _LARGEST_ARENA_BYTES)
    allowed = max(_SMALLEST_ARENA_BYTES, spare_memory_bytes() // 2)
    return 1 << min((wanted - 1).bit_length(), allowed.bit_length() - 1)


def _sizes_inside(plateaus: Sequence[Plateau], beyond_bytes: int) -> list[int]:
    """For each level a power of two that it holds, and the nearer ones don't."""
    sizes, nearer_bytes = [], 0
    for plateau in plateaus:
        if plateau.size_bytes is None:
            sizes.append(beyond_bytes)
            continue
        middle = math.sqrt(nearer_bytes * plateau.size_bytes) or plateau.size_bytes / 2
        sizes.append(1 << round(math.log2(middle)))
        nearer_bytes = plateau.size_bytes
    return sizes


def _reach_warnings(cpu: Cpu, reach_bytes: int) -> list[str]:
    if all(2 * cache.size_bytes <= reach_bytes for cache in cpu.caches):
        return []
    return [
        f"The sweep could use only {reach_bytes >> 20} MiB, less than twice the last cache that "
        "the system reports, so memory may look faster than it is."
    ]
