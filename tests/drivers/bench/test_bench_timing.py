import pytest

from profile_codelet.drivers.bench.ratios import peak_share, ratios_of, spread_of, summarise
from profile_codelet.drivers.harness.timing import Contender, time_interleaved
from profile_codelet.profiler.model.bench import BenchResult, Entrant, Spread


class Machine:
    """A clock that only the contenders advance, on a core that may keep slowing down."""

    def __init__(self, slowing_per_s=0.0):
        self.now_s, self.slowing_per_s, self.last = 0.0, slowing_per_s, None

    def clock(self):
        return self.now_s

    def contender(self, cost_s, cold_s=0.0):
        def run():
            cold = cold_s if self.last is not run else 0
            self.now_s += cost_s * (1 + self.slowing_per_s * self.now_s) + cold
            self.last = run

        return Contender(run, flops=1e6)


def test_ratios_survive_a_clock_that_drifts():
    machine = Machine(slowing_per_s=0.5)
    ours, peer = Entrant("ours", "c", 1), Entrant("peer", None, 1)
    contenders = {ours: machine.contender(0.001), peer: machine.contender(0.003)}
    rates = time_interleaved(contenders, 2.0, machine.clock)
    assert rates[ours][0] > 1.9 * rates[ours][-1]
    assert ratios_of(ours, rates)["peer"].median == pytest.approx(3, rel=0.01)
    assert 2.0 <= machine.now_s < 2.1


@pytest.mark.parametrize("cost_s", [0.004, 0.009, 0.011, 0.5])
def test_short_and_long_repetitions_alike_are_timed_warm(cost_s):
    machine = Machine()
    contenders = {name: machine.contender(cost_s, cold_s=0.003) for name in "ab"}
    rates = time_interleaved(contenders, 0.1, machine.clock)["a"]
    assert rates == pytest.approx([1e-3 / cost_s] * len(rates))


def test_slow_contenders_and_gauges_still_get_three_rounds():
    machine = Machine()
    rates = time_interleaved({"slow": machine.contender(5), "peak": lambda: 9.0}, 1, machine.clock)
    assert rates == {"slow": pytest.approx((2e-4,) * 3), "peak": (9.0,) * 3}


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
