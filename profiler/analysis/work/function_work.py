"""Settles the counts of all a function's loops together.

An inner loop runs its trips each time that it is entered, so one good count in a nest gives the
others: outward first, and then inward again to the loops that are too short to be timed.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from profile_codelet.profiler.analysis.work.branch_heat import Chance, heat_by_block
from profile_codelet.profiler.analysis.work.count import Count, best
from profile_codelet.profiler.analysis.work.estimate import Estimate
from profile_codelet.profiler.analysis.work.frequencies import Evidence
from profile_codelet.profiler.analysis.work.position import Position
from profile_codelet.profiler.analysis.work.positions import read_positions
from profile_codelet.profiler.analysis.work.region_work import RegionWork
from profile_codelet.profiler.analysis.work.sightings import Sighting
from profile_codelet.profiler.analysis.work.times import FunctionTimes, seconds_by_slice
from profile_codelet.profiler.binary.induction.regions import Region
from profile_codelet.profiler.binary.induction.values import FunctionValues

# A rough count is not shown, but that of a minor loop still improves the sum over its nest.
_WIDEST_ERROR = 2.5
_EXACT_ERROR, _FINE_ERROR = 0.03, 0.15
_LEAST_PER_SLICE = 5
_OTHER_VERSION_BIAS = 0.3


class FunctionWork:
    def __init__(
        self, values: FunctionValues, sightings: Sequence[Sighting], times: FunctionTimes
    ) -> None:
        self.values, self.sightings, self.times = values, sightings, times
        positions = read_positions(values, sightings)
        whole = values.regions.whole
        positions[whole] = [Position(sighting, None) for sighting in sightings]
        evidence = _evidence(values, sightings, positions)
        self.regions: dict[Region, RegionWork] = {}
        for region in whole.walk():
            outer = self.regions.get(region.parent) if region.parent else None
            if positions[region] or (
                outer and any(region.header in it.trips for it in outer.outcomes)
            ):
                self.regions[region] = RegionWork(
                    values, region, outer, positions[region], evidence, times
                )
        self.whole = self.regions[whole]
        _share_trips(self.regions.values())
        for work in reversed(self.regions.values()):
            if work.outer and work.count and (factor := _per_outer_iteration(work)):
                outward = work.count.times(factor, work.trips_by_slice, -1)
                work.outer.count = _reconciled(work.outer.count, outward, work.outer.direct)

    def settle(self, calls: Count | None) -> None:
        """`calls` is what the callers say."""
        self.whole.count = _reconciled(self.whole.count, calls, self.whole.count)
        for work in self.regions.values():
            if work.outer and work.outer.count:
                work.count = _reconciled(work.count, _inward(work, work.outer.count), work.direct)
            if work.count and work.count.total.error > _WIDEST_ERROR:
                work.count = None

    def runs_of(self, block: int) -> Count | None:
        """How often a block ran, once the counts are settled."""
        work = self.regions.get(self.values.regions.owners[block])
        factor = work and _as_estimate(work.frequencies.runs(block))
        return work.count.times(factor, {}) if work and work.count and factor else None


def _share_trips(regions: Iterable[RegionWork]) -> None:
    """Versions of one loop have the same length, which the samples of a minor one may not show."""
    versions: defaultdict[Hashable, list[RegionWork]] = defaultdict(list)
    for work in regions:
        if work.induction and work.positions and not work.ends_on_data:
            tests = work.induction.exits
            versions[tuple((it.first_distance, it.step, it.stays) for it in tests)].append(work)
    for exits, group in versions.items():
        known = [work.trips for work in group if work.trips]
        for work in group if exits and known else ():
            lent = min(known, key=lambda trips: trips.error)
            work.trips = work.trips or lent._replace(bias=lent.bias + _OTHER_VERSION_BIAS)


def _evidence(
    values: FunctionValues, sightings: Sequence[Sighting], positions: dict[Region, list[Position]]
) -> Evidence:
    skipped, varying = {}, set()
    for loop, found in positions.items():
        entries: defaultdict[int, float] = defaultdict(float)
        for position in found:
            if trips := position.trips:
                entries[trips] += position.pace / trips
        if len(entries) > 1:
            varying.add(loop)
            # Where entries of one and of two iterations are common, so may empty ones be.
            skipped[loop] = min(entries[1], entries[2]) / sum(entries.values())
    calling = Counter(it.point.block for it in sightings if it.depth)
    return Evidence(
        heat_by_block(values, sightings),
        calling,
        {loop: len(it) for loop, it in positions.items()},
        skipped,
        varying,
    )


def _as_estimate(chance: Chance) -> Estimate | None:
    if not chance.likely:
        return None
    bias = max(chance.most - chance.likely, chance.likely - chance.least) / chance.likely
    return Estimate(chance.likely, 0.0, bias) if bias <= _WIDEST_ERROR else None


def _per_outer_iteration(work: RegionWork) -> Estimate | None:
    entries = _as_estimate(work.entries)
    return entries.times(work.trips) if entries and work.trips else None


def _inward(work: RegionWork, outer: Count) -> Count | None:
    if factor := _per_outer_iteration(work):
        count = outer.times(factor, work.trips_by_slice)
    elif work.trips and work.count:
        # Under a condition that is not known, its own count may show that it is always entered.
        count, own = outer.times(work.trips, work.trips_by_slice), work.count.total
        if not count.total.agrees_with(own) or count.total.error > own.error:
            return None
        lowest = own.value * (1 - own.error) / count.total.value
        work.count = None
        count = count._replace(total=count.total._replace(bias=max(1 - lowest, count.total.bias)))
    else:
        return None
    if work.direct and work.direct.total.error < _FINE_ERROR:
        return count._replace(course=work.direct.course)
    if not work.positions:
        return count
    seconds = seconds_by_slice(
        work.positions[0].sighting.kept, [it.sighting.sample for it in work.positions]
    )
    if outer.total.value < _LEAST_PER_SLICE * len(seconds):
        return count._replace(course=seconds)
    if (
        len(work.positions) >= _LEAST_PER_SLICE * len(seconds)
        and work.positions[0].sighting.kept.share == 1
    ):
        return count._replace(course={n: count.course.get(n, 0.0) for n in seconds})
    return count


def _reconciled(own: Count | None, other: Count | None, direct: Count | None) -> Count | None:
    """The more certain one. Where they contradict, a loop's own is believed over a rough other."""
    if (
        other
        and direct
        and other.total.error > _EXACT_ERROR
        and not _is_near(direct.total, other.total)
    ):
        return own
    return best(own, other)


def _is_near(first: Estimate, second: Estimate) -> bool:
    """Within their intervals, with room for the one time in twenty."""
    return first._replace(bias=first.bias + first.error / 2 + 0.02).agrees_with(second)
