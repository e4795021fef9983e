"""Counts the iterations of a loop from its own positions.

An entry that outlasts several samples is never missed, so it is counted from end to end, whatever
kept it waiting. Shorter entries are counted as their time times the rate.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from statistics import fmean, harmonic_mean
from typing import NamedTuple

from profile_codelet.profiler.analysis.work.estimate import Estimate, summed
from profile_codelet.profiler.analysis.work.pairs import (
    measure_rate,
    running_s,
    spans_of,
    steps_of,
)
from profile_codelet.profiler.analysis.work.position import Position

_FEWEST_SAMPLES = 4
_SAMPLES_OF_A_LONG_ENTRY, _SAMPLES_OF_A_FAULTING_ENTRY = 2.7, 5
_SIZES_PER_GROUP_BITS = 2
# How far the rate of entries of other sizes may be off, and that where their callees may grow too.
_OTHER_SIZE_BIAS, _OTHER_OPAQUE_SIZE_BIAS = 0.4, 1.5
_PACE_BIAS, _UNEVEN_BIAS = 0.6, 2
_TIMING_BIAS, _COUNTING_BIAS = 0.02, 0.002
_LONGEST_END_GAPS = 12  # An entry's end that seems farther off than this many gaps is a misreading.


class Stretch(NamedTuple):
    """The iterations that a position stands for. They lie from `first` to `last` after its own."""

    position: Position
    iterations: float
    first: int
    last: int


class Census(NamedTuple):
    """Of the kept samples."""

    iterations: Estimate
    stretches: list[Stretch]
    entries: int | None  # Where all were seen to begin.


class Circumstances(NamedTuple):
    leaves_early: bool
    has_calls: bool
    visible_share: Estimate  # Of its time on the CPU, that which is not in page faults.


def take_census(positions: Sequence[Position], loop: Circumstances) -> Census | None:
    """A few samples of extreme pace can hide a rate that is plain without any."""
    census = _census(positions, loop, uses_pace=True)
    has_pace = any(abs(position.pace - 1) > 1e-6 for position in positions)
    return census or (_census(positions, loop, uses_pace=False) if has_pace else None)


def _census(positions: Sequence[Position], loop: Circumstances, uses_pace: bool) -> Census | None:
    known = [position for position in positions if position.is_known]
    if len(known) < _FEWEST_SAMPLES:
        return None
    unread = {it.sighting.sample for it in positions if not it.is_known}
    counter = _Counter(known, unread, loop, uses_pace)
    groups: defaultdict[int, list[int]] = defaultdict(list)
    for index, position in enumerate(known):
        groups[(position.trips or 0).bit_length() // _SIZES_PER_GROUP_BITS].append(index)
    measured = {size: rate for size, it in groups.items() if (rate := counter.rate(it))}
    if not measured and len(groups) > 1 and (rate := counter.rate(range(len(known)))):
        measured = dict.fromkeys(groups, rate)
    if not measured:
        return None
    for size, indices in groups.items():
        nearest = min(measured, key=lambda other: abs(other - size))
        rate, long = measured[nearest], []
        if nearest == size:
            long = counter.long_entries(indices, rate)
        else:
            is_in_callees = 4 * sum(known[n].sighting.depth > 0 for n in indices) > len(indices)
            bias = _OTHER_OPAQUE_SIZE_BIAS if is_in_callees else _OTHER_SIZE_BIAS
            rate = rate._replace(bias=rate.bias + bias)
        counter.count_through(long, rate)
        counter.count_by_time(sorted({*indices}.difference(long)), rate)
    return counter.census(sum(it.sighting.state.weight_s for it in positions))


class _Counter:
    def __init__(
        self, known: list[Position], unread: set[int], loop: Circumstances, uses_pace: bool
    ) -> None:
        self._known, self._loop = known, loop
        self._steps, self._spans = steps_of(known, unread, loop.has_calls), spans_of(known)
        # A pace that changes within an entry says nothing of the iterations before the next sample.
        linked = [n for n, step in enumerate(self._steps) if step.progress]
        is_steady = 3 * sum(
            abs(known[n].pace / known[n + 1].pace - 1) > 0.1 for n in linked
        ) <= len(linked)
        self._paces = [it.pace if is_steady and uses_pace else 1.0 for it in known]
        # An end falls in a long gap more often than in a short one.
        gaps_s = [gap_s for it in known if (gap_s := it.sighting.state.gap_s)] or [1.0]
        self._gaps_to_an_end = fmean(gaps_s, gaps_s) / fmean(gaps_s) / 2
        self._stretches: list[Stretch] = []
        self._parts: list[Estimate] = []
        self._timed_s = 0.0
        self._entries: int | None = 0

    def rate(self, indices: Sequence[int]) -> Estimate | None:
        return measure_rate(
            [self._steps[index] for index in indices],
            [self._spans[index] for index in indices],
            [self._paces[index] for index in indices],
            self._loop.leaves_early,
        )

    def long_entries(self, indices: Sequence[int], rate: Estimate) -> list[int]:
        """Those that no gap between samples could have missed, by the rate and by what was seen."""
        visible = self._loop.visible_share.value
        least = _SAMPLES_OF_A_LONG_ENTRY if visible > 0.97 else _SAMPLES_OF_A_FAULTING_ENTRY
        mean_s = fmean(self._known[index].sighting.state.weight_s for index in indices)
        per_pace = least * mean_s * rate.value / visible
        long = [
            index for index in indices if self._spans[index][1] >= per_pace * self._paces[index]
        ]
        long = self._with_their_entries(long, indices)
        ends = sum(self._steps[index].progress is None for index in long)
        return (
            long
            if sum(self._steps[index].weight_s for index in long) >= least * mean_s * ends
            else []
        )

    def _with_their_entries(self, chosen: Sequence[int], indices: Sequence[int]) -> list[int]:
        """In a triangle the first iterations are so fast that their entry would seem short."""
        numbers = [0, *accumulate(step.progress is None for step in self._steps)]
        samples = Counter(numbers[index] for index in chosen)
        own = set(chosen)
        return [it for it in indices if it in own or samples[numbers[it]] >= _FEWEST_SAMPLES]

    def census(self, all_s: float) -> Census:
        """Samples whose position can't be read add to the short entries, if there are any."""
        total = summed(self._parts)
        covered_s = sum(step.weight_s for step in self._steps)
        missed = max(0.0, all_s / covered_s - 1) * self._timed_s / covered_s
        total = total.times(Estimate(1 + missed, 0.0, missed / (1 + missed) / 4))
        self._stretches.sort(key=lambda it: it.position.sighting.sample)
        return Census(total, self._stretches, self._entries)

    def count_by_time(self, indices: Sequence[int], rate: Estimate) -> None:
        if not indices:
            return
        rate = rate.over(self._loop.visible_share)
        total = variance = 0.0
        for index in indices:
            position, weight_s = self._known[index], self._steps[index].weight_s
            iterations = rate.value * self._paces[index] * running_s(weight_s)
            total, self._timed_s = total + iterations, self._timed_s + weight_s
            # An entry as long as a timer's period is hit with little left to chance.
            samples_per_entry = self._spans[index][1] / iterations
            variance += iterations**2 * max(0.3, 1 - samples_per_entry / 2)
            self._stretches.append(whole_entry(position, iterations))
        self._entries = None
        paces = [self._paces[index] for index in indices]
        bias = rate.bias + _TIMING_BIAS + _PACE_BIAS * (1 - harmonic_mean(paces) / fmean(paces))
        bias += _unevenness([self._spans[n] for n in indices if self._known[n].trips])
        self._parts.append(Estimate(total, rate.variance + variance / total**2, bias))

    def count_through(self, indices: Sequence[int], rate: Estimate) -> None:
        total = variance = 0.0
        for index in indices:
            position, step = self._known[index], self._steps[index]
            usual = (
                rate.value
                * self._paces[index]
                * position.sighting.state.weight_s
                / self._loop.visible_share.value
            )
            before = after = 0.0
            if index == 0 or self._steps[index - 1].progress is None:
                before, doubt = self._end(index, usual, is_start=True)
                variance += doubt
            if step.progress is None:
                after, doubt = self._end(index, usual, is_start=False)
                variance += doubt
            else:
                after = step.progress
            total += before + after
            last = min(round(after), position.left or 1 << 62) - 1
            first = -min(round(before), 1 << 62 if position.done is None else position.done)
            self._stretches.append(Stretch(position, before + after, first, max(first, last)))
        if total > 0:
            bias = _COUNTING_BIAS + fmean(self._known[index].length_doubt for index in indices)
            self._parts.append(Estimate(total, variance / total**2, bias))

    def _end(self, index: int, usual: float, is_start: bool) -> tuple[float, float]:
        """The iterations beyond an entry's first or last sample, and their variance."""
        position = self._known[index]
        kept, sample = position.sighting.kept, position.sighting.sample
        burst = kept.bursts[kept.burst_numbers[sample]]
        if is_start:
            is_seen, distance = kept.follows(sample) or burst.is_first, position.done
            if self._entries is not None:
                self._entries = self._entries + 1 if is_seen or kept.share == 1 else None
        else:
            is_seen = kept.follows(sample + 1) or burst.is_last
            distance = None if self._loop.leaves_early else position.left
        nearby = max([usual, *self._progress_near(index, is_start)])
        is_alone = index == (0 if is_start else len(self._known) - 1)
        reach = _LONGEST_END_GAPS ** (1 + is_alone) * nearby + 2
        if is_seen and distance is not None and distance <= reach:
            return distance, 0.0
        # An end that is read counts whole iterations, so this one counts half of the present one.
        guess = usual * self._gaps_to_an_end + (-0.5 if is_start else 0.5)
        return guess, usual**2 / 3 + 1 / 12

    def _progress_near(self, index: int, is_start: bool) -> Iterator[int]:
        near = (
            self._steps[index : index + 3] if is_start else self._steps[max(0, index - 3) : index]
        )
        return (step.progress for step in near if step.progress)


def whole_entry(position: Position, iterations: float) -> Stretch:
    if position.done is None or position.left is None:
        return Stretch(position, iterations, 0, 0)
    return Stretch(position, iterations, -position.done, position.left - 1)


def _unevenness(spans: Sequence[tuple[int, int]]) -> float:
    """Pairs lie mostly early in an entry. Their rate holds for all of it if samples lie evenly."""
    if not spans:
        return 0.0
    shares = sorted((room + 0.5) / span for room, span in spans)
    count, coarseness = len(shares), 0.5 / min(span for _, span in spans)
    distance = max(abs(share - (rank + 0.5) / count) for rank, share in enumerate(shares))
    return _UNEVEN_BIAS * max(0.0, distance - coarseness - 1.2 / count**0.5)
