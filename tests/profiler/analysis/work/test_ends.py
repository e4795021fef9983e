"""Lengths from samples that hold only one end of their entries."""

import random

import pytest
from pytest import approx

from profile_codelet.profiler.analysis.work.ends import even_length, mean_length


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
