"""What can be told of a loop whose iterations were not counted: by its data, and its samples."""

import math

from profile_codelet.profiler.analysis.bounds.evidence import MOST_ERROR_PCT, Evidence
from profile_codelet.profiler.analysis.bounds.traffic import SMALLEST_L1_BYTES
from profile_codelet.profiler.analysis.bounds.wording import Verdict, counted, figure, size, unknown

_MOSTLY = 0.5
_CONCENTRATED = 2.0  # A load's share of the time over its share of the instructions.
_RARELY = 0.05
_CLEARLY_BEYOND = 2


def judge_unmeasured(loop: Evidence) -> Verdict:
    return _chase(loop) or _stalling_loads(loop) or _within_the_core(loop) or _why_not(loop)


def _chase(loop: Evidence) -> Verdict | None:
    spread_bytes = loop.chased_bytes
    if not (spread_bytes and math.isfinite(spread_bytes) and loop.levels):
        return None
    held = loop.traffic.level_of_shared(spread_bytes)
    # A search keeps its first steps in the caches, and may wait for its branches as much.
    if held != loop.traffic.level_of_shared(spread_bytes / _CLEARLY_BEYOND) or not held:
        return None
    level = loop.levels[held]
    if loop.body.data_branches > _RARELY and not level.is_memory:
        return None
    reason = (
        f"Each load's address comes from the load before, over {size(spread_bytes)}, and a load "
        f"from {level.name} takes {figure(level.latency_ns)} ns."
    )
    return Verdict(level.latency_bound, reason)


def _stalling_loads(loop: Evidence) -> Verdict | None:
    """A load that misses holds up all after it, so the samples gather on it."""
    spreads = [it.reuse_bytes for it in loop.arrays if it.is_scattered and not it.is_streamed]
    spread_bytes = max(filter(math.isfinite, spreads), default=0)
    heats = loop.scattered_heats
    if not (loop.cost and loop.levels and heats):
        return None
    if not loop.levels[loop.traffic.level_of_shared(spread_bytes)].is_memory:
        return None
    # Of an array's accesses, only the first of each line misses.
    count = min(len(heats), math.ceil(sum(it.lines for it in loop.arrays if it.is_scattered)))
    share = sum(heats[:count])
    if share < max(_MOSTLY, _CONCENTRATED * count / len(loop.cost.path)):
        return None
    reason = (
        f"{share:.0%} of its time falls on {counted(count, 'access', 'accesses')} scattered over "
        f"{size(spread_bytes)}, more than the caches hold."
    )
    return Verdict("memory_latency", reason)


def _within_the_core(loop: Evidence) -> Verdict | None:
    body, cost = loop.work.body, loop.cost
    if body is None or cost is None or body.calls or body.data_branches > _RARELY:
        return None
    is_blind = cost.streams and not body.arrays
    if is_blind or any((it.range_bytes or math.inf) > SMALLEST_L1_BYTES for it in body.arrays):
        return None
    if (loop.work.footprint_bytes or 0) > SMALLEST_L1_BYTES or (loop.is_chained and loop.is_short):
        return None
    start = "L1 holds its data and no branch depends on that"
    if loop.is_chained:
        waits = counted(loop.core_cycles, "cycle")
        return Verdict("dependency", f"{start}; it waits an estimated {waits} for each iteration.")
    return Verdict(
        "core", f"{start}, which leaves its {counted(body.instructions, 'instruction')}."
    )


def _why_not(loop: Evidence) -> Verdict:
    work = loop.work
    if (work.error_pct or 0) > MOST_ERROR_PCT:
        return unknown(f"its iterations are known only to within {work.error_pct:.0f}%")
    if work.iterations and not loop.clock_ghz:
        return unknown("the clock of the CPU that it ran on is not known")
    return unknown(f"its iterations were not counted{f' ({work.unknown})' if work.unknown else ''}")
