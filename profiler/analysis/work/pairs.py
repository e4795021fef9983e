"""A loop's rate, from successive samples of a thread in one entry of it.

Two samples may lie in different entries that look alike, and then show any progress at all. So a
rate is believed only if it predicts the next sample far better than chance does.
"""

import math
from collections.abc import Sequence, Set
from itertools import zip_longest
from typing import NamedTuple

from profile_codelet.profiler.analysis.work.estimate import Estimate, ratio_of_sums
from profile_codelet.profiler.analysis.work.position import Position
from profile_codelet.profiler.analysis.work.sightings import Sighting
from profile_codelet.profiler.model.states import ThreadState

# Taking a sample costs the program some microseconds, in which it makes no progress.
_SAMPLE_COST_S, _SAMPLE_COST_DOUBT = 8e-6, 0.7
_SHORTEST_GAP_S = 40e-6
_MOST_SAMPLES_BETWEEN = 200
_ROUNDS = 3
_ROOM = 1.5  # A pair counts if the entry would have lasted this many times its gap.
_CONVINCING_ODDS = 300
_STRAY_SHARE, _CLOSE = 0.1, 0.25


class Step(NamedTuple):
    """From a position to its thread's next sample, or the next that shows the loop.

    `progress` is None unless both may lie in one entry. `gap_s` is None where it can't be told.
    """

    progress: int | None
    gap_s: float | None
    weight_s: float  # Of the first sample, and of those between the two.


def steps_of(positions: Sequence[Position], unread: Set[int], has_calls: bool) -> list[Step]:
    """One for each position, all of which are known. The samples `unread` lie in the loop too."""

    def may_hide_it(sample: int, sighting: Sighting) -> bool:
        if sample in unread or not sighting.kept.states[sample].frames:
            return True
        # The stack may not have been followed up to the loop's frame.
        return has_calls and sighting.kept.stack_pointer_of(sample, -1) < sighting.stack_pointer

    steps = []
    for position, later in zip_longest(positions, positions[1:]):
        sighting = position.sighting
        kept, first, last = sighting.kept, sighting.sample, later.sighting.sample if later else -1
        progress = None
        if (
            0 < last - first <= _MOST_SAMPLES_BETWEEN
            and kept.burst_numbers[first] == kept.burst_numbers[last]
            and all(may_hide_it(sample, sighting) for sample in range(first + 1, last))
        ):
            progress = position.progress_to(later)
        if progress is not None and progress >= 0 and position.may_share_entry(later):
            steps.append(_joined(progress, kept.states[first : last + 1]))
        else:
            is_seen = kept.follows(first + 1) and not may_hide_it(first + 1, sighting)
            gap_s = kept.states[first + 1].gap_s if is_seen else None
            steps.append(Step(None, gap_s, sighting.state.weight_s))
    return steps


def _joined(progress: int, states: Sequence[ThreadState]) -> Step:
    if len(states) == 2:
        return Step(progress, states[1].gap_s, states[0].weight_s)
    gaps_s = [it.gap_s for it in states[1:] if it.gap_s is not None]
    gap_s = sum(gaps_s) if len(gaps_s) == len(states) - 1 else None
    return Step(progress, gap_s, sum(it.weight_s for it in states[:-1]))


class _Trial(NamedTuple):
    progress: int | None
    gap_s: float
    room: int  # How far the entry could go on.
    span: int  # Its whole length.


def spans_of(positions: Sequence[Position]) -> list[tuple[int, int]]:
    """The room and the span of each. What is not known of an entry is taken from all of them."""
    counters = [it.counter[1] for it in positions if it.counter]
    highest, lowest = max(counters, default=0), min(counters, default=0)
    most_left = max((it.left or 1 for it in positions), default=1)
    most_done = max((it.done or 0 for it in positions), default=0)
    spans = []
    for it in positions:
        if it.left is not None:
            spans.append((it.left - 1, it.trips or most_left))
        elif it.done is not None:
            spans.append((most_done - it.done, most_done + 1))
        else:
            spans.append((highest - (it.counter or (0, 0))[1], highest - lowest + 1))
    return spans


def measure_rate(
    steps: Sequence[Step],
    spans: Sequence[tuple[int, int]],
    paces: Sequence[float],
    leaves_early: bool,
) -> Estimate | None:
    """Iterations in a second on the CPU, at pace 1. Pairs are chosen by how they start."""
    trials = [
        _Trial(step.progress, pace * (step.gap_s - _SAMPLE_COST_S), *span)
        for step, span, pace in zip(steps, spans, paces, strict=True)
        if step.gap_s is not None and step.gap_s >= _SHORTEST_GAP_S
    ]
    pairs = [
        (it.progress, it.gap_s)
        for it in trials
        if it.progress is not None and 3 * it.progress <= it.span
    ]
    chosen: list[_Trial] = []
    for _ in range(_ROUNDS):
        if not pairs:
            return None
        rate = sum(progress for progress, _ in pairs) / sum(gap_s for _, gap_s in pairs)
        chosen = [it for it in trials if it.room >= max(1, _ROOM * rate * it.gap_s)]
        pairs = [(it.progress, it.gap_s) for it in chosen if it.progress is not None]
    if not any(progress for progress, _ in pairs):
        return None
    found = ratio_of_sums(*zip(*pairs, strict=True))
    strays, ends = len(chosen) - len(pairs), sum(it.progress is None for it in trials)
    if strays > 2 + 2 * _STRAY_SHARE * len(chosen) or (strays > 3 + ends / 2 and not leaves_early):
        return None
    if sum(_log_odds(it, found.value) for it in chosen) < math.log(_CONVINCING_ODDS):
        return None
    cost_share = _SAMPLE_COST_S * len(pairs) / sum(gap_s for _, gap_s in pairs)
    return found._replace(bias=_SAMPLE_COST_DOUBT * cost_share + strays / len(chosen))


def running_s(weight_s: float) -> float:
    """Of the time that a sample stands for."""
    return max(weight_s - _SAMPLE_COST_S, weight_s / 2)


def _log_odds(trial: _Trial, rate: float) -> float:
    """Of this outcome at that rate, against a sample anywhere in another entry."""
    if trial.progress is None:
        return math.log(_STRAY_SHARE)
    expected = rate * trial.gap_s
    loosely = (expected / (1 + expected)) ** trial.progress / (1 + expected)
    reach = _CLOSE * expected + 0.5
    closely = (abs(trial.progress - expected) <= reach) / (2 * reach)
    return math.log(_STRAY_SHARE + (1 - _STRAY_SHARE) * trial.span * (loosely + closely) / 2)
