"""A loop's mean trips, from single samples.

An entry is sampled in proportion to its length, so the mean over entries is the harmonic mean
over samples.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from profile_codelet.profiler.analysis.work.ends import (
    length_from_farthest,
    lie_evenly_together,
    mean_length,
)
from profile_codelet.profiler.analysis.work.estimate import Estimate, ratio_of_sums, summed
from profile_codelet.profiler.analysis.work.position import Position

_FEWEST_TO_SEE_THE_END = 10
_MOST_OUTER_TRIPS, _SAMPLES_PER_OUTER_ITERATION = 64, 3
# An iteration of a short entry costs more than one of a long entry, or less. These are that error's
# shares of the gap between the plain mean and the harmonic one, for the two estimators.
_UNEVEN_COST, _UNEVEN_COST_AT_ONE_PLACE = 0.5, 0.15
_UNKNOWN_PACE, _FEWEST_TO_MATCH = 3, 2

Lengths = list[set[int]]
"""The trips that a loop was seen to have, in each iteration of a loop further out."""


def runs_to_its_end(positions: Sequence[Position]) -> bool:
    """For a loop that could leave early: whether its samples lie all along the counted way."""
    longest = max((it.left or 0 for it in positions), default=0)
    shares = [(it.left - 0.5) / (it.trips or longest) for it in positions if it.left]
    if len(shares) < _FEWEST_TO_SEE_THE_END:
        return False
    allowance = 2.5 / math.sqrt(12 * len(shares)) + fmean(it.length_doubt for it in positions) / 2
    return fmean(shares) < 0.52 + allowance and min(shares) < 0.3


class TripsByOuter(NamedTuple):
    trips: Estimate
    places: list[list[Position]]  # For each of the outer loop's iterations that has samples.


def trips_by_outer_iteration(positions: Sequence[Position]) -> TripsByOuter | None:
    """For a loop over one of a few regions or levels, which the loop around it goes through.

    Each of those is entered equally often, however little time it takes.
    """
    places: defaultdict[int, list[Position]] = defaultdict(list)
    for it in positions:
        if it.outer and it.outer.done is not None and it.trips:
            places[it.outer.done].append(it)
    samples = sum(map(len, places.values()))
    if 2 * samples < len(positions) or not 2 <= len(places) <= _MOST_OUTER_TRIPS:
        return None
    trips = [length or 0 for each in places.values() for length in {it.trips for it in each}]
    outer_trips = {it.outer.trips for it in positions if it.outer} - {None}
    outer = max(max(places) + 1, *filter(None, outer_trips), 0)
    if len(trips) > len(places) or len(set(trips)) < 2 or len(outer_trips) > 1:
        return None
    if outer > min(2 * len(places), samples / _SAMPLES_PER_OUTER_ITERATION):
        return None
    # Those without a sample are shorter than most that have one.
    missed = (outer - len(places)) * sorted(trips)[len(trips) // 4] / sum(trips)
    doubt = missed + fmean(it.length_doubt for it in positions)
    return TripsByOuter(Estimate(sum(trips) / outer, 0.0, doubt), list(places.values()))


def mean_of_places(
    lengths: Lengths, neighbours: Iterable[Lengths], entries: Sequence[int]
) -> Estimate | None:
    """None unless each place has one length. One without any has few samples, and so is short.

    A neighbouring loop that is as long wherever both are known is so in the other places too.
    """
    for other in neighbours:
        both = [(a, b) for a, b in zip(lengths, other, strict=True) if a and b]
        if len(both) >= _FEWEST_TO_MATCH and all(a == b for a, b in both):
            lengths = [a or b for a, b in zip(lengths, other, strict=True)]
    known = sorted(length for each in lengths for length in each)
    if any(len(each) > 1 for each in lengths) or 2 * len(known) < len(lengths):
        return None
    short = known[len(known) // 4]
    total = sum(max(each, default=short) * n for each, n in zip(lengths, entries, strict=True))
    guessed = sum(short * n for each, n in zip(lengths, entries, strict=True) if not each)
    return Estimate(total / sum(entries), 0.0, guessed / total)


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
        mean = _from_one_end(positions)
        if mean and mean.variance:  # It then rests on the density of samples.
            return mean._replace(bias=mean.bias + in_flight / mean.value)
        return mean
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
    by_place: defaultdict[int | None, list[int]] = defaultdict(list)
    for it in positions:
        if distance := it.left if has_left else None if it.done is None else it.done + 1:
            groups[it.outer.trips if it.outer else None].append(distance)
            by_place[it.outer.done if it.outer else None].append(distance)
    found = [mean_length([distance for group in groups.values() for distance in group])]
    lengths = [(len(group), mean_length(group)) for group in groups.values()]
    entries = [Estimate(samples).over(length) for samples, length in lengths if length]
    if entries and len(entries) == len(lengths):
        found.append(Estimate(sum(samples for samples, _ in lengths)).over(summed(entries)))
    if len(groups) == 1 and (places := next(iter(groups))) and None not in by_place:
        found.append(_mean_from_farthest(list(by_place.values()), places))
    return min(filter(None, found), key=lambda estimate: estimate.error, default=None)


def _mean_from_farthest(groups: Sequence[Sequence[int]], places: int) -> Estimate | None:
    """As `trips_by_outer_iteration`, with each length taken from the farthest of its samples."""
    samples = sum(map(len, groups))
    if not 2 <= places <= min(2 * len(groups), samples / _SAMPLES_PER_OUTER_ITERATION):
        return None
    if not lie_evenly_together(groups):
        return None
    total = summed(
        Estimate(length_from_farthest(it).value, 1 / (len(it) * (len(it) + 2))) for it in groups
    )
    return Estimate(total.value / places, total.variance, (1 + places - len(groups)) / samples)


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
