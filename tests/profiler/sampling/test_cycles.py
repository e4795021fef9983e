"""What runs only where there are hardware counters, as far as it can be tested without."""

import threading

import pytest

from profile_codelet.profiler.sampling.counters import Counts, ThreadCounter, total_counts
from profile_codelet.profiler.sampling.sources.perf import attributes, cycles
from tests.support.batches import Sample, batch_of
from tests.support.sampled import program, sample


def test_each_kind_of_core_gets_its_own_event(tmp_path):
    for name, number, cpus in (
        ("cpu_core", 4, "0-1"),
        ("cpu_atom", 10, "2,5"),
        ("software", 1, ""),
    ):
        (tmp_path / name).mkdir()
        (tmp_path / name / "type").write_text(f"{number}\n")
        if cpus:
            (tmp_path / name / "cpus").write_text(f"{cpus}\n")
    assert cycles.hybrid_configs(tmp_path) == {0: 4 << 32, 1: 4 << 32, 2: 10 << 32, 5: 10 << 32}


@pytest.mark.parametrize("pauses_in_six", [2, 5])
def test_cycles_become_time_at_the_rate_of_their_core_and_pauses_do_not_count(pauses_in_six):
    times_ns = [(n + n * pauses_in_six // 6) * 1_000_000 for n in range(60)]
    fast = [Sample(time_ns, 1, 1, 0, 4_000_000, event_id=1) for time_ns in times_ns]
    slow = [Sample(time_ns, 1, 2, 0, 2_000_000, event_id=2) for time_ns in times_ns]
    batch = batch_of(fast + slow)
    cycles.CycleClock(lambda event_id: event_id).convert(batch)
    assert set(batch.samples.weight_ns) == {1_000_000}


@pytest.mark.perf_events
def test_the_path_for_cycles_runs_on_a_software_event_in_their_place(monkeypatch):
    """The CPU clock has the same number among software events, and acts as a 1 GHz counter."""
    monkeypatch.setattr(cycles, "counts_cycles", lambda: True)
    monkeypatch.setattr(cycles, "hybrid_configs", dict)
    monkeypatch.setattr(attributes, "TYPE_HARDWARE", attributes.TYPE_SOFTWARE)
    found = sample(program("phases"), 0.3, 0.15)
    assert found.recording.event == "cycles"
    # With cycles the kernel's part is what the scheduler's ticks say, which a crowd inflates.
    early_s, late_s, kernel_s = (found.cpu_s[name] for name in ("early", "late", "[kernel]"))
    assert 0.42 < early_s + late_s + kernel_s < 0.48 + 3 * sample("true").total_s
    assert early_s / (early_s + late_s) == pytest.approx(2 / 3, abs=0.06)


@pytest.mark.perf_events
def test_a_counter_that_cannot_be_opened_gives_way_to_the_cpu_clock(monkeypatch):
    monkeypatch.setattr(cycles, "counts_cycles", lambda: True)
    monkeypatch.setattr(attributes, "HARDWARE_CYCLES", 999)
    monkeypatch.setattr(cycles, "hybrid_configs", dict)
    assert sample("true").recording.event == "cpu-clock"


def test_a_thread_is_counted_only_where_there_are_counters():
    results = []

    def count():
        counter = ThreadCounter()
        counter.start()
        sum(range(100_000))
        results.append(counter.stop())

    worker = threading.Thread(target=count)
    worker.start()
    worker.join()
    (counts,) = results
    assert counts is None or (cycles.counts_cycles() and counts.instructions > 100_000)


def test_totals_need_every_thread():
    assert total_counts([Counts(1, 2), Counts(10, 20)]) == Counts(11, 22)
    assert total_counts([Counts(1, 2), None]) is None
