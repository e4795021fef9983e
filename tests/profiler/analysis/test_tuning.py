import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profile_codelet.profiler.analysis.tuning import confirm, with_front
from profile_codelet.profiler.model.tuning import Objective, Point

TIME = Objective("seconds")


@given(st.lists(st.tuples(*[st.integers(0, 5)] * 3), max_size=25), st.integers(1, 3))
def test_the_front_is_what_the_definition_says(rows, count):
    objectives = [Objective("a"), Objective("b", maximize=True), Objective("c")][:count]
    points = [Point({}, dict(zip("abc", row, strict=True))) for row in rows]
    costs = [(a, -b, c)[:count] for a, b, c in rows]
    expected = [
        not any(other != own and all(map(int.__le__, other, own)) for other in costs)
        for own in costs
    ]
    assert [point.pareto for point in with_front(points, objectives)] == expected


def test_failures_and_gaps_stay_off_the_front():
    points = [Point({}, {"seconds": 1}, "crashed", True), Point({}), Point({}, {"seconds": 2})]
    assert [point.pareto for point in with_front(points, [TIME])] == [False, False, True]


@pytest.mark.parametrize(("rounds", "claims"), [(8, 1), (10, 5), (12, 19)])
def test_chance_alone_claims_a_gain_as_often_as_wilcoxons_table_says(rounds, claims):
    """Without a real difference every pattern of signs is equally likely: count them all."""
    verdicts = [
        confirm(TIME, {}, [(0, sign * 1.1**i) for i, sign in enumerate(signs)]).verdict
        for signs in itertools.product((-1, 1), repeat=rounds)
    ]
    assert verdicts.count("better") == verdicts.count("worse") == claims
    assert claims / 2**rounds <= 0.005


def test_a_small_gain_shows_through_drift():
    generator = random.Random(1)
    rounds = [(load, 0.95 * load * generator.gauss(1, 0.01)) for load in range(1, 13)]
    result = confirm(TIME, {}, rounds)
    assert result.verdict == "better"
    assert result.interval[0] < -5 < result.interval[1] < 0
    assert confirm(Objective("rate", maximize=True), {}, rounds).verdict == "worse"


def test_equal_and_negative_figures():
    assert confirm(TIME, {}, [(2, 2)] * 8).verdict == "same"
    result = confirm(TIME, {}, [(-2, -5)] * 8)
    assert (result.verdict, result.relative, result.change) == ("better", False, -3)
