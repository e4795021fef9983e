"""The pipeline, fed with made-up streams whose right answers are known exactly."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from profile_codelet.profiler.model.recording import NO_THREAD
from profile_codelet.profiler.sampling.aggregate import cpu_time
from profile_codelet.profiler.sampling.events import (
    Exit,
    Fork,
    Lost,
    Map,
    ProgramClock,
    ThreadClock,
    Throttle,
)
from tests.support.batches import MS, Sample, aggregate, batch_of, contents, hits

SERIAL, PARALLEL, SPIN = 0x1010, 0x1020, 0x2030


def fold(events, wall_ms, estimated_weights=False):
    return aggregate(events, wall_ms, estimated_weights).recording


def totals(recording, field):
    """By address within the page, or by the kind of a stand-in."""
    found = Counter()
    for sample in recording.samples:
        frame = recording.frames[sample.frame]
        kind = recording.modules[frame.module].kind
        found[frame.offset if kind == "file" else kind] += getattr(sample, field)
    return found


def clocks(time_ms, cpu_ms, system_ms):
    times_ns = (cpu_ms * MS, system_ms * MS)
    return [ThreadClock(time_ms * MS, 1, *times_ns), ProgramClock(time_ms * MS, *times_ns)]


@pytest.mark.parametrize("workers_spin", [False, True])
def test_a_serial_phase_is_half_the_wait_however_the_workers_wait(workers_spin):
    events = hits(1, SERIAL, 0, 400)
    for tid in range(1, 17):
        events += hits(tid, PARALLEL, 500, 900)
        events += hits(tid, SPIN, 0, 400) if workers_spin and tid > 1 else []
    recording = fold(events, 900)
    elapsed_s = totals(recording, "elapsed_s")
    assert [elapsed_s[0x10], elapsed_s[0x20], elapsed_s[0x30]] == approx([0.4, 0.4, 0])
    assert totals(recording, "cpu_s")[0x20] == approx(6.4)
    assert sum(recording.serial_s) == approx(0.4)


def test_elapsed_time_sees_phases_much_shorter_than_a_slice():
    events = []
    for start in range(0, 4000, 4):
        events += hits(1, SERIAL, start, start + 2)
        events += [hit for tid in (1, 2, 3) for hit in hits(tid, PARALLEL, start + 2, start + 4)]
    assert totals(fold(events, 4000), "elapsed_s") == approx({0x10: 2, 0x20: 2})


def two_timers(tid, spans_ms):
    """The samples of a thread that runs at an address from each start to each end."""
    found = []
    for period_ms in (1.934, 2.071):
        due_ms = period_ms
        for address, start_ms, end_ms in spans_ms:
            due_ms += start_ms
            while due_ms <= end_ms:
                found.append(Sample(round(due_ms * MS), 1, tid, address, period_ms / 2 * MS))
                due_ms += period_ms
            due_ms -= end_ms
    return found


@pytest.mark.parametrize("pause_ms", [0, 0.3, 2, 30])
def test_the_uneven_gaps_of_two_timers_are_no_pauses_and_hide_none(pause_ms):
    step_ms = 7.3 + pause_ms
    spans_ms = [(SERIAL, n * step_ms, n * step_ms + 7.3) for n in range(300)]
    recording = aggregate(two_timers(1, spans_ms), round(300 * step_ms), timers=2).recording
    assert totals(recording, "elapsed_s")[0x10] == approx(300 * 0.0073, rel=0.01)
    assert sum(recording.serial_s) == approx(300 * 0.0073, rel=0.01)


def test_two_timers_tell_serial_from_parallel_phases():
    parallel_ms = [(PARALLEL, start + 20, start + 40.7) for start in range(0, 4100, 41)]
    serial_ms = [(SERIAL, start, start + 20) for start in range(0, 4100, 41)]
    events = two_timers(1, sorted(serial_ms + parallel_ms, key=lambda span: span[1]))
    events += two_timers(2, parallel_ms) + two_timers(3, parallel_ms)
    recording = aggregate(events, 4100, timers=2).recording
    assert totals(recording, "elapsed_s") == approx({0x10: 2, 0x20: 2.07}, rel=0.03)
    assert sum(recording.serial_s) == approx(2, rel=0.03)


@pytest.mark.parametrize("period_ms", [10, 50, 100])
def test_samples_longer_than_a_slice_leave_no_idle_time(period_ms):
    """Two threads take turns, and each spends a tenth of its time in the kernel."""
    events = [
        Sample(end_ms * MS, 1, 1 + turn % 2, SERIAL, 0.9 * period_ms * MS)
        for turn, end_ms in enumerate(range(period_ms, 401, period_ms))
    ]
    events += [ThreadClock(400 * MS, tid, 200 * MS, 20 * MS) for tid in (1, 2)]
    elapsed_s = totals(fold(events, 400), "elapsed_s")
    assert elapsed_s[0x10] == approx(0.36, rel=0.1)
    assert 0.36 <= elapsed_s.total() <= 0.4001


def test_spinning_gets_the_time_in_which_nobody_works():
    recording = fold(hits(1, SPIN, 0, 200) + hits(2, SERIAL, 0, 100), 200)
    assert totals(recording, "elapsed_s") == approx({0x10: 0.1, 0x30: 0.1})


@pytest.mark.parametrize("wall_ms", [300, 1030, 3000, 30_011])
def test_a_run_of_any_length_ends_with_fifty_even_slices(wall_ms):
    recording = fold(hits(1, SERIAL, 0, wall_ms), wall_ms)
    assert len(recording.serial_s) == len(recording.samples) == 50
    assert sum(sample.hits for sample in recording.samples) == wall_ms
    assert [s.cpu_s for s in recording.samples] == approx([recording.slice_s] * 50, abs=0.0015)


def test_many_addresses_coarsen_the_slices_and_lose_no_hit(monkeypatch):
    monkeypatch.setattr(cpu_time, "MOST_CELLS", 2000)
    recording = fold([Sample(n * MS, 1, 1, 0x1000 + n % 100, MS) for n in range(1, 8001)], 8000)
    assert 8 <= len(recording.serial_s) <= 20
    assert sum(sample.hits for sample in recording.samples) == 8000


@pytest.mark.parametrize(
    ("cpu_ms", "system_ms", "expected"),
    [
        pytest.param(1004, 0, {0x10: 1.004}, id="a tick of lag"),
        pytest.param(1000, 10, {0x10: 1.0}, id="stray ticks in the kernel"),
        pytest.param(900, 0, {0x10: 0.9}, id="stolen time"),
        pytest.param(2000, 950, {0x10: 1.0, "kernel": 1.0}, id="the gap is the finer measure"),
        pytest.param(2000, 100, {0x10: 1.0, "kernel": 0.1, "unsampled": 0.9}, id="unexplained"),
    ],
)
def test_hits_are_held_against_the_clocks(cpu_ms, system_ms, expected):
    recording = fold(hits(1, SERIAL, 0, 2000, 2) + clocks(2000, cpu_ms, system_ms), 2000)
    assert totals(recording, "cpu_s") == approx(expected)


def test_lost_samples_are_counted_and_their_time_is_unsampled():
    events = [*hits(1, SERIAL, 0, 980), Lost(990 * MS, 20), Throttle(MS), *clocks(1000, 1000, 0)]
    recording = fold(events, 1000)
    assert (recording.lost, recording.throttled) == (20, 1)
    assert totals(recording, "cpu_s") == approx({0x10: 0.98, "unsampled": 0.02})


def test_estimated_weights_are_scaled_to_the_user_time():
    recording = fold(hits(1, SERIAL, 0, 2000, 2) + clocks(2000, 1500, 200), 2000, True)
    assert totals(recording, "cpu_s") == approx({0x10: 1.3, "kernel": 0.2})


def test_a_clock_that_was_not_read_at_the_end_does_not_shrink_the_hits():
    events = [*hits(1, SERIAL, 0, 300), ProgramClock(300 * MS, 200 * MS, 0, is_complete=False)]
    assert totals(fold(events, 300), "cpu_s") == approx({0x10: 0.3})


def test_time_of_threads_that_were_never_read_belongs_to_no_thread():
    events = [Fork(MS, 1, 2, 1, 1), Exit(2 * MS, 1, 2), ProgramClock(99 * MS, 50 * MS, 20 * MS)]
    recording = fold(events, 100)
    assert totals(recording, "cpu_s") == approx({"kernel": 0.02, "unsampled": 0.03})
    assert {sample.thread for sample in recording.samples} == {NO_THREAD}


def test_a_thread_id_that_is_used_again_is_a_new_thread():
    events = [
        Fork(MS, 1, 2, 1, 1),
        Fork(MS, 1, 2, 1, 1),
        Exit(5 * MS, 1, 2),
        Fork(9 * MS, 1, 2, 1, 1),
    ]
    lives = [(t.tid, t.started_s, t.ended_s) for t in fold(events, 20).threads]
    assert lives == [(1, 0, 0.02), (2, 0.001, 0.005), (2, 0.009, 0.02)]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 12)), max_size=12))
def test_the_latest_mapping_wins_at_every_address(mappings):
    events, expected = [], {}
    for number, (start, length) in enumerate(mappings):
        events.append(Map(0, 1, start, start + length, 0, f"/none/{number}"))
        expected |= {start + offset: (str(number), offset) for offset in range(length)}
    recording = fold([*events, *(Sample(MS, 1, 100 + at, at, MS) for at in range(45))], 1)
    frames = {recording.threads[s.thread].tid: recording.frames[s.frame] for s in recording.samples}
    found = {tid - 100: (recording.modules[f.module].name, f.offset) for tid, f in frames.items()}
    assert found == {at: expected.get(at, ("[anonymous]", at)) for at in range(45)}


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 20)), max_size=30), st.integers(-1, 21))
def test_a_batch_is_cut_at_a_time_and_comes_out_in_order(script, horizon_ns):
    items = [
        Sample(time_ns, 1, number, 0, 1) if is_sample else Exit(time_ns, 1, number)
        for number, (is_sample, time_ns) in enumerate(script)
    ]
    batch = batch_of(items)
    found = []
    for part in batch.take_until(horizon_ns).in_order():
        found += [part.tid] if isinstance(part, Exit) else part.tid
    in_order = sorted(items, key=lambda item: (item.time_ns, isinstance(item, Exit)))
    assert found == [item.tid for item in in_order if item.time_ns <= horizon_ns]
    later = [item for item in in_order if item.time_ns > horizon_ns]
    assert contents(batch) == contents(batch_of(later))
