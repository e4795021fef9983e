import os

import pytest

from profile_codelet.codelets.team import Team
from profile_codelet.drivers.bench.placement import Placement


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_each_entrants_helper_gets_the_second_core_and_the_caller_stays_free():
    allowed, placement, places = os.sched_getaffinity(0), Placement(), []
    for _ in range(2):
        with Team(2) as team:
            placement.pin_new_threads()
            team.run(lambda part: places.append((part, os.sched_getaffinity(0))))
    first, second = (cpus for part, cpus in places if part == 1)
    assert first == second
    assert len(first) == 1
    assert min(allowed) not in first
    assert os.sched_getaffinity(0) == allowed
