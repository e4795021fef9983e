"""The search's logic, on formulas whose figures are known functions of the choices."""

import collections
import random

import pytest

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.tuning import Objective
from profile_codelet.profiler.tuning.journal import SearchJournal
from profile_codelet.profiler.tuning.search import Search, SearchOptions
from profile_codelet.profiler.tuning.space import Space
from profile_codelet.profiler.tuning.tunable import Measurement


class Formula:
    """`cost(choices, calls so far at that point)` gives seconds, or the status of a failure."""

    title = "formula"
    sources = ()
    usual_objectives = (Objective("seconds"),)
    least_limit_s = 10.0

    def __init__(self, cost, **values):
        self.facts = {}
        self.space = Space(values, {name: listed[0] for name, listed in values.items()})
        self.cost, self.calls, self.limits_s = cost, collections.Counter(), []

    def measure(self, choices, count, limit_s):
        self.limits_s.append(limit_s)
        key = tuple(choices.values())
        for _ in range(count):
            cost = self.cost(choices, self.calls[key])
            self.calls[key] += 1
            if isinstance(cost, str):
                yield Measurement(cost, wall_s=limit_s, timed_out=cost == "timeout")
                return
            yield Measurement(metrics={"seconds": cost, "size": key[0]}, wall_s=cost)

    def adopt(self, choices):
        return []


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal.jsonl"


def search(path, tunable, **settings):
    with SearchJournal(path, {"Subject": tunable.title}) as journal:
        journal.load()
        running = Search(tunable, SearchOptions(**settings), journal)
        running.run()
        return running.result()


def bowl(choices, _):
    if choices["x"] > 80:
        return "crashed"
    return 1 + (choices["x"] - 61) ** 2 + (choices["y"] - 23) ** 2 + 900 * (choices["kind"] != "b")


def test_optuna_nears_the_optimum_of_a_large_space_without_repeating_a_point(path):
    tunable = Formula(bowl, x=range(100), y=range(100), kind=("a", "b", "c"))
    result = search(path, tunable, trials=80, repeats=1)
    assert len(result.points) == len(tunable.calls) == 80
    assert sum(tunable.calls.values()) == 80 + 2 * 12
    # Of 80 points drawn at random, one would be this good in one search out of six.
    assert bowl(result.best, 0) < 26


def test_a_budget_that_outlasts_the_space_ends_with_it(path):
    tunable = Formula(lambda c, _: "failed" if c["x"] == 3 else 70.0 - c["x"], x=range(66))
    objectives = (Objective("seconds"), Objective("size"))
    result = search(path, tunable, budget_s=1000, repeats=1, objectives=objectives)
    assert (len(result.points), sum(point.pareto for point in result.points)) == (66, 65)


def test_a_spent_budget_still_measures_the_default(path):
    result = search(path, Formula(lambda c, _: 1.0, x=range(1000)), budget_s=1e-9)
    assert [point.default for point in result.points] == [True]


def test_a_lucky_winner_is_not_claimed(path):
    noise = random.Random(1)

    def cost(choices, calls):
        return 0.5 if choices["x"] == 2 and calls < 3 else noise.uniform(0.9, 1.1)

    result = search(path, Formula(cost, x=(0, 1, 2)))
    assert result.confirmation.winner == {"x": 2}
    assert (result.confirmation.verdict, result.best) == ("same", {"x": 0})


def test_a_winner_that_fails_when_run_again_gives_way(path):
    def cost(choices, calls):
        return "crashed" if choices["x"] == 2 and calls > 4 else 3.0 - choices["x"]

    result = search(path, Formula(cost, x=(0, 1, 2)))
    assert [point.status for point in result.points] == ["ok", "ok", "crashed"]
    assert (result.confirmation.verdict, result.best) == ("better", {"x": 1})


def test_no_gain_is_claimed_over_a_default_that_failed(path):
    result = search(path, Formula(lambda c, _: c["x"] or "failed", x=(0, 1, 2)))
    assert (result.confirmation, result.best) == (None, {"x": 1})


def test_limits_follow_the_first_run_and_a_raised_one_retries_timeouts(path):
    tunable = Formula(lambda c, calls: "timeout" if c["x"] and not calls else 2.0, x=(0, 1))
    assert search(path, tunable).points[1].status == "timeout"
    assert tunable.limits_s == [300, 40]
    assert search(path, tunable, limit_s=30).points[1].status == "timeout"
    assert search(path, tunable, limit_s=50).points[1].status == "ok"


def test_a_journal_cut_at_any_byte_resumes_with_only_the_missing_runs(path):
    def tunable():
        return Formula(lambda c, _: 2.0 - c["x"], x=(0, 1))

    search(path, tunable(), repeats=2, rounds=8)
    whole = path.read_bytes()
    for end in range(0, len(whole), 41):
        path.write_bytes(whole[:end])
        kept = whole[:end].rpartition(b"\n")[0]
        runs_kept = kept.count(b'"run"') + 2 * kept.count(b'"round"')
        result = search(path, resumed := tunable(), repeats=2, rounds=8)
        assert sum(resumed.calls.values()) == 20 - runs_kept
        assert result.confirmation.verdict == "better"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version":1', b'"version":2', "journal of version 2"),
        (b"formula", b"other", "differs in Subject"),
        (b'{"format"', b"my notes", "is not a journal"),
        (b'"choices"', b"???", "line 2 is damaged"),
    ],
)
def test_a_journal_that_cannot_be_used_is_refused_and_left_alone(path, old, new, message):
    tunable = Formula(lambda c, _: 1.0, x=(0, 1))
    search(path, tunable)
    path.write_bytes(spoilt := path.read_bytes().replace(old, new))
    with pytest.raises(UserError, match=message):
        search(path, tunable)
    assert path.read_bytes() == spoilt


def test_two_searches_cannot_share_a_journal(path):
    with SearchJournal(path, {}), pytest.raises(UserError, match="another search is writing"):
        search(path, Formula(None, x=(0,)))
