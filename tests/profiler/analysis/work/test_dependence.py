"""What ties iterations together, held against loops for which the source tells."""

import itertools
import random

import pytest

from profile_codelet.profiler.analysis.work.dependence.conflicts import conflicts
from profile_codelet.profiler.analysis.work.dependence.lattice import Multiples, can_reach
from profile_codelet.profiler.analysis.work.dependence.reaches import Iteration, Reach
from profile_codelet.profiler.storage.profile_file import load_profile
from tests.support.cli import run_cli
from tests.support.programs import build

# By function and depth.
FREE = {
    ("apart", 1): "none",
    ("in_place", 1): "none",
    ("odd_from_even", 1): "none",
    ("gathers", 1): "none",
    ("sums", 1): "reduction",
    ("rows_apart", 1): "none",
    ("from_above", 2): "none",
    ("from_above_right", 2): "none",
    ("into_one_row", 2): "none",
}
TIED = {
    ("sweeps", 1): {"recurrence", "array"},
    ("sums_in_order", 1): {"recurrence"},
    ("lags", 1): {"array"},
    ("rereads", 1): {"fixed_element"},
    ("relaxes", 1): {"indexed_read"},
    ("scatters", 1): {"indexed_write"},
    ("rows_apart", 2): {"recurrence", "array"},
    ("from_above", 1): {"array"},
    ("from_above_right", 1): {"array"},
    ("into_one_row", 1): {"same_elements"},
    ("spreads", 1): {"array"},
    ("uses_scratch", 1): {"local_array"},
    ("briefly_tied", 1): {"array", "overlap", "unread"},
}


def recorded_dependences(tmp_path, compiler, *flags):
    program = build("work/dependences.c", "-g", *flags, compiler=compiler)
    run_cli("record", "-o", tmp_path / "run.profile", "--", program, 0.06, check=True)
    found = {}
    for row in load_profile(tmp_path / "run.profile").rows:
        work = row.runs[0].work
        if work and work.body and work.body.dependence:
            found.setdefault((row.function, row.depth), work.body.dependence)
    return found


@pytest.mark.perf_events
def test_each_kind_is_told(tmp_path):
    found = recorded_dependences(tmp_path, "gcc", "-O2", "-fno-tree-vectorize")
    assert {place: found[place].kind for place in FREE} == FREE
    assert [place for place, kinds in TIED.items() if found[place].kind not in kinds] == []
    swaps = {
        "rows_apart": True,
        "from_above": True,
        "into_one_row": True,
        "from_above_right": False,
    }
    assert {name: found[name, 1].allows_swap for name in swaps} == swaps
    assert (found["spreads", 1].allows_swap, found["spreads", 1].has_reduction) == (True, True)


@pytest.mark.perf_events
@pytest.mark.parametrize(("compiler", "level"), [("gcc", "-O0"), ("gcc", "-O3"), ("clang", "-O2")])
def test_what_is_not_told_is_unknown_and_never_wrong(compiler, level, tmp_path):
    found = recorded_dependences(tmp_path, compiler, level)
    assert [place for place in TIED if place in found and found[place].is_free] == []
    assert [place for place in FREE if place in found and found[place].is_seen] == []
    assert not found["from_above_right", 1].allows_swap
    assert sum(it.is_free or it.is_seen for it in found.values()) >= 5


@pytest.mark.parametrize(
    ("table", "doubt", "kinds"),
    [
        ((10_000, 18_000), 0.1, ["indexed_read"]),
        ((10_000, 18_000), 0.5, ["indexed_read"]),
        ((14_000, 14_064), 0.1, ["indexed_read"]),
        ((18_000, 18_064), 0.0, []),
        ((18_000, 18_064), 0.1, ["unread"]),
        ((9_936, 10_000), 0.1, ["unread"]),
        ((30_000, 30_064), 0.1, []),
    ],
)
def test_a_table_next_to_the_stored_array_is_no_dependence(table, doubt, kinds):
    store = Reach(1, 8, True, False, False, 14_000, 8)  # From 10,000 to 18,000.
    load = Reach(2, 8, False, False, False, table[0], spans=(table,), is_indexed=True)
    assert [it.kind for it in conflicts(Iteration(500, 499, doubt, [store, load]))] == kinds


@pytest.mark.parametrize("element", [10_000, 13_992, 14_000, 14_008, 17_992])
def test_a_fixed_element_is_seen_whichever_iteration_was_sampled(element):
    reaches = [
        Reach(1, 8, True, False, False, 14_000, 8),
        Reach(2, 8, False, False, False, element, 0),
    ]
    assert [it.kind for it in conflicts(Iteration(500, 499, 0, reaches))] == ["fixed_element"]


def test_the_search_agrees_with_trying_everything():
    chance, answers = random.Random(1), set()
    for _ in range(600):
        terms = [
            Multiples(chance.randint(-30, 30), least, least + chance.randint(0, 5))
            for least in chance.choices(range(-4, 3), k=chance.randint(0, 3))
        ]
        low = chance.randint(-60, 60)
        high = low + chance.randint(0, 6)
        choices = ([it.step * n for n in range(it.least, it.most + 1)] for it in terms)
        truth = any(low <= sum(each) <= high for each in itertools.product(*choices))
        assert can_reach(terms, low, high) is truth, (terms, low, high)
        answers.add(truth)
    assert answers == {True, False}
