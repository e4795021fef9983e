"""Lengths from samples that hold only one end of their entries."""

import math
import random
from statistics import fmean

import pytest
from pytest import approx

from profile_codelet.profiler.analysis.work.ends import (
    even_length,
    even_lengths,
    mean_length,
    nearly_even_length,
)


def distances_in(lengths, samples):
    """Sampling by time meets an entry as often as it is long."""
    generator = random.Random(0)
    return [generator.randint(1, it) for it in generator.choices(lengths, lengths, k=samples)]


@pytest.mark.parametrize("length", [3, 27, 8192])
def test_equal_entries_are_as_long_as_the_farthest_sample(length):
    found = even_length(distances_in([length], 400))
    assert found.value == approx(length, rel=max(found.error, 1e-9))
    assert found.error < 0.05


@pytest.mark.parametrize("lengths", [[16, 24, 32, 40], [8192, 1024, 128, 16]])
def test_unequal_entries_do_not_pass_for_equal_ones(lengths):
    assert even_length(distances_in(lengths, 600)) is None


def test_the_mean_of_unequal_entries_follows_from_the_density():
    found = mean_length(distances_in([16, 24, 32, 40], 3000))
    assert found.value == approx(28, rel=0.08)


def test_groups_whose_samples_are_bunched_in_different_places_are_still_equal():
    generator, places = random.Random(0), range(1, 526)
    groups = [
        generator.choices(places, [2 + math.cos(it / 84 + phase) for it in places], k=250)
        for phase in (2 * math.pi * number / 12 for number in range(12))
    ]
    assert sum(even_length(group) is None for group in groups) >= 3
    assert [it.value for it in even_lengths(groups)] == approx([525] * 12, rel=0.03)


@pytest.mark.parametrize("lengths", [[2, 3, 4], [16, 24, 32, 40], [100, 525]])
def test_groups_that_all_mix_lengths_are_not_equal_together(lengths):
    distances = distances_in(lengths, 3000)
    assert even_lengths([distances[start::3] for start in range(3)]) == [None] * 3


def test_cheaper_last_iterations_leave_the_length_and_add_doubt():
    distances = [1] * 702 + [2] * 652 + [3] * 504 + [4] * 518
    assert even_length(distances) is None
    found = nearly_even_length(distances)
    assert found.value == 4
    assert 0.1 < found.error < 0.25


def test_the_doubt_of_a_nearly_even_length_covers_a_few_short_entries():
    lengths = [40] * 8 + [20] * 2
    found = nearly_even_length(distances_in(lengths, 3000))
    assert found.value * (1 - found.error) <= fmean(lengths) < found.value


@pytest.mark.parametrize("lengths", [[16, 24, 32, 40], [1, 2, 3, 4], range(1, 1000)])
def test_the_entries_of_a_search_are_not_nearly_even(lengths):
    assert nearly_even_length(distances_in(lengths, 3000)) is None
