"""The quick probe, its guard and its store."""

import contextlib
import os
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import pytest

from profile_codelet.profiler.machine import ceilings, store
from profile_codelet.profiler.machine.ceilings import kept_ceilings, probe_and_keep_ceilings
from profile_codelet.profiler.machine.quick import guard, probe, room
from profile_codelet.profiler.machine.quick.guard import Load, NoProbeError
from profile_codelet.profiler.machine.quick.store import load_quick_probes, save_quick_probe
from profile_codelet.profiler.model.machine import Machine, ReportedCache
from profile_codelet.profiler.system.affinity import confined_to
from profile_codelet.profiler.system.cache import cache_path
from profile_codelet.profiler.system.cpu import describe_cpu
from tests.support.bounds import CEILINGS, MIB, for_threads, trusting_any_machine

QUICK = replace(CEILINGS, is_quick=True)
FULL = Machine(
    describe_cpu(), 2.0, tuple(ceilings.level_of(CEILINGS, n) for n in range(4)), CEILINGS.peaks
)


@pytest.fixture
def trusting(monkeypatch):
    monkeypatch.setattr(ceilings, "_unkept", {})
    with trusting_any_machine():
        yield


def assert_plausible(found):
    assert found.is_sound
    assert found.is_quick
    assert found.mispredict_cycles == found.timings.mispredict_cycles
    assert 0.3 < found.clock_ghz < 7
    assert found.peaks[-1].gflops > 1.5 * found.peaks[0].gflops
    first, *_, memory = found.levels
    assert first.gb_per_s > 1.5 * memory.gb_per_s
    assert memory.latency_ns > max(30, 8 * first.latency_ns)
    assert all(a.size_bytes < b.size_bytes for a, b in pairwise(found.levels[:-1]))


def test_it_is_kept_for_one_thread_and_for_several_and_is_no_full_probe(trusting):
    threads = min(2, len(os.sched_getaffinity(0)))
    probe_and_keep_ceilings(threads)
    assert store.load_machine() is None
    assert set(load_quick_probes()) == {1, threads}
    for count in {1, threads}:
        assert kept_ceilings(count).threads == count
        assert_plausible(kept_ceilings(count))


def test_it_adds_timings_to_an_older_full_probe_and_to_that_of_several_threads(trusting):
    store.save_machine(FULL)
    save_quick_probe(for_threads(4, 4))
    assert kept_ceilings(4).timings is None
    probe_and_keep_ceilings(4)
    timings = kept_ceilings(4).timings
    assert timings.is_sound
    assert kept_ceilings(1) == replace(CEILINGS, timings=timings)
    assert store.load_machine() == FULL


def test_caches_that_the_system_does_not_report_are_found(trusting, monkeypatch):
    monkeypatch.setattr(probe, "describe_cpu", lambda: replace(describe_cpu(), caches=()))
    assert_plausible(probe.probe_alone())


def test_a_cache_folder_that_cannot_be_written_is_no_error(trusting, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    probe_and_keep_ceilings(1)
    assert_plausible(kept_ceilings(1))


def test_a_probe_that_shares_its_core_is_refused_and_not_kept():
    with confined_to([min(os.sched_getaffinity(0))]), contextlib.ExitStack() as rivals:
        for _ in range(2):
            command = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
            rival = rivals.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            rivals.callback(rival.kill)
            rival.stdout.readline()
        with pytest.raises(NoProbeError, match="too busy"):
            probe_and_keep_ceilings(1)
    assert kept_ceilings(1) is None


def test_steal_other_load_and_scatter_each_spoil_a_probe(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    start = Load(0, 0, 0, 0)
    guard.check_load(start, Load(wall_s=1, own_s=1, busy_s=4, stolen_s=0.05))
    with pytest.raises(NoProbeError, match="its host took 30%"):
        guard.check_load(start, Load(wall_s=1, own_s=0.7, busy_s=0.7, stolen_s=0.3))
    with pytest.raises(NoProbeError, match="others used 12 of 16 CPUs"):
        guard.check_load(start, Load(wall_s=1, own_s=1, busy_s=13, stolen_s=0))
    guard.check_scatter([[1.0] * 9 + [30.0]])
    with pytest.raises(NoProbeError, match="scattered by 100%"):
        guard.check_scatter([[1.0, 2.0] * 5])


def test_the_buffers_overflow_the_caches_and_fit_the_free_memory(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    cpu = replace(describe_cpu(), caches=(ReportedCache(3, 32 * MIB, 64, shared_by=8),))
    monkeypatch.setattr(room, "free_bytes", lambda: 8000 * MIB)
    assert [room.buffer_bytes(cpu, n) // MIB for n in (1, 2, 16)] == [128, 128, 16]
    monkeypatch.setattr(room, "free_bytes", lambda: 200 * MIB)
    assert room.buffer_bytes(cpu, 1) == 64 * MIB
    with pytest.raises(NoProbeError, match="only 200 MiB"):
        room.buffer_bytes(cpu, 2)


def test_memory_that_a_container_uses_is_not_free(tmp_path):
    group = tmp_path / "sys/fs/cgroup"
    group.mkdir(parents=True)
    (group / "memory.max").write_text(f"{1000 * MIB}\n")
    (group / "memory.current").write_text(f"{950 * MIB}\n")
    (group / "memory.stat").write_text(f"anon 1\ninactive_file {30 * MIB}\n")
    assert room.free_bytes(tmp_path) == 80 * MIB


def test_more_threads_than_the_cpus_or_the_quota_allow_are_refused(monkeypatch):
    with pytest.raises(NoProbeError, match="may use only"):
        room.check_cpu_room(len(os.sched_getaffinity(0)) + 1)
    monkeypatch.setattr(room, "cpu_quota", lambda: 0.5)
    with pytest.raises(NoProbeError, match=r"quota of 0\.5"):
        room.check_cpu_room(1)


def test_a_full_probe_comes_before_a_quick_one_and_is_not_displaced():
    store.save_machine(FULL)
    save_quick_probe(replace(QUICK, clock_ghz=1.0))
    assert kept_ceilings(1) == CEILINGS
    assert store.load_machine() == FULL


@pytest.mark.parametrize(
    ("wanted", "threads"), [(1, 1), (2, 4), (4, 4), (6, 32), (35, 32), (100, 32), (None, 32)]
)
def test_the_kept_probe_for_a_number_of_threads(wanted, threads):
    for kept in (QUICK, for_threads(4, 4), for_threads(32, 1)):
        save_quick_probe(kept)
    found = kept_ceilings(wanted)
    assert found.threads == threads
    assert found.levels_alone == (() if threads == 1 else QUICK.levels)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "",
        lambda text: text[:-9],
        lambda text: text.replace('"version":1', '"version":2'),
        lambda text: text.replace('"gb_per_s":8', '"gb_per_s":0'),
        lambda text: text.replace('"size_bytes":null', '"size_bytes":1'),
    ],
)
def test_a_damaged_or_newer_file_counts_as_none(damage):
    path = save_quick_probe(QUICK)
    assert path.is_relative_to(cache_path())
    assert kept_ceilings(1) == QUICK
    path.write_text(damage(path.read_text()))
    assert kept_ceilings(1) is None
