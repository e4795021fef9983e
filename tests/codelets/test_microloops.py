import numpy as np
import pytest

from profile_codelet.codelets.host import supported_isas
from profile_codelet.codelets.microloops.catalogue import cycle_of_pointers, micro_loops, ones
from profile_codelet.codelets.microloops.library import load_library


@pytest.fixture(params=supported_isas())
def library(request):
    return load_library(request.param)


@pytest.mark.parametrize("function", ["scalar_sum", "stream_sum", "vector_dot"])
def test_sums_cover_the_bytes_that_their_trips_stand_for(library, function):
    data = ones(1 << 14)
    floats = 10 * library.trip_bytes(function) // 4
    assert library.run(function, data, 10, 1, 0) == floats // (2 if function == "vector_dot" else 1)


def test_chains_make_every_trip(library):
    state = 5
    for _ in range(2 * 7):
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
    assert library.run("integer_multiply_chain", ones(1024), 7, 2, 5) == state
    assert library.run("add_chain", ones(1024), 777, 1, 0) == 777
    assert library.run("multiply_add_chain", ones(1024), 777, 1, 0) == 777


def test_the_triad_writes_its_last_third(library):
    data = ones(3 << 12)
    library.run("stream_triad", data, len(data) // library.trip_bytes("stream_triad"), 1, 0)
    assert data.view(np.float32).tolist() == [1] * 2048 + [4] * 1024


def test_a_chase_visits_every_line_once_a_lap(library):
    data = cycle_of_pointers(4096, 64)
    visited = [library.run("pointer_chase", data, trips, 1, 0) for trips in range(65)]
    assert sorted(visited[1:]) == list(range(0, 4096, 64))
    assert visited[64] == 0


def test_trips_past_the_data_are_refused(library):
    with pytest.raises(ValueError, match="do not fit"):
        library.run("scalar_sum", ones(1024), 257, 1, 0)


def test_no_loop_drifts_into_slow_numbers(library):
    loops = micro_loops(library, {"L1": 1 << 14, "Memory": 1 << 16}, 64)
    assert len({loop.name for loop in loops}) == len(loops) >= 14
    for loop in loops * 3:
        loop.run()
        if loop.function != "pointer_chase":
            floats = loop.data.view(np.float32)
            assert 0.1 < floats.min() <= floats.max() < 10, loop.name
