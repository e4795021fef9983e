"""The perf sampler when descriptors, locked memory or the reader's attention run short."""

import ctypes
import os
import time

import pytest
from pytest import approx

from profile_codelet.profiler.sampling.settings import Settings
from profile_codelet.profiler.sampling.sources.perf import rings
from profile_codelet.profiler.sampling.sources.perf import sampler as perf
from profile_codelet.profiler.sampling.sources.perf.rings import LockedMemoryError, Rings
from profile_codelet.profiler.sampling.unwinding.sites import SiteDescriber
from tests.support.sampled import (
    Totals,
    assert_adds_up,
    attached,
    launched,
    program,
    running,
    so_far,
    wait_for_cpu,
)


@pytest.fixture
def tiny_rings(monkeypatch):
    """Stands in for the limit, whose real allowance all of a user's processes share."""
    real_map = Rings._map

    def limited_map(self, descriptor, ring_bytes):
        if ring_bytes > os.sysconf("SC_PAGESIZE"):
            raise LockedMemoryError
        return real_map(self, descriptor, ring_bytes)

    monkeypatch.setattr(Rings, "_map", limited_map)


@pytest.mark.usefixtures("tiny_rings")
@pytest.mark.perf_events
@pytest.mark.parametrize("moves", [False, True])
def test_an_overflowing_ring_loses_samples_but_no_time(moves, monkeypatch):
    """The kernel reports a loss only if the program writes to the same CPU's ring again."""
    cpus = sorted(os.sched_getaffinity(0))
    if moves and len(cpus) < 2:
        pytest.skip("the program has no other CPU to move to")
    monkeypatch.setattr(rings, "_MOST_WAITING_BYTES", 10_000)
    bound = ["taskset", "-c", cpus[0], program("phases")]
    with launched(*bound, 0.6, 0, frequency_hz=5000) as session:
        wait_for_cpu(session.pid, 0.3)
        os.sched_setaffinity(session.pid, [cpus[moves]])
        session.wait()
        found = Totals(session.finish())
    if moves:
        assert any("may be lost" in warning for warning in found.recording.warnings)
    else:
        assert found.recording.lost > 300
    assert found.module_s["unsampled"] > 0.05
    assert found.cpu_s["early"] > 0.05
    assert_adds_up(found, 0.6)


@pytest.mark.perf_events
def test_slow_unwinding_loses_no_samples_while_it_catches_up(monkeypatch):
    """The first stack takes four times as long as the rings hold, and keeps the GIL."""
    real_describe, delays_us = SiteDescriber.describe, iter([1_100_000])

    def slow_describe(*arguments):
        ctypes.PyDLL(None).usleep(next(delays_us, 0))
        return real_describe(*arguments)

    monkeypatch.setattr(SiteDescriber, "describe", slow_describe)
    with launched(program("phases"), 1, 0, calls=True) as session:
        wait_for_cpu(session.pid, 0.1)
        session.wait()
        recording = session.finish().recording
    assert recording.lost < 150
    assert sum(sample.hits for sample in recording.samples) > 800


def test_a_backlog_at_the_end_does_not_lengthen_the_run(monkeypatch):
    real_describe, delays_s = SiteDescriber.describe, iter([2])

    def slow_describe(*arguments):
        time.sleep(next(delays_s, 0))
        return real_describe(*arguments)

    monkeypatch.setattr(SiteDescriber, "describe", slow_describe)
    began_s = time.monotonic()
    with launched(program("phases"), 0.1, 0) as session:
        os.waitid(os.P_PID, session.pid, os.WEXITED | os.WNOWAIT)
        lived_s = time.monotonic() - began_s
        session.wait()
        assert 0.1 < session.finish().recording.wall_s < lived_s + 1


@pytest.mark.perf_events
def test_a_thread_that_has_two_events_is_not_counted_twice(monkeypatch):
    with running(program("phases"), 100, 0) as process:
        # The second search finds what looks like a thread born while attaching.
        searches = iter([[process.pid], [process.pid], [process.pid, 0]])
        real_attach = perf.PerfSampler._attach
        monkeypatch.setattr(perf.procfs, "thread_ids", lambda pid: next(searches, [pid]))
        monkeypatch.setattr(perf.PerfSampler, "_attach", lambda s, _: real_attach(s, process.pid))
        sampler = perf.PerfSampler(process.pid, Settings(), at_exec=False)
        assert len(sampler._place_of_event) == 2 * len(set(sampler._place_of_event.values()))
        before_ns = perf.procfs.process_cpu_ns(process.pid)
        wait_for_cpu(process.pid, before_ns / 1e9 + 0.3)
        samples = sampler.stop().samples
    assert len(samples) == approx(300, rel=0.3)


def test_with_a_ring_per_thread_new_processes_are_followed(monkeypatch):
    monkeypatch.setattr(perf, "spare_descriptors", lambda wanted: 0)
    script = f"echo ready; read go; {program('phases')} 0.5 0; read go"
    with running("sh", "-c", script) as process, attached(process.pid) as session:
        print(file=process.stdin, flush=True)
        started_s = time.monotonic()
        while Totals(so_far(session)).cpu_s["early"] < 0.3:
            session.wait(0.2)
            assert time.monotonic() - started_s < 30, "the child was not sampled"
