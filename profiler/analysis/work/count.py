"""A count over the whole run, with its course in time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from profile_codelet.profiler.analysis.tally import Tally
from profile_codelet.profiler.analysis.work.census import Census
from profile_codelet.profiler.analysis.work.estimate import Estimate, ratio_of_sums
from profile_codelet.profiler.analysis.work.position import Position
from profile_codelet.profiler.analysis.work.times import hits_by_burst, seconds_by_slice

BySlice = Mapping[int, float]


class Count(NamedTuple):
    total: Estimate
    course: BySlice  # Only its proportions matter.

    def times(self, factor: Estimate, by_slice: BySlice, power: int = 1) -> "Count":
        """With `power` -1 it divides. `by_slice` is the factor's course, empty if it has none."""
        total = self.total.times(factor) if power > 0 else self.total.over(factor)
        if not by_slice:
            return Count(total, self.course)
        return Count(
            total, {n: it * nearest(by_slice, n) ** power for n, it in self.course.items()}
        )


def nearest(by_slice: BySlice, index: int) -> float:
    if index in by_slice:
        return by_slice[index]
    return by_slice[min(by_slice, key=lambda other: abs(other - index))]


def best(*counts: Count | None) -> Count | None:
    return min(filter(None, counts), key=lambda count: count.total.error, default=None)


def whole_run_count(
    census: Census, positions: Sequence[Position], loop: Tally, whole: Tally
) -> Count:
    """A long run keeps only some samples. The others count as they do, for each of the loop's own.

    Where most of them lie in its callees, only the kept ones tell the loop's share of the run.
    """
    kept = positions[0].sighting.kept
    by_slice: defaultdict[int, float] = defaultdict(float)
    by_burst: defaultdict[int, float] = defaultdict(float)
    for position, iterations, _, _ in census.stretches:
        by_slice[kept.slices[position.sighting.sample]] += max(0.0, iterations)
        by_burst[kept.burst_numbers[position.sighting.sample]] += iterations
    if kept.share == 1:
        return Count(census.iterations, by_slice)
    samples: list[int] | range = [it.sighting.sample for it in positions if not it.sighting.depth]
    recorded = loop
    if 2 * len(samples) < len(positions):
        samples, recorded = range(len(kept.states)), whole
    hits = hits_by_burst(kept, samples)
    scatter = ratio_of_sums([by_burst[burst] for burst in hits], list(hits.values())).variance
    # A few bursts may agree by chance.
    variance = (scatter + 0.01 / len(hits) ** 2) * (1 - kept.share)
    total = census.iterations.times(Estimate(recorded.hits / len(samples), variance))
    rates = {n: by_slice[n] / it for n, it in seconds_by_slice(kept, samples).items() if it}
    return Count(total, {n: it * nearest(rates, n) for n, it in recorded.by_slice.items()})
