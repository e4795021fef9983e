"""Idle time is split into waits for a core and sleep, under real contention and real sleeps."""

import json
import os
from contextlib import nullcontext
from dataclasses import replace

import pytest
from pytest import approx

from profile_codelet.drivers import profiles
from profile_codelet.profiler.analysis.merge.ranks import merge_ranks
from profile_codelet.profiler.analysis.merge.repeats import join_repeats
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.analysis.window import cut_window
from profile_codelet.profiler.sampling.events import Exit, Fork, ProgramClock, ThreadClock
from profile_codelet.profiler.system import procfs
from tests.support.batches import MS, aggregate, hits
from tests.support.cgroups import limited_group
from tests.support.cli import run_cli
from tests.support.sampled import BOTH_SAMPLERS, launched, program, running

ON_ONE_CPU = ("taskset", "-c", max(os.sched_getaffinity(0)))
NEEDS_SCHEDSTAT = pytest.mark.skipif(
    procfs.thread_times(os.getpid(), os.getpid()).ready_ns is None,
    reason="this kernel does not count the waits for a core",
)


def rival():
    return running(*ON_ONE_CPU, program("phases"), 100, 0)


def trace_of(capture):
    return profiles.trace_of(capture, profiles.subject("test"), False)


def record(*arguments, sampler="auto"):
    with launched(*ON_ONE_CPU, program("work_and_sleep"), *arguments, sampler=sampler) as session:
        assert session.wait(100)
        return trace_of(session.finish())


def run_of(trace):
    (run,) = single_profile(trace).runs
    return run


@NEEDS_SCHEDSTAT
@BOTH_SAMPLERS
@pytest.mark.parametrize(
    ("arguments", "has_rival"),
    [
        pytest.param((1, 20, 0.024, 0.025), True, id="one thread with a rival"),
        pytest.param((4, 20, 0.006, 0.025), False, id="four threads"),
        pytest.param((4, 20, 0.006, 0.025), True, id="four threads with a rival"),
        pytest.param((4, 2, 0.06, 0.25), False, id="four threads in long phases"),
    ],
)
def test_sleep_is_blocked_and_the_rest_of_the_idle_time_preempted(arguments, has_rival, sampler):
    """Other tests may be rivals too, so only the sleep is known."""
    with rival() if has_rival else nullcontext():
        run = run_of(record(*arguments, sampler=sampler))
    assert run.blocked_s == approx(0.5, abs=0.12 * run.trace.recording.wall_s)
    assert run.preempted_s + run.blocked_s == approx(run.idle_s)
    assert run.preempted_s > 0.1 or not has_rival


@BOTH_SAMPLERS
def test_threads_that_share_one_core_never_run_side_by_side(sampler):
    run = run_of(record(4, 1, 0.2, 0, sampler=sampler))
    margin = 0.06 if sampler == "perf" else 0.1  # The fallback's figure is 2 to 6% low.
    assert run.trace.recording.wall_s - run.idle_s == approx(run.cpu_s, rel=margin)
    assert sum(run.trace.recording.serial_s) == approx(run.cpu_s, rel=0.1)


@NEEDS_SCHEDSTAT
def test_threads_that_take_turns_wait_for_their_rival_and_hardly_sleep():
    with rival():
        run = run_of(record(4, 10, 0.025, 0, "in-turn"))
    assert run.idle_s > 0.4
    assert run.preempted_s > 0.6 * run.idle_s


@NEEDS_SCHEDSTAT
def test_what_a_cpu_quota_holds_back_is_preempted(tmp_path):
    command = ["record", "-o", tmp_path / "r.json", "--", program("work_and_sleep"), 2, 1, 0.3, 0.4]
    with limited_group(cpus=0.4) as inside:
        run_cli(*command, prefix=inside, check=True)
    (run,) = json.loads((tmp_path / "r.json").read_text())["runs"]
    assert run["blocked_s"] == approx(0.4, abs=0.25)
    assert run["preempted_s"] > 0.5


def clocks(time_ms, by_tid, is_awake=True):
    """`by_tid` has each thread's milliseconds on a core and waiting for one."""
    found = [
        ThreadClock(time_ms * MS, tid, cpu_ms * MS, 0, ready_ms * MS, is_awake)
        for tid, (cpu_ms, ready_ms) in by_tid.items()
    ]
    return [*found, ProgramClock(time_ms * MS, sum(it.cpu_ns for it in found), 0)]


def made_up(events, wall_ms):
    return trace_of(aggregate(events, wall_ms))


def split_of(trace):
    run = run_of(trace)
    return run.preempted_s, run.blocked_s


@pytest.fixture(scope="module")
def contended_then_asleep():
    """For a second the thread gets half of a core, and then it sleeps for another."""
    events = hits(1, 0x1010, 0, 1000, 2)
    for time_ms in range(20, 1001, 20):
        events += clocks(time_ms, {1: (time_ms // 2, time_ms // 2)})
    return made_up(events, 2000)


def test_a_window_has_its_own_split(contended_then_asleep):
    assert split_of(contended_then_asleep) == approx((0.5, 1), abs=0.01)
    assert split_of(cut_window(contended_then_asleep, 0, 1)) == approx((0.5, 0), abs=0.01)
    assert split_of(cut_window(contended_then_asleep, 1.2, 2)) == approx((0, 0.8), abs=0.01)


def test_repeats_add_up_and_ranks_overlap(contended_then_asleep):
    assert split_of(join_repeats([contended_then_asleep] * 2)) == approx((1, 2), abs=0.02)
    assert split_of(merge_ranks([contended_then_asleep] * 3)) == approx((0.5, 1), abs=0.02)


def test_a_rank_that_waits_for_a_core_while_another_runs_is_not_idle(contended_then_asleep):
    events = [*hits(1, 0x1010, 0, 1000), *clocks(1000, {1: (1000, 0)})]
    merged = merge_ranks([contended_then_asleep, made_up(events, 2000)])
    assert split_of(merged) == approx((0, 1), abs=0.02)


@pytest.mark.parametrize("combine", [merge_ranks, join_repeats])
def test_the_split_is_unknown_if_a_part_lacks_it(contended_then_asleep, combine):
    without = replace(contended_then_asleep.recording, amounts={})
    parts = [contended_then_asleep, replace(contended_then_asleep, recording=without)]
    assert split_of(combine(parts)) == (None, None)


@pytest.mark.parametrize(
    ("at_once", "expected"), [(2, (0, 1)), (1, (1, 0))], ids=["on one core", "in turn"]
)
def test_equal_clocks_are_told_apart_by_how_many_threads_are_awake(at_once, expected):
    """Of each 40 ms, each of two threads runs for 10 and waits for 10."""
    events = [Fork(0, 1, 2, 1, 1)]
    for start_ms in range(0, 2000, 40):
        events += hits(1, 0x1010, start_ms, start_ms + 10)
        events += hits(2, 0x1010, start_ms + 10, start_ms + 20)
        first, second, whole = clocks(
            start_ms + 40, dict.fromkeys((1, 2), (start_ms // 4 + 10,) * 2)
        )
        events += [first, second._replace(is_awake=at_once == 2), whole]
    assert split_of(made_up(events, 2000)) == approx(expected, abs=0.02)


def test_a_long_wait_that_is_booked_at_its_end_is_spread_back():
    events = [*hits(1, 0x1010, 0, 100), *hits(1, 0x1010, 900, 1000), *clocks(100, {1: (100, 0)})]
    events += [ProgramClock(time_ms * MS, 100 * MS, 0) for time_ms in range(150, 1000, 50)]
    events += clocks(1000, {1: (200, 800)})
    assert split_of(made_up(events, 1000)) == approx((0.8, 0), abs=0.01)


def test_the_split_is_unknown_where_the_kernel_does_not_count_or_threads_end_unread():
    uncounted = [*hits(1, 0x1010, 0, 500), ThreadClock(1000 * MS, 1, 500 * MS, 0)]
    assert split_of(made_up(uncounted, 1000)) == (None, None)
    unread = [Fork(0, 1, 2, 1, 1), *hits(2, 0x1010, 0, 500), Exit(900 * MS, 1, 2)]
    unread += [ThreadClock(1000 * MS, 1, MS, 0, 0)]
    assert split_of(made_up(unread, 1000)) == (None, None)
