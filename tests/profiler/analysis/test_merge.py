import os
from dataclasses import replace

import pytest
from pytest import approx

from profile_codelet.drivers import profiles
from profile_codelet.profiler.analysis.merge.ranks import merge_ranks
from profile_codelet.profiler.analysis.merge.repeats import join_repeats
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.recording import EVENT_PREFIX, PAGE_FAULTS, Amount
from profile_codelet.profiler.storage.profile_checks import check_profile
from tests.support.sampled import launched, program
from tests.support.traces import TraceBuilder, figures, loop, nest_trace


def rank_trace(rank, work_share, started_unix_s=0.0, slices=4):
    """Works for a share of every slice, and spins in MPI for the rest."""
    builder = TraceBuilder(wall_s=4, slices=slices, started_unix_s=started_unix_s)
    if rank % 2:
        builder.function("poll", category="MPI", module="libmpi.so")
    builder.function("work", loop(0, 5)).function("poll", category="MPI", module="libmpi.so")
    builder.thread(100, rank=rank)
    for index in range(slices):
        builder.spend(4 / slices * work_share, ("work", 0), at=index)
        builder.spend(4 / slices * (1 - work_share), "poll", at=index)
        builder.serial_s[index] = 4 / slices * work_share
    return builder.build()


def test_ranks_become_the_threads_of_one_run():
    profile = single_profile(merge_ranks([rank_trace(0, 0.25), rank_trace(1, 0.75)]))
    check_profile(profile)
    work = figures(profile, "Loop 0")
    assert work.thread_s == approx({"0:100": 1, "1:100": 3})
    assert (work.coverage_pct, work.max_time_s, work.deviation_pct) == approx((50, 3, 25))
    assert (work.imbalance, work.wall_time_s) == approx((1.5, 2))


def test_a_rank_that_waits_for_another_takes_no_elapsed_time():
    profile = single_profile(merge_ranks([rank_trace(0, 0.25), rank_trace(1, 0.75, slices=7)]))
    assert figures(profile, "Loop 0").elapsed_pct == approx(75)
    assert figures(profile, "poll").elapsed_pct == approx(25)
    assert profile.runs[0].serial_pct == approx(50)


def test_a_late_rank_lengthens_the_run():
    profile = single_profile(merge_ranks([rank_trace(0, 1), rank_trace(1, 1, started_unix_s=1)]))
    assert profile.runs[0].trace.recording.wall_s == 5
    assert figures(profile, "Loop 0").timeline_s == approx((1, 2, 2, 2, 1))
    assert figures(profile, "Loop 0").elapsed_pct == approx(100)


def test_hosts_whose_clocks_disagree_are_lined_up():
    merged = merge_ranks([rank_trace(0, 1), rank_trace(1, 1, started_unix_s=3600)])
    assert merged.recording.wall_s == 4
    assert "lined up" in merged.subject.notes[0]


@pytest.mark.parametrize(("combine", "parts"), [(merge_ranks, "ranks"), (join_repeats, "repeats")])
def test_a_count_that_some_parts_lack_is_unknown_for_the_whole(combine, parts):
    def counting(rank, **amounts):
        trace = rank_trace(rank, 0.5)
        return replace(trace, recording=replace(trace.recording, amounts=amounts))

    five = (Amount(0, 0, 0, 5),)
    cycles, misses = EVENT_PREFIX + "cycles", EVENT_PREFIX + "cache-misses"
    first = counting(0, **{PAGE_FAULTS: five, cycles: five, misses: five})
    profile = single_profile(combine([first, counting(2, **{cycles: five, misses: ()})]))
    work = figures(profile, "Loop 0")
    assert (work.page_faults, work.events) == (None, {"cycles": 10, "cache-misses": 5})
    assert [text for text in profile.runs[0].warnings if "counted" in text] == [
        f"Only 1 of the 2 {parts} counted page faults, so there is no count for the whole."
    ]
    profile = single_profile(combine([counting(2, **{PAGE_FAULTS: five}), first]))
    work = figures(profile, "Loop 0")
    assert (work.page_faults, work.events) == (10, None)
    assert any("counted cache-misses" in text for text in profile.runs[0].warnings)


def test_missing_and_repeated_ranks_are_named():
    merged = merge_ranks([rank_trace(0, 1), rank_trace(3, 1)])
    assert merged.subject.notes == ("Ranks without a file: 1, 2.",)
    with pytest.raises(UserError, match="rank 3 is in 2 of the files"):
        merge_ranks([rank_trace(3, 1), rank_trace(3, 1)])


def test_repeats_keep_their_thread_count_and_lie_end_to_end():
    profile = single_profile(join_repeats([nest_trace()] * 3))
    check_profile(profile)
    inner = figures(profile, "Loop 1")
    assert (inner.threads, inner.samples, inner.timeline_s) == (1, 1800, (0.6, 0.6, 0.6))
    assert profile.runs[0].trace.repeat_slices == (0, 1, 2)


@pytest.mark.parametrize("linking", [(), ("-static",)], ids=["shared libgomp", "static libgomp"])
@pytest.mark.perf_events
def test_a_merge_and_the_recorder_agree_on_who_only_spins(linking):
    binary = program("serial_then_parallel", "-fopenmp", *linking)
    # Without the count, libgomp soon sleeps where it has fewer CPUs than threads.
    spinning = {"OMP_WAIT_POLICY": "active", "GOMP_SPINCOUNT": "infinite"}
    with launched(binary, 0.3, env=os.environ | spinning) as session:
        session.wait()
        trace = profiles.trace_of(session.finish(), profiles.subject("solver"))
    direct, merged = single_profile(trace), single_profile(merge_ranks([trace]))
    alone = figures(direct, "serial")
    assert direct.runs[0].serial_pct > 0.85 * alone.elapsed_pct
    assert merged.runs[0].serial_pct == approx(direct.runs[0].serial_pct, abs=2)
    assert figures(merged, "serial").elapsed_pct == approx(alone.elapsed_pct, abs=2)


@pytest.mark.parametrize(
    ("quotas", "expected"),
    [([("a", 2), ("a", 2)], 2), ([("a", 2), ("b", 3)], 5), ([("a", 2), ("b", None)], None)],
)
def test_the_quotas_of_merged_hosts_add_up(quotas, expected):
    trace = TraceBuilder().function("main").spend(1, "main").build()
    subjects = (replace(trace.subject, host=host, cpu_quota=quota) for host, quota in quotas)
    merged = merge_ranks(replace(trace, subject=subject) for subject in subjects)
    assert merged.subject.cpu_quota == expected


def test_a_merge_has_the_mean_of_the_clocks_that_were_measured():
    traces = [rank_trace(rank, 1) for rank in range(3)]
    clocked = [
        replace(trace, subject=replace(trace.subject, clock_ghz=clock_ghz))
        for trace, clock_ghz in zip(traces, (None, 2.0, 3.0), strict=True)
    ]
    assert merge_ranks(clocked).subject.clock_ghz == approx(2.5)
    assert merge_ranks(traces).subject.clock_ghz is None
