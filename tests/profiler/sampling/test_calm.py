"""Samples may wait while a program only computes, but no event does, and nothing is lost."""

import time

import pytest
from pytest import approx

from profile_codelet.profiler.sampling import session as sessions
from profile_codelet.profiler.sampling.events import Fork
from profile_codelet.profiler.sampling.pipeline import Pipeline
from tests.support.sampled import BOTH_SAMPLERS, Totals, attached, program, running, wait_until


@pytest.fixture
def batches(monkeypatch):
    """Those that reach the pipeline, where any calm at all makes samples wait for an hour."""
    monkeypatch.setattr(sessions, "_CALM_WAIT_SHARE", 1e9)
    monkeypatch.setattr(sessions, "_LONGEST_CALM_WAIT_S", 3600)
    fed, real_feed = [], Pipeline.feed

    def feed(self, batch):
        fed.append(batch)
        real_feed(self, batch)

    monkeypatch.setattr(Pipeline, "feed", feed)
    return fed


@BOTH_SAMPLERS
def test_samples_that_waited_are_all_counted(sampler, batches):
    with running(program("phases"), 100, 0) as target, attached(target.pid, sampler=sampler) as it:
        it.wait(0.2)
        before = len(batches)
        it.wait(0.5)
        assert len(batches) == before
        found = Totals(it.finish())
    assert batches[-1].samples.time_ns[-1] - batches[-1].samples.time_ns[0] > 0.2e9
    assert found.cpu_s["early"] == approx(found.total_s, rel=0.3)


@BOTH_SAMPLERS
def test_a_new_thread_does_not_wait(sampler, batches):
    def has_seen_it():
        it.wait(0.05)
        return any(isinstance(e, Fork) and e.time_ns > ns for b in batches for e in b.events)

    with running(program("late_thread"), 0) as target, attached(target.pid, sampler=sampler) as it:
        it.wait(0.2)
        ns = time.monotonic_ns()
        print(file=target.stdin, flush=True)
        assert wait_until(has_seen_it)
