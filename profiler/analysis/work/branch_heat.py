"""Which way a branch on data goes, judged by where its samples lie.

A sample lands after the instruction that held the core up. At the first instruction of a side that
was the branch, so these samples are draws of its outcome. At the next few it was the refilling of
the pipeline after a wrong prediction, which favours the rare side. Only later ones are the side's
own time.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from profile_codelet.profiler.analysis.work.sightings import Sighting
from profile_codelet.profiler.binary.induction.values import FunctionValues
from profile_codelet.profiler.isa.effects import Effect

UNSEEN_SAMPLES = 3
"""So many may be due, and yet none come."""

_REFILLING_INSTRUCTIONS, _RETIRED_AT_ONCE = 3, 8
# A side may take this many times the mean time for its cost, or that much less.
_COST_RATIO = 2.5
_DIVIDE_COST, _CALL_COST = 8, 20  # In plain instructions.
_FEWEST_ARRIVALS = 5
_ROUNDS = 8


class Chance(NamedTuple):
    likely: float
    least: float
    most: float


class BlockHeat(NamedTuple):
    """Samples, by their place in the block."""

    arriving: float
    refilling: float
    later: float


def heat_by_block(values: FunctionValues, sightings: Sequence[Sighting]) -> dict[int, BlockHeat]:
    heat: defaultdict[int, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
    mean_s = sum(it.state.weight_s for it in sightings) / len(sightings) or 1.0
    for it in sightings:
        if not it.depth:
            effects = values.effects[it.point.block]
            is_later = it.address > effects[min(len(effects), _REFILLING_INSTRUCTIONS) - 1].address
            heat[it.point.block][is_later + (it.address > effects[0].address)] += (
                it.state.weight_s / mean_s
            )
    return {block: BlockHeat(*samples) for block, samples in heat.items()}


def block_cost(effects: Sequence[Effect], has_idle_call: bool) -> float:
    """That of its later samples. A call that no sample shows is a sign that it does not run."""
    holding_up = effects[_REFILLING_INSTRUCTIONS - 1 : -1]
    divides = sum(bool(it.arithmetic and it.arithmetic.is_slow) for it in holding_up)
    # The core retires several instructions at once, so a few cheap ones may never show.
    plain = len(holding_up) if divides or len(effects) > _RETIRED_AT_ONCE else 0
    return plain + divides * _DIVIDE_COST + has_idle_call * _CALL_COST


def chances_by_arrivals(arrivals: Mapping[int, float]) -> dict[int, Chance] | None:
    total = sum(arrivals.values())
    if total < _FEWEST_ARRIVALS:
        return None
    return _normalised(
        {
            to: Chance(seen / total, *(min(1.0, it / total) for it in _limits(seen)))
            for to, seen in arrivals.items()
        }
    )


class TimeFit(NamedTuple):
    """By node. `deep` nodes are loops or calls with samples, which are not all in `samples`."""

    costs: Mapping[int, float]
    samples: Mapping[int, float]
    deep: Set[int]

    def fit(
        self,
        sides: Mapping[int, Mapping[int, Sequence[int]]],
        chances: dict[int, dict[int, Chance]],
        frequencies: Callable[[], Mapping[int, float]],
    ) -> None:
        """Moves the chances until each side's share of the cost is its share of the samples."""
        seen = {
            node: {to: self._seen(it) for to, it in ways.items()} for node, ways in sides.items()
        }
        for _ in range(_ROUNDS if sides else 0):
            run = {node: self.costs.get(node, 0) * it for node, it in frequencies().items()}
            density = sum(self.samples.values()) / (sum(run.values()) or 1.0)
            for node, ways in sides.items():
                due = {
                    to: density * sum(run.get(it, 0.0) for it in side) for to, side in ways.items()
                }
                chances[node] = _normalised(
                    {to: _fitted(chances[node][to].likely, due[to], seen[node][to]) for to in ways}
                )
        for node, counts in seen.items():
            chances[node] = _one_way_if_possible(chances[node], counts)

    def _seen(self, side: Iterable[int]) -> float:
        return sum(self.samples.get(it) or (it in self.deep) for it in side)


def _limits(seen: float) -> tuple[float, float]:
    """Of the mean of a Poisson count."""
    scatter = 2 * math.sqrt(seen)
    return max(0.0, seen - scatter), seen + scatter + UNSEEN_SAMPLES


def _fitted(chance: float, due: float, seen: float) -> Chance:
    """`due` samples would fall on a side at this chance, and `seen` did."""
    if not due or not chance:
        return Chance(chance, 0.0, 1.0)
    least, most = (chance * it / due for it in _limits(seen))
    likely = max(1e-6, chance * (seen + 0.1) / (due + 0.1))
    return Chance(likely, min(0.9, least / _COST_RATIO), min(1.0, most * _COST_RATIO))


def _one_way_if_possible(
    chances: dict[int, Chance], seen: Mapping[int, float]
) -> dict[int, Chance]:
    """Most branches in hot loops nearly always go one way, so that is the best guess."""
    sampled = [to for to, count in seen.items() if count]
    if len(sampled) != 1 or seen[sampled[0]] < UNSEEN_SAMPLES or chances[sampled[0]].likely < 0.3:
        return chances
    return {
        to: Chance(1.0, it.least, 1.0) if to in sampled else Chance(0.0, 0.0, it.most)
        for to, it in chances.items()
    }


def _normalised(chances: dict[int, Chance]) -> dict[int, Chance]:
    total = sum(it.likely for it in chances.values())
    least, most = sum(it.least for it in chances.values()), sum(it.most for it in chances.values())
    result = {}
    for to, it in chances.items():
        likely = it.likely / total
        low, high = max(it.least, 1 - most + it.most), min(it.most, 1 - least + it.least)
        result[to] = Chance(likely, min(likely, low), max(likely, high))
    return result
