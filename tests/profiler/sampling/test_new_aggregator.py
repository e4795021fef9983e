"""An aggregator that is only entered in the registry reaches the analysis by every way."""

from array import array
from dataclasses import replace

import pytest
from pytest import approx

from profile_codelet.drivers import profiles
from profile_codelet.profiler.analysis.merge.ranks import merge_ranks
from profile_codelet.profiler.analysis.merge.repeats import join_repeats
from profile_codelet.profiler.analysis.tally import tally_by_code
from profile_codelet.profiler.analysis.window import cut_window
from profile_codelet.profiler.sampling import pipeline as sampling
from profile_codelet.profiler.sampling.aggregate._timeline import Timeline
from profile_codelet.profiler.sampling.aggregate.protocol import Aggregator
from profile_codelet.profiler.sampling.aggregate.slices import MOST_CELLS, amounts
from profile_codelet.profiler.storage.profile_file import encode_profile, load_traces
from tests.support.sampled import launched, program


class TwoPerSample(Aggregator):
    def __init__(self, method, processes):
        self._processes, self._sums = processes, Timeline(MOST_CELLS)

    def add(self, located):
        samples, start_ns = located.samples, self._processes.start_ns
        twos = array("d", [2]) * len(samples)
        self._sums.add(start_ns, samples.time_ns, located.thread, located.frame, twos)

    def contribute(self, recording, wall_ns):
        mine = tuple(amounts(self._sums, wall_ns, len(recording.serial_s)))
        return replace(recording, amounts={**recording.amounts, "twos": mine})


@pytest.fixture(scope="module")
def trace():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "AGGREGATORS", [*sampling.AGGREGATORS, TwoPerSample])
        with launched(program("phases"), 0.2, 0.1, calls=True, frequency_hz=1009) as session:
            session.wait()
            return profiles.trace_of(session.finish(), profiles.subject("phases"))


def assert_twice_the_hits(trace, **margin):
    tallies = tally_by_code(trace).values()
    assert sum(tally.hits for tally in tallies) > 30
    found = [tally.amounts["twos"] for tally in tallies]
    assert found == approx([2 * tally.hits for tally in tallies], **margin)


def test_its_sums_reach_each_function_and_loop(trace):
    assert_twice_the_hits(trace)


def test_they_are_saved(trace, tmp_path):
    (tmp_path / "saved.profile").write_bytes(encode_profile(profiles.profile_of(trace, False)))
    assert_twice_the_hits(*load_traces(tmp_path / "saved.profile"), rel=1e-3)


@pytest.mark.parametrize("combine", [merge_ranks, join_repeats])
def test_they_are_added_up_over_ranks_and_repeats(trace, combine):
    assert_twice_the_hits(combine([trace, trace]))


def test_a_window_has_its_part_of_them(trace):
    """Hits are whole, so those at the window's edge may fall on its other side."""
    assert_twice_the_hits(cut_window(trace, 0, trace.recording.wall_s / 2), abs=12)
