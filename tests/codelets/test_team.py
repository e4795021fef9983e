import os
import threading

import pytest

from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.team import Team


def test_parts_run_at_once_and_keep_their_threads():
    meeting, seen = threading.Barrier(3, timeout=30), set()

    def work(part):
        meeting.wait()
        seen.add((part, threading.get_native_id()))

    before = threading.active_count()
    with Team(3) as team:
        team.run(work)
        team.run(work)
    assert sorted(part for part, _ in seen) == [0, 1, 2]
    assert (0, threading.get_native_id()) in seen
    assert threading.active_count() == before


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_reaches_the_caller_and_the_team_goes_on(failing):
    done = []
    with Team(2) as team:
        with pytest.raises(ZeroDivisionError):
            team.run(lambda part: 1 / (part - failing))
        team.run(done.append)
    assert sorted(done) == [0, 1]


def test_pinning_lasts_as_long_as_the_team():
    allowed, seen = os.sched_getaffinity(0), {}
    cpus = sorted(allowed)[:2]
    with Team(3, cpus) as team:
        team.run(lambda part: seen.update({part: os.sched_getaffinity(0)}))
    assert seen == {0: {cpus[0]}, 1: {cpus[-1]}, 2: {cpus[0]}}
    assert os.sched_getaffinity(0) == allowed


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_unpinned_threads_never_share_a_cpu_and_the_caller_is_free_between_calls():
    allowed, seen = os.sched_getaffinity(0), {}
    with Team(2) as team:
        team.run(lambda part: seen.update({part: os.sched_getaffinity(0)}))
        assert os.sched_getaffinity(0) == allowed
    assert (seen[0] & seen[1], seen[0] | seen[1]) == (set(), allowed)


def test_a_cpu_that_does_not_exist_is_refused():
    with pytest.raises(CodeletError, match="CPUs that you may use"):
        Team(2, [100_000])
