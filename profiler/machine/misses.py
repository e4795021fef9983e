"""Finds hit latency, miss latency and the line size in an access trace."""

import math

import numpy as np
from numpy.typing import NDArray

from profile_codelet.profiler.model.latency import AccessTrace, MissPattern

_LONGEST_LINE_BYTES = 1024
_FEWEST_LINES = 3
_SLOWER = 1.15
_SLOW_SHARE = 0.8
_ALL_MISS = 2.0
_OUTER_CACHE = 4.0


def infer_misses(trace: AccessTrace) -> MissPattern:
    """The line is the shortest block whose first access is nearly always slower than the others.

    A prefetcher turns some misses into short waits. Those still mark the start of a line, so the
    size stands; the miss latency is taken from the misses that ran their full length.
    """
    latencies = np.array(trace.latencies, dtype=np.float64)
    found = _shortest_line(latencies, np.array(trace.steps), trace.stride_bytes or 1)
    if found is None:
        return _without_pattern(trace)
    period, enters = found
    hit = float(np.median(latencies[~enters]))
    entries = latencies[enters]
    full = entries[entries >= (hit + np.quantile(entries, 0.85, method="lower")) / 2]
    warnings = []
    if len(full) < _SLOW_SHARE * len(entries):
        warnings.append(
            f"{len(entries) - len(full)} of {len(entries)} lines had been fetched ahead, in part "
            "or into an outer cache; the miss latency is that of the others."
        )
    if trace.repeat_latency and hit > _OUTER_CACHE * trace.repeat_latency:
        warnings.append(
            f"Reading one address again takes only {trace.repeat_latency:.3g} {trace.unit}, so "
            "these hits and this line are an outer cache's. A shorter stride shows the nearest."
        )
    if trace.stride_bytes is None:
        warnings.append(
            f"One access in {period} misses. The stride is not stated: give --stride BYTES to "
            "get the line size."
        )
    return MissPattern(
        hit=hit,
        miss=float(np.median(full)),
        line_bytes=period if trace.stride_bytes else None,
        line_starts=tuple(map(int, np.flatnonzero(enters))),
        warnings=tuple(warnings),
    )


def _shortest_line(
    latencies: NDArray[np.float64], steps: NDArray[np.int64], stride: int
) -> tuple[int, NDArray[np.bool_]] | None:
    line = 1 << stride.bit_length()
    while line <= _LONGEST_LINE_BYTES:
        # The walk may start anywhere in a line.
        starts = range(0, line, math.gcd(stride, line))
        candidates = ((start + steps * stride) % line < stride for start in starts)
        best = max(candidates, key=lambda enters: _contrast(latencies, enters))
        if _contrast(latencies, best) > _SLOWER:
            return line, best
        line *= 2
    return None


def _contrast(latencies: NDArray[np.float64], enters: NDArray[np.bool_]) -> float:
    """How much slower the faster line starts are than the run of the other accesses."""
    if enters.sum() < _FEWEST_LINES or (~enters).sum() < _FEWEST_LINES:
        return 0.0
    others = latencies[~enters]
    typical = np.median(others)
    noise = np.median(np.abs(others - typical))
    slow = np.quantile(latencies[enters], 1 - _SLOW_SHARE, method="lower")
    return float(slow / (typical + 3 * noise))


def _without_pattern(trace: AccessTrace) -> MissPattern:
    typical = float(np.quantile(trace.latencies, 0.75))
    if trace.repeat_latency and typical > _ALL_MISS * trace.repeat_latency:
        warning = (
            f"Every access misses, so a line is no longer than the stride of "
            f"{trace.stride_bytes} bytes. Use a shorter stride to find its size."
        )
        return MissPattern(
            trace.repeat_latency, typical, None, tuple(range(len(trace.steps))), (warning,)
        )
    warning = (
        f"No regular misses stand out from the usual {np.median(trace.latencies):.3g} "
        f"{trace.unit}: all accesses hit, or all miss. Trace cold memory, at a stride shorter "
        f"than a line, over {_FEWEST_LINES} lines or more."
    )
    return MissPattern(trace.repeat_latency, None, None, warnings=(warning,))
