"""Says in a few words why a loop has no count or no trips."""

from profile_codelet.profiler.analysis.work.estimate import WIDEST_ERROR, WIDEST_TRIPS_ERROR
from profile_codelet.profiler.analysis.work.region_work import RegionWork
from profile_codelet.profiler.binary.induction.forms import ZERO
from profile_codelet.profiler.isa.operation import STACK_POINTER
from profile_codelet.profiler.model.work import TOO_FEW_SAMPLES

_ENOUGH_SAMPLES = 30


def why_unknown(work: RegionWork) -> str:
    loop, induction = work.region.loop, work.induction
    if not (loop and induction):
        return "its calls could not be counted"
    if all(counter.step == ZERO for counter in induction.counters.values()):
        return "it has no counter, as in a search or a pointer chase"
    if len(work.positions) < _ENOUGH_SAMPLES:
        return TOO_FEW_SAMPLES
    if work.ends_on_data:
        return "it ends on its data, as a search does"
    if reason := _why_unread(work):
        return reason
    if not work.trips or work.trips.error > WIDEST_TRIPS_ERROR:
        return "its trips vary too widely for so few samples"
    outer = work.outer
    if outer and _is_counted(outer):
        return "it is too short to time, and entered under a condition on data"
    while outer and outer.region.loop:
        if _keeps_count_in_red_zone(outer):
            return "a loop around it counts below the stack pointer; build with -mno-red-zone"
        if _is_counted(outer):
            return "it is too short to time, and the loop just around it could not be counted"
        outer = outer.outer
    return "it is too short to time, and no loop around it could be counted"


def _is_counted(work: RegionWork) -> bool:
    return bool(work.count and work.count.total.error <= WIDEST_ERROR)


def _why_unread(work: RegionWork) -> str | None:
    if _keeps_count_in_red_zone(work):
        return "it counts below the stack pointer; build with -mno-red-zone"
    if not any(position.left or position.done is not None for position in work.positions):
        return "its counter or its limit lies in memory, which samples don't hold"
    return None


def _keeps_count_in_red_zone(work: RegionWork) -> bool:
    """Whether its end can't be read, and a slot that is out of a sample's reach would give it."""
    if not (work.induction and work.positions) or any(it.trips for it in work.positions):
        return False
    state = work.positions[0].sighting.point.solver.state
    top = state[STACK_POINTER][0]
    wanted = {symbol for it in work.induction.exits for symbol in it.distance.symbols}
    return any(
        isinstance(location, tuple)
        and [location[0]] == top.symbols
        and location[1] < top.constant
        and not wanted.isdisjoint(value[0].symbols)
        for location, value in state.items()
    )
