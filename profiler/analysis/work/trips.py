"""A loop's mean trips, from single samples.

An entry is sampled in proportion to its length, so the mean over entries is the harmonic mean
over samples.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from profile_codelet.profiler.analysis.work.ends import mean_length
from profile_codelet.profiler.analysis.work.estimate import Estimate, ratio_of_sums, summed
from profile_codelet.profiler.analysis.work.position import Position

_FEWEST_TO_SEE_THE_END = 10
_MOST_OUTER_TRIPS, _SAMPLES_PER_OUTER_ITERATION = 64, 3
# An iteration of a short entry costs more than one of a long entry, or less. These are that error's
# shares of the gap between the plain mean and the harmonic one, for the two estimators.
_UNEVEN_COST, _UNEVEN_COST_AT_ONE_PLACE = 0.5, 0.15
_UNKNOWN_PACE = 3


def runs_to_its_end(positions: Sequence[Position]) -> bool:
    """For a loop that could leave early: whether its samples lie all along the counted way."""
    longest = max((it.left or 0 for it in positions), default=0)
    shares = [(it.left - 0.5) / (it.trips or longest) for it in positions if it.left]
    if len(shares) < _FEWEST_TO_SEE_THE_END:
        return False
    return fmean(shares) < 0.52 + 2.5 / math.sqrt(12 * len(shares)) and min(shares) < 0.3


class TripsByOuter(NamedTuple):
    trips: Estimate
    weights: list[float]  # The iterations that each position stands for, in proportion.


def trips_by_outer_iteration(positions: Sequence[Position]) -> TripsByOuter | None:
    """For a loop over one of a few regions or levels, which the loop around it goes through.

    Each of those is entered equally often, however little time it takes.
    """
    places = [it.outer.done if it.outer and it.trips else None for it in positions]
    counts = Counter(place for place in places if place is not None)
    if 2 * counts.total() < len(positions) or not 2 <= len(counts) <= _MOST_OUTER_TRIPS:
        return None
    lengths = {
        (place, it.trips or 0)
        for place, it in zip(places, positions, strict=True)
        if place is not None
    }
    trips = [length for _, length in lengths]
    outer_trips = {it.outer.trips for it in positions if it.outer} - {None}
    outer = max(max(counts) + 1, *filter(None, outer_trips), 0)
    if len(lengths) > len(counts) or len(set(trips)) < 2 or len(outer_trips) > 1:
        return None
    if outer > min(2 * len(counts), counts.total() / _SAMPLES_PER_OUTER_ITERATION):
        return None
    # Those without a sample are shorter than most that have one.
    missed = (outer - len(counts)) * sorted(trips)[len(trips) // 4] / sum(trips)
    weights = [
        0.0 if n is None else (it.trips or 0) / counts[n]
        for n, it in zip(places, positions, strict=True)
    ]
    return TripsByOuter(
        Estimate(sum(trips) / outer, 0.0, missed + fmean(it.length_doubt for it in positions)),
        weights,
    )


def sampled_trips(
    positions: Sequence[Position], weights: Sequence[float], in_flight: float
) -> Estimate | None:
    """`weights` are in proportion to the iterations that each position stands for."""
    known = [
        (weight, it.done, it.done + it.left)
        for it, weight in zip(positions, weights, strict=True)
        if it.done is not None and it.left and weight > 0
    ]
    if not known or 10 * len(known) < len(positions):
        found_mean = _from_one_end(positions)
        if found_mean and found_mean.variance:  # It then rests on the density of samples.
            return found_mean._replace(bias=found_mean.bias + in_flight / found_mean.value)
        return found_mean
    doubt = fmean(it.length_doubt for it in positions)
    if len({trips for _, _, trips in known}) == 1:
        return Estimate(known[0][2], 0.0, doubt)
    weights = [weight for weight, _, _ in known]
    harmonic = ratio_of_sums(weights, [weight / trips for weight, _, trips in known])
    spread = max(0.0, 1 - harmonic.value / fmean([trips for _, _, trips in known], weights))
    # Short entries may make up for it with long inner loops, and are then far fewer than they seem.
    doubt += _UNKNOWN_PACE * spread * fmean(not it.is_paced for it in positions)
    found = [harmonic._replace(bias=doubt + _UNEVEN_COST * spread)]
    if product_limit := _product_limit(known):
        found.append(product_limit._replace(bias=doubt + _UNEVEN_COST_AT_ONE_PLACE * spread))
    return min(found, key=lambda estimate: estimate.error)


def _from_one_end(positions: Sequence[Position]) -> Estimate | None:
    """Entries within outer entries of one length are often alike, and so easier to measure."""
    has_left = sum(bool(it.left) - (it.done is not None) for it in positions) > 0
    groups: defaultdict[int | None, list[int]] = defaultdict(list)
    for it in positions:
        if distance := it.left if has_left else None if it.done is None else it.done + 1:
            groups[it.outer.trips if it.outer else None].append(distance)
    found = [mean_length([distance for group in groups.values() for distance in group])]
    lengths = [(len(group), mean_length(group)) for group in groups.values()]
    entries = [Estimate(samples).over(length) for samples, length in lengths if length]
    if entries and len(entries) == len(lengths):
        found.append(Estimate(sum(samples for samples, _ in lengths)).over(summed(entries)))
    return min(filter(None, found), key=lambda estimate: estimate.error, default=None)


def _product_limit(known: Sequence[tuple[float, int, int]]) -> Estimate | None:
    """Kaplan and Meier's mean, which does not mind that first iterations are the slow ones.

    Of the samples that had not got past an iteration, and whose entries reach it, those whose
    entries end there give the chance of ending there.
    """
    scale = sum(it[0] for it in known) / sum(it[0] ** 2 for it in known)  # To effective samples.
    ending: defaultdict[int, float] = defaultdict(float)
    for weight, _, trips in known:
        ending[trips] += weight * scale
    by_done = sorted((done, weight * scale) for weight, done, _ in known)
    begun = [0.0, *accumulate(weight for _, weight in by_done)]
    lengths, ended, surviving = sorted(ending), 0.0, 1.0
    pieces = []  # The iterations from each length to the next, and the variance of reaching them.
    for trips, longer in pairwise(lengths):
        at_risk = begun[bisect_left(by_done, (trips,))] - ended
        ended += ending[trips]
        if (going_on := at_risk - ending[trips]) < 1:
            return None
        surviving *= going_on / at_risk
        pieces.append((surviving * (longer - trips), ending[trips] / at_risk / going_on))
    beyond = variance = 0.0
    for iterations, doubt in reversed(pieces):
        beyond += iterations
        variance += doubt * beyond**2
    mean = lengths[0] + beyond
    return Estimate(mean, variance / mean**2)
