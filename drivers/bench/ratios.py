"""From rates taken in turns to ratios, and from layers to geometric means."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from profile_codelet.profiler.model.bench import (
    AGAINST_C,
    AGAINST_ONE_THREAD,
    AGAINST_PEAK,
    AGAINST_PEAK_3X3,
    BenchResult,
    BenchSummary,
    Entrant,
    Spread,
)

Rates = Sequence[float]


def spread_of(values: Iterable[float]) -> Spread:
    low, median, high = statistics.quantiles(values, n=4, method="inclusive")
    return Spread(median, low, high)


def ratios_of(entrant: Entrant, rates: Mapping[Entrant, Rates]) -> dict[str, Spread]:
    """Against every rival that differs from the entrant in one thing only."""
    return {
        against: _paired(rates[entrant], rates[rival])
        for against, rival in _rivals(entrant, rates)
        if rival != entrant and rival in rates
    }


def peak_share(rates: Rates, executed_share: float, peak: Rates, threads: int) -> Spread:
    """`executed_share` is the FLOPs executed over those counted; `peak` is one core's."""
    return _paired([rate * executed_share / threads for rate in rates], peak)


def scaling_share(rates: Rates, alone: Rates, fma: Rates, fma_alone: Rates) -> Spread:
    """What more threads gain, over what they gain a bare FMA loop: the most the machine allows."""
    gains = [rate / one for rate, one in zip(rates, alone, strict=True)]
    return _paired(gains, [rate / one for rate, one in zip(fma, fma_alone, strict=True)])


def summarise(results: Iterable[BenchResult]) -> tuple[BenchSummary, ...]:
    groups: dict[Entrant, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for result in results:
        if result.entrant.impl is None:
            continue
        for against, ratio in result.ratios.items():
            groups[result.entrant][against][result.layer] = ratio.median
        if AGAINST_PEAK in result.ratios and _is_3x3_stride_1(result.shape):
            share = result.ratios[AGAINST_PEAK].median
            groups[result.entrant][AGAINST_PEAK_3X3][result.layer] = share
    return tuple(
        _summary(entrant, against, by_layer)
        for entrant, kinds in sorted(groups.items(), key=lambda group: group[0].name)
        for against, by_layer in kinds.items()
        if against != AGAINST_PEAK_3X3 or by_layer != kinds[AGAINST_PEAK]
    )


def _rivals(entrant: Entrant, field: Iterable[Entrant]) -> Iterator[tuple[str, Entrant]]:
    if entrant.impl is not None:
        peers = (other for other in field if other.impl is None)
        yield from ((peer.name, peer) for peer in peers if peer.threads == entrant.threads)
        yield AGAINST_C, replace(entrant, impl="c")
    yield AGAINST_ONE_THREAD, replace(entrant, threads=1)


def _paired(rates: Rates, rival_rates: Rates) -> Spread:
    """Dividing within each round cancels what changes slowly, such as the clock."""
    return spread_of(rate / rival for rate, rival in zip(rates, rival_rates, strict=True))


def _is_3x3_stride_1(shape: Mapping[str, int]) -> bool:
    return (shape["filter_height"], shape["filter_width"], shape["stride"]) == (3, 3, 1)


def _summary(entrant: Entrant, against: str, by_layer: Mapping[str, float]) -> BenchSummary:
    lowest_layer = min(by_layer, key=by_layer.__getitem__)
    # A filter that sees only padding executes nothing, and zero has no logarithm.
    mean = by_layer[lowest_layer] and statistics.geometric_mean(by_layer.values())
    return BenchSummary(entrant, against, len(by_layer), mean, by_layer[lowest_layer], lowest_layer)
