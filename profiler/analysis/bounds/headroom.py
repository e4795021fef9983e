"""How much of a gain in the core the loop's measured pace leaves room for.

The core and the caches work side by side, but not perfectly, so their times add up like the sides
of a right triangle: the longer one nearly decides, and two equal ones take 1.4 times as long.
"""

import math
from typing import NamedTuple

from profile_codelet.profiler.analysis.bounds.evidence import Evidence
from profile_codelet.profiler.analysis.bounds.rules import BEYOND_MODEL_ERROR, NEGLIGIBLE, judge
from profile_codelet.profiler.analysis.bounds.traffic import Delivery, Traffic
from profile_codelet.profiler.analysis.bounds.wording import NAMES, counted, figure

_WORTH_SAYING = 0.85


class Allowance(NamedTuple):
    speedup: float
    caveat: str | None


def with_part_shortened(cycles: float, part_cycles: float, speedup: float) -> float:
    """An iteration's cycles, once the core's part or the data's takes that much less."""
    return math.sqrt(cycles**2 - min(part_cycles, cycles) ** 2 * (1 - 1 / speedup**2))


def allowed_speedup(loop: Evidence, speedup: float, mends_branches: bool) -> Allowance | None:
    """For a change that speeds up the core's part. None where the measurement can't tell."""
    bound = judge(loop).bound
    bound = "core" if bound == "branches" and mends_branches else bound
    if bound in ("memory", "memory_latency"):
        return Allowance(1.0, None)
    if not loop.cycles:
        if bound is not None:
            return Allowance(speedup if bound in ("core", "dependency") else 1.0, None)
        return _by_the_size_of_its_data(loop, speedup)
    may_wait = bound is None and loop.worst_data_ns > NEGLIGIBLE * loop.ns
    is_far_off = loop.cycles > BEYOND_MODEL_ERROR * loop.core_cycles
    if bound in ("cache", "branches") or (may_wait and is_far_off):
        cause = f"It is bound by {NAMES[bound]}" if bound else "It may be waiting on memory"
        caveat = (
            f"{cause}: the gain counts only the core's estimated {figure(loop.core_cycles)} of the "
            f"{counted(loop.cycles, 'cycle')} that an iteration takes."
        )
        after = with_part_shortened(loop.cycles, loop.core_cycles, speedup)
        return Allowance(loop.cycles / after, caveat)
    if delivery := loop.traffic.likely():
        return _up_to(delivery, loop, loop.cycles, speedup)
    return Allowance(speedup, None) if loop.levels or loop.worst_data_ns == 0 else None


def _by_the_size_of_its_data(loop: Evidence, speedup: float) -> Allowance | None:
    """For a loop that was not counted, and whose arrays were seen all the same."""
    delivery = Traffic(loop.arrays, loop.levels, math.inf).likely()
    if delivery is None or not loop.clock_ghz:
        return None
    cycles = math.hypot(loop.core_cycles, delivery.ns * loop.clock_ghz)
    return _up_to(delivery, loop, cycles, speedup)


def _up_to(delivery: Delivery, loop: Evidence, cycles: float, speedup: float) -> Allowance:
    data_cycles = min(cycles, delivery.ns * loop.clock_ghz)
    allowed = cycles / with_part_shortened(cycles, math.sqrt(cycles**2 - data_cycles**2), speedup)
    caveat = f"The gain ends where the loop nears the bandwidth of {delivery.level.name}."
    return Allowance(allowed, caveat if allowed < _WORTH_SAYING * speedup else None)
