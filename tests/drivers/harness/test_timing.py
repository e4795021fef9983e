import itertools
import signal

import pytest

from profile_codelet.drivers.bench.ratios import ratios_of
from profile_codelet.drivers.harness.timing import Contender, time_interleaved, time_repetitions
from profile_codelet.profiler.model.bench import Entrant
from profile_codelet.profiler.system.pauses import PauseWatch


class FakeCore:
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


@pytest.mark.parametrize(("least_s", "count"), [(0, 1), (0.25, 1), (0.3, 2), (1, 4)])
def test_repetitions_go_on_until_the_time_has_passed(least_s, count):
    core = FakeCore()
    durations_s = time_repetitions(core.contender(0.25).run, least_s, core.clock)
    assert list(durations_s) == [0.25] * count


def test_ratios_survive_a_clock_that_drifts():
    core = FakeCore(slowing_per_s=0.5)
    ours, peer = Entrant("ours", "c", 1), Entrant("peer", None, 1)
    contenders = {ours: core.contender(0.001), peer: core.contender(0.003)}
    rates = time_interleaved(contenders, 2.0, core.clock)
    assert rates[ours][0] > 1.9 * rates[ours][-1]
    assert ratios_of(ours, rates)["peer"].median == pytest.approx(3, rel=0.01)
    assert 2.0 <= core.now_s < 2.1


@pytest.mark.parametrize("cost_s", [0.004, 0.009, 0.011, 0.5])
def test_short_and_long_repetitions_alike_are_timed_warm(cost_s):
    core = FakeCore()
    contenders = {name: core.contender(cost_s, cold_s=0.003) for name in "ab"}
    rates = time_interleaved(contenders, 0.1, core.clock)["a"]
    assert rates == pytest.approx([1e-3 / cost_s] * len(rates))


def test_slow_contenders_and_gauges_still_get_three_rounds():
    core = FakeCore()
    rates = time_interleaved({"slow": core.contender(5), "peak": lambda: 9.0}, 1, core.clock)
    assert rates == {"slow": pytest.approx((2e-4,) * 3), "peak": (9.0,) * 3}


def paused_in_call(core, number, run):
    """A minute passes in that call, and the process is told so as `fg` would tell it."""
    calls = itertools.count(1)

    def run_with_pause():
        run()
        if next(calls) == number:
            core.now_s += 60
            signal.raise_signal(signal.SIGCONT)

    return run_with_pause


def test_a_paused_repetition_is_left_out_and_made_up_for():
    core, pauses = FakeCore(), PauseWatch()
    run = paused_in_call(core, 2, core.contender(0.25).run)
    assert list(time_repetitions(run, 1, core.clock, pauses)) == [0.25] * 4
    assert pauses.noticed == 1


def test_a_paused_round_is_run_again():
    core = FakeCore()
    contender = Contender(paused_in_call(core, 4, core.contender(0.25).run), flops=1e9)
    assert time_interleaved({"a": contender}, 3, core.clock) == {"a": (4.0,) * 6}
