import _thread
import os
from queue import SimpleQueue

import pytest

from profile_codelet.codelets.team import Team
from profile_codelet.drivers.bench.placement import Placement

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")


def place_of_a_librarys_thread(placement):
    """Like OpenMP's, this thread is unknown to `threading`."""
    started, release = SimpleQueue(), SimpleQueue()
    _thread.start_new_thread(lambda: (started.put(_thread.get_native_id()), release.get()), ())
    tid = started.get()
    try:
        placement.pin_new_threads()
        return os.sched_getaffinity(tid)
    finally:
        release.put(None)


def test_each_peers_helper_gets_the_second_core_and_the_caller_stays_free():
    allowed, placement = os.sched_getaffinity(0), Placement()
    first, second = (place_of_a_librarys_thread(placement) for _ in range(2))
    assert first == second
    assert len(first) == 1
    assert min(allowed) not in first
    assert os.sched_getaffinity(0) == allowed


def test_a_teams_helpers_stay_where_it_put_them():
    placement, before, after = Placement(), {}, {}
    with Team(2, [min(os.sched_getaffinity(0))]) as team:
        team.run(lambda part: before.update({part: os.sched_getaffinity(0)}))
        placement.pin_new_threads()
        team.run(lambda part: after.update({part: os.sched_getaffinity(0)}))
    assert after == before
