"""The chances of a sample's line, from the snapshots around it."""

from collections import Counter

import pytest
from pytest import approx

from profile_codelet.profiler.sampling.python.histories import Mixture

PHASE_THEN_TURNS = "p" * 32 + "aababbaabaabbabaaababbabaabbabab"


def mixture_of(lines):
    return Mixture.of(list(map(ord, lines)), list(lines))


@pytest.mark.parametrize("lines", [PHASE_THEN_TURNS, "a" * 20 + "b" + "a" * 9 + "cb", "aaaa"])
@pytest.mark.parametrize("least_doubt", [0.0, 0.05, 1.0])
def test_each_line_keeps_its_share(lines, least_doubt):
    mixture, drawn = mixture_of(lines), Counter()
    for nearest in lines:
        drawn.update(mixture.chances(nearest, least_doubt))
    assert drawn == approx(Counter(lines))


def test_short_lines_trade_samples_with_each_other_and_not_with_the_phase_before_them():
    chances = mixture_of(PHASE_THEN_TURNS).chances("a", 0.0)
    assert chances["p"] < 0.01
    assert chances["b"] > 0.1
