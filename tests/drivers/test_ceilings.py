"""Which ceilings a profile gets, and when the quick probe is taken."""

import os
import platform
import subprocess
import sys
from dataclasses import replace

import pytest

from profile_codelet.drivers import ceilings
from profile_codelet.drivers.ceilings import SWITCH_VARIABLE, with_ceilings, with_kept_ceilings
from profile_codelet.profiler.analysis.bounds.demand import threads_at_once
from profile_codelet.profiler.analysis.merge.ranks import merge_ranks
from profile_codelet.profiler.analysis.merge.repeats import join_repeats
from profile_codelet.profiler.analysis.window import cut_window
from profile_codelet.profiler.machine.quick.guard import NoProbeError
from profile_codelet.profiler.machine.quick.store import save_quick_probe
from profile_codelet.profiler.model.work import WorkCount
from profile_codelet.profiler.system.cpu import describe_cpu
from tests.support import bounds
from tests.support.bounds import for_threads
from tests.support.core_timings import TIMINGS
from tests.support.traces import TraceBuilder, loop

CEILINGS = replace(bounds.CEILINGS, timings=TIMINGS)
NO_PROCESS = 2**22 + 1  # Beyond the kernel's highest id.


def run_of(threads=1, at_once=None, seconds=1.0, rank=None, pid=NO_PROCESS, **subject):
    """Of this machine, with one loop whose work is known."""
    builder = TraceBuilder(wall_s=seconds).function("solve", loop(0, 5))
    for thread in range(threads):
        builder.thread(pid + thread, pid, rank=rank)
        builder.spend(
            seconds, ("solve", 0), thread=thread, elapsed_s=seconds / (at_once or threads)
        )
    trace = builder.build()
    count = WorkCount(0, 0, 0, 1000, 1e8, 0, 0, 100, 0, 8e8, 1 << 20, None)
    subject = {"cpu": describe_cpu().name, "host": platform.node(), **subject}
    recording = replace(trace.recording, work=(count,))
    return replace(trace, recording=recording, subject=replace(trace.subject, **subject))


@pytest.fixture
def probes(monkeypatch):
    """The threads of each probe that was asked for. All are refused."""
    asked = []

    def refuse(threads):
        asked.append(threads)
        raise NoProbeError("the machine was too busy")

    monkeypatch.delenv(SWITCH_VARIABLE)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(ceilings, "probe_and_keep_ceilings", refuse)
    return asked


@pytest.mark.parametrize(
    ("threads", "at_once", "counted"), [(1, 1, 1), (8, 8, 8), (8, 6.5, 8), (8, 2, 2), (2, 1.1, 1)]
)
def test_threads_count_as_far_as_they_ran_at_once(threads, at_once, counted):
    assert threads_at_once(run_of(threads, at_once)) == counted


def test_a_refused_probe_is_explained_once(probes):
    subject = with_ceilings(with_ceilings(run_of(4))).subject
    assert (probes, subject.ceilings) == ([4], None)
    (note,) = subject.notes
    assert "not measured: the machine was too busy" in note


def test_the_ceilings_of_fewer_threads_stand_in_and_say_so(probes):
    save_quick_probe(CEILINGS)
    assert with_ceilings(run_of()).subject.ceilings == CEILINGS
    subject = with_ceilings(run_of(4)).subject
    assert (probes, subject.ceilings.threads) == ([4], 1)
    assert "for 4 threads were not measured" in subject.notes[0]


def test_kept_ceilings_without_timings_ask_for_a_probe_and_say_if_it_failed(probes):
    save_quick_probe(bounds.CEILINGS)
    subject = with_ceilings(with_ceilings(run_of())).subject
    assert (probes, subject.ceilings) == ([1], bounds.CEILINGS)
    (note,) = subject.notes
    assert "timings were not measured: the machine was too busy" in note


def test_no_probe_for_a_tiny_run_a_checkpoint_or_a_run_without_work(probes):
    without_work = replace(run_of(), recording=replace(run_of().recording, work=None))
    for trace in (run_of(seconds=0.03), run_of(complete=False), without_work):
        assert with_ceilings(trace) == trace
    assert probes == []


def test_no_probe_when_switched_off(probes, monkeypatch):
    monkeypatch.setenv(SWITCH_VARIABLE, "0")
    assert (with_ceilings(run_of()), probes) == (run_of(), [])


def test_no_probe_while_the_program_works_on(probes, monkeypatch):
    monkeypatch.setattr(ceilings, "_WATCH_S", 0.3)
    monkeypatch.setattr(ceilings, "_RUNNING_SHARE", 0.01)  # It may get little of a busy machine.
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as program:
        try:
            notes = with_ceilings(run_of(pid=program.pid)).subject.notes
        finally:
            program.kill()
    assert (probes, "still running" in notes[0]) == ([], True)


def test_a_rank_takes_no_probe_and_counts_the_node_s_other_ranks(probes, monkeypatch):
    for name, value in {"RANK": "1", "SIZE": "8", "LOCAL_SIZE": "4"}.items():
        monkeypatch.setenv(f"OMPI_COMM_WORLD_{name}", value)
    assert with_ceilings(run_of(2, rank=1)).subject.ceilings is None
    for kept in (CEILINGS, for_threads(2, 6), for_threads(8, 2)):
        save_quick_probe(kept)
    found = with_ceilings(run_of(2, rank=1)).subject.ceilings
    assert (probes, found.threads, found.ranks_on_node) == ([], 8, 4)


def test_a_file_keeps_its_own_ceilings_and_gets_ours_only_for_the_same_cpu(probes, monkeypatch):
    save_quick_probe(CEILINGS)
    own = replace(CEILINGS, clock_ghz=5)
    assert with_kept_ceilings(cut_window(run_of(ceilings=own), 0, 1)).subject.ceilings == own
    assert with_kept_ceilings(run_of()).subject.ceilings == CEILINGS
    assert with_kept_ceilings(run_of(cpu="another")).subject.ceilings is None
    for name, is_same in (("AMD EPYC", False), ("AMD EPYC 7763", True)):
        here = replace(describe_cpu(), name=name)
        monkeypatch.setattr(ceilings, "describe_cpu", lambda here=here: here)
        found = with_kept_ceilings(run_of(cpu=name, host="elsewhere")).subject.ceilings
        assert (found is not None) == is_same
    assert probes == []


def test_merged_ranks_know_how_many_shared_a_node():
    unknown = replace(CEILINGS, ranks_on_node=None)
    ranks = [run_of(rank=n, host=f"node{n // 3}", ceilings=unknown) for n in range(6)]
    assert merge_ranks(ranks).subject.ceilings == replace(CEILINGS, ranks_on_node=3)
    told = [run_of(rank=n, ceilings=replace(CEILINGS, ranks_on_node=16)) for n in range(2)]
    assert merge_ranks(told).subject.ceilings.ranks_on_node == 16


def test_ranks_of_different_cpus_have_no_ceilings():
    save_quick_probe(CEILINGS)
    ranks = [run_of(rank=0, ceilings=CEILINGS), run_of(rank=1, cpu="another", ceilings=CEILINGS)]
    subject = with_kept_ceilings(merge_ranks(ranks)).subject
    assert (subject.ceilings, "different CPUs" in subject.notes[0]) == (None, True)


def test_repeats_have_the_ceilings_that_any_of_them_got():
    refused = run_of(notes=("The machine's ceilings were not measured: it was busy.",))
    subject = with_ceilings(join_repeats([refused, run_of(ceilings=CEILINGS)])).subject
    assert (subject.ceilings, subject.notes) == (CEILINGS, ())
