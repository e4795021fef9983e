import pytest

from profile_codelet.drivers.bench.ratios import peak_share, ratios_of, spread_of, summarise
from profile_codelet.profiler.model.bench import BenchResult, Entrant, Spread


def test_spread_is_the_median_between_quartiles():
    spread = spread_of([100, 10, 30, 20, 40])
    assert spread == Spread(30, 20, 40)
    assert spread.half_width_pct == pytest.approx(100 / 3)


def test_each_ratio_changes_one_thing():
    speeds = {
        Entrant("ours", "c", 1): 10,
        Entrant("ours", "c", 2): 20,
        Entrant("ours", "numba", 1): 9,
        Entrant("ours", "numba", 2): 16,
        Entrant("other", "c", 2): 1000,
        Entrant("peer", None, 1): 5,
        Entrant("peer", None, 2): 8,
    }
    rates = {entrant: [speed] * 3 for entrant, speed in speeds.items()}

    def medians(*entrant):
        return {name: ratio.median for name, ratio in ratios_of(Entrant(*entrant), rates).items()}

    assert medians("ours", "c", 1) == {"peer": 2}
    assert medians("ours", "numba", 2) == pytest.approx({"peer": 2, "C": 0.8, "one thread": 16 / 9})
    assert medians("peer", None, 2) == {"one thread": 1.6}


def test_the_share_of_the_peak_counts_executed_flops_on_every_core():
    assert peak_share([400] * 3, 0.25, [100] * 3, threads=2).median == 0.5


def test_means_are_geometric_and_the_3x3_layers_get_their_own():
    def result(layer, taps, stride, ratio):
        shape = {"filter_height": taps, "filter_width": taps, "stride": stride}
        spread = Spread(ratio, ratio, ratio)
        return BenchResult(
            layer, shape, "fp", Entrant("ours", "c", 1), 3, spread, ratios={"FMA peak": spread}
        )

    means = summarise([result("a", 3, 1, 0.8), result("b", 3, 2, 0.2), result("c", 1, 1, 0.4)])
    assert [
        (mean.against, mean.layers, mean.geometric_mean, mean.lowest_layer) for mean in means
    ] == [
        ("FMA peak", 3, pytest.approx(0.4), "b"),
        ("FMA peak, 3×3 stride 1", 1, pytest.approx(0.8), "a"),
    ]
