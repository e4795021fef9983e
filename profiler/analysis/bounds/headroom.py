"""How much of a gain in the core the loop's measured pace leaves room for."""

from typing import NamedTuple

from profile_codelet.profiler.analysis.bounds.evidence import Evidence
from profile_codelet.profiler.analysis.bounds.rules import NEGLIGIBLE, judge
from profile_codelet.profiler.analysis.bounds.wording import NAMES, counted, figure

_WORTH_SAYING = 0.95
_BEYOND_MODEL_ERROR = 2.0


class Allowance(NamedTuple):
    speedup: float
    caveat: str | None


def allowed_speedup(loop: Evidence, speedup: float, mends_branches: bool) -> Allowance | None:
    """For a change that speeds up the core's part. None where the measurement can't tell."""
    bound = judge(loop).bound
    if not loop.cycles:
        if bound in ("core", "dependency"):
            return Allowance(speedup, None)
        return Allowance(1.0, None) if bound else None
    delivery = loop.traffic.likely()
    floor_cycles = min(loop.cycles, delivery.ns * loop.clock_ghz if delivery else 0.0)
    waits = bound in ("cache", "memory", "memory_latency") or (
        bound == "branches" and not mends_branches
    )
    may_wait = bound is None and loop.worst_data_ns > NEGLIGIBLE * loop.ns
    if waits or (may_wait and loop.cycles > _BEYOND_MODEL_ERROR * loop.core_cycles):
        # At best the core's work overlaps none of the wait, and all that it saves is gained.
        saved_cycles = min(loop.core_cycles, loop.cycles) * (1 - 1 / speedup)
        allowed = loop.cycles / max(floor_cycles, loop.cycles - saved_cycles)
        cause = f"It is bound by {NAMES[bound]}" if bound else "It may be waiting on memory"
        caveat = (
            f"{cause}: the gain counts only the core's estimated {figure(loop.core_cycles)} of the "
            f"{counted(loop.cycles, 'cycle')} that an iteration takes."
        )
        return Allowance(allowed, caveat)
    if delivery and floor_cycles * speedup * _WORTH_SAYING > loop.cycles:
        caveat = f"The gain ends where the loop would reach the bandwidth of {delivery.level.name}."
        return Allowance(loop.cycles / floor_cycles, caveat)
    is_placed = bool(loop.levels) and bound is not None
    return Allowance(speedup, None) if is_placed or loop.worst_data_ns == 0 else None
