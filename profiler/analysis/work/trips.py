"""A loop's mean trips, from single samples.

An entry is sampled in proportion to its length, so the mean over entries is the harmonic mean
over samples.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from profile_codelet.profiler.analysis.work.estimate import Estimate, ratio_of_sums
from profile_codelet.profiler.analysis.work.positions import Position

_FEWEST_FOR_A_MAXIMUM, _FEWEST_FOR_A_GROUP, _FEWEST_FOR_A_DENSITY = 8, 30, 100
_FEWEST_TO_SEE_THE_END = 10
_DENSITY_SHARE, _DENSITY_BIAS = 0.2, 0.15
# Short entries cost more for each iteration than long ones, and are sampled too often for it. This
# is that error's share of the gap between the plain mean and the harmonic one.
_UNEVEN_COST = 0.35


def runs_to_its_end(positions: Sequence[Position]) -> bool:
    """For a loop that could leave early: whether its samples lie all along the counted way."""
    shares = [(it.done + 0.5) / it.trips for it in positions if it.done is not None and it.trips]
    if len(shares) < _FEWEST_TO_SEE_THE_END:
        return False
    return fmean(shares) > 0.48 - 2.5 / math.sqrt(12 * len(shares)) and max(shares) > 0.7


def sampled_trips(positions: Sequence[Position], weights: Sequence[float]) -> Estimate | None:
    """`weights` are in proportion to the iterations that each position stands for."""
    known = [(w, trips) for it, w in zip(positions, weights, strict=True) if (trips := it.trips)]
    if known and 10 * len(known) >= len(positions) and any(weight for weight, _ in known):
        parts = [(weight, Estimate(trips)) for weight, trips in known]
        return _harmonic(parts, len(parts))
    groups: defaultdict[int | None, list[int]] = defaultdict(list)
    for position in positions:
        if position.left is not None:
            groups[position.limit].append(position.left)
    if 2 * sum(map(len, groups.values())) < len(positions):
        groups = defaultdict(list, {None: [it.done + 1 for it in positions if it.done is not None]})
    large = [group for group in groups.values() if len(group) >= _FEWEST_FOR_A_GROUP]
    rest = [n for group in groups.values() if len(group) < _FEWEST_FOR_A_GROUP for n in group]
    lengths = [(len(it), length) for it in (*large, rest) if (length := _from_one_end(it))]
    samples = sum(count for count, _ in lengths)
    if not samples or samples < 0.7 * sum(map(len, groups.values())):
        return None
    return _harmonic(lengths, samples)


def _harmonic(parts: Sequence[tuple[float, Estimate]], samples: int) -> Estimate:
    weights = [weight for weight, _ in parts]
    mean = ratio_of_sums(weights, [weight / trips.value for weight, trips in parts])
    plain = fmean([trips.value for _, trips in parts], weights)
    variance = fmean([trips.variance for _, trips in parts], weights)
    bias = fmean([trips.bias for _, trips in parts], weights)
    scatter = mean.variance * len(parts) / samples
    return Estimate(mean.value, scatter + variance, bias + _UNEVEN_COST * (1 - mean.value / plain))


def _from_one_end(distances: Sequence[int]) -> Estimate | None:
    """From the iterations to or since one end of the entry, where the other end is unknown.

    Equal entries spread them evenly up to their length. Of any entries, as many have a first
    iteration as there are entries, so the share of samples near the end gives the mean length.
    """
    count = len(distances)
    if count < _FEWEST_FOR_A_MAXIMUM:
        return None
    longest = max(distances)
    third = math.ceil(longest / 3)
    expected, near = third / longest, sum(it <= third for it in distances) / count
    if near <= expected + 0.03 + 2.5 * math.sqrt(expected * (1 - expected) / count):
        unseen = longest / count
        return Estimate(longest + int(unseen), 0.0, int(2 * unseen + 0.9) / longest)
    if count < _FEWEST_FOR_A_DENSITY:
        return None
    reach = sorted(distances)[int(_DENSITY_SHARE * count)]
    within = sum(it <= reach for it in distances)
    return Estimate(reach * count / within, (1 - within / count) / within, _DENSITY_BIAS)
