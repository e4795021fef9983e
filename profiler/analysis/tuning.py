"""Judges the points of a search: the Pareto front, and whether a gain is more than noise."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, combinations_with_replacement
from statistics import median
from typing import Literal

from profile_codelet.profiler.model.tuning import Choices, Confirmation, Objective, Point

CONFIDENCE_PCT = 99
# With fewer, even winning every round is too likely to be luck at this confidence.
FEWEST_ROUNDS = 8
MOST_ROUNDS = 200


def with_front(points: Sequence[Point], objectives: Sequence[Objective]) -> list[Point]:
    """Marks the points that no other equals in every objective and beats in one."""
    costs = {
        index: tuple(each.cost(point.metrics) for each in objectives)
        for index, point in enumerate(points)
        if point.can_compete(objectives)
    }
    front: list[tuple[float, ...]] = []
    for cost in sorted(set(costs.values())):
        # In this order, with two objectives, whatever is beaten is beaten by the latest member.
        rivals = front[-1:] if len(objectives) <= 2 else front
        if not any(all(map(operator.le, rival, cost)) for rival in rivals):
            front.append(cost)
    members = set(front)
    return [replace(point, pareto=costs.get(i) in members) for i, point in enumerate(points)]


def confirm(
    objective: Objective, winner: Choices, rounds: Sequence[tuple[float, float]]
) -> Confirmation:
    """Wilcoxon's signed-rank test on FEWEST_ROUNDS or more pairs of (default, winner).

    Pairing cancels drift, ranks blunt outliers, and as each pair ran in random order, the test
    holds for noise of any distribution. The change is the Hodges-Lehmann estimate.
    """
    relative = min(map(min, rounds)) > 0
    scale = math.log if relative else float
    differences = [scale(after) - scale(before) for before, after in rounds]
    averages = sorted((a + b) / 2 for a, b in combinations_with_replacement(differences, 2))
    if relative:
        averages = [100 * math.expm1(average) for average in averages]
    trimmed = _critical_rank_sum(len(rounds))
    low, high = averages[trimmed], averages[-1 - trimmed]
    verdict: Literal["better", "same", "worse"] = "same"
    if low > 0 or high < 0:
        verdict = "better" if (low > 0) == objective.maximize else "worse"
    return Confirmation(
        objective=objective,
        winner=winner,
        rounds=len(rounds),
        default_median=median(before for before, _ in rounds),
        winner_median=median(after for _, after in rounds),
        relative=relative,
        change=median(averages),
        interval=(low, high),
        confidence_pct=CONFIDENCE_PCT,
        verdict=verdict,
    )


def _critical_rank_sum(pairs: int) -> int:
    """The greatest sum of ranks that chance reaches, from either side, rarely enough."""
    ways = [1]
    for rank in range(1, pairs + 1):
        ways = list(map(operator.add, ways + [0] * rank, [0] * rank + ways))
    allowed = 2**pairs * (100 - CONFIDENCE_PCT) / 200
    return sum(1 for total in accumulate(ways) if total <= allowed) - 1
