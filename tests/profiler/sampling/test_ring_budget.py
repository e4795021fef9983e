"""The memory of perf's rings: the plan for machines of any size, and what is mapped on this one."""

import mmap
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from profile_codelet.profiler.sampling.events import Lost
from profile_codelet.profiler.sampling.settings import STACK_BYTES, WORK_STACK_BYTES, Settings
from profile_codelet.profiler.sampling.sources.perf import budget
from profile_codelet.profiler.sampling.sources.perf.budget import Node, RingPlan, plan_rings
from profile_codelet.profiler.sampling.sources.perf.sampler import PerfSampler
from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.affinity import confined_to
from tests.support.cgroups import limited_group
from tests.support.programs import build
from tests.support.sampled import Totals, launched, program, running, wait_for_cpu
from tests.support.tools import ROOT, require

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


def node(cpus, allowed, recorders=1, memory_bytes=256 * GIB):
    return Node(frozenset(range(cpus)), frozenset(range(allowed)), recorders, memory_bytes, 4096)


@pytest.mark.parametrize("allowed", [1, 2, 8, 16, 32, 64, 128])
@pytest.mark.parametrize("ranks", [8, 32, 128])
def test_a_full_node_stays_under_2_gib_with_whole_stacks_for_every_cpu_at_work(ranks, allowed):
    each = node(128, allowed, ranks)
    plan = plan_rings(each, STACK_BYTES, may_roam=True)
    assert ranks * plan.locked_bytes(each) < 2 * GIB
    fixed = allowed if budget.stack_bytes_for(plan.allowed_bytes) == STACK_BYTES else 0
    assert fixed + plan.roaming >= min(allowed, 128 // ranks)
    assert plan.other_bytes >= 64 * KIB


def test_bound_jobs_that_know_nothing_of_each_other_stay_under_it_too():
    each = node(128, allowed=1)
    assert 128 * plan_rings(each, STACK_BYTES, may_roam=True).locked_bytes(each) < 2 * GIB


@pytest.mark.parametrize(
    ("machine", "stacks", "expected"),
    [
        (node(2, 2, memory_bytes=GIB), True, (16 * MIB, 0)),
        (node(2, 2, recorders=2), True, (16 * MIB, 0)),
        (node(8, 8), True, (16 * MIB, 0)),
        (node(128, 128), True, (4 * MIB, 0)),
        (node(128, 128), False, (256 * KIB, 0)),
        (node(128, 128, recorders=128), False, (64 * KIB, 0)),
        (node(128, 128, recorders=128), True, (64 * KIB, 3)),
        (node(128, 1, recorders=128), True, (4 * MIB, 1)),
        (node(2, 2, memory_bytes=128 * MIB), True, (4 * MIB, 0)),
    ],
)
def test_the_rings_on_allowed_cpus_and_those_that_roam(machine, stacks, expected):
    plan = plan_rings(machine, stacks * STACK_BYTES, may_roam=True)
    assert (plan.allowed_bytes, plan.roaming) == expected


@pytest.mark.parametrize(
    ("cpus", "lockable_bytes", "expected"),
    [(2, 8 * MIB, 2 * MIB), (128, GIB, MIB), (48, 20 * MIB, 256 * KIB), (16, 0, 256 * KIB)],
)
def test_rings_for_work_leave_locked_memory_to_other_recorders(cpus, lockable_bytes, expected):
    machine = node(cpus, cpus)._replace(lockable_bytes=lockable_bytes)
    plan = plan_rings(machine, WORK_STACK_BYTES, may_roam=True)
    assert (plan.allowed_bytes, plan.roaming) == (expected, 0)
    assert budget.stack_bytes_for(plan.allowed_bytes, WORK_STACK_BYTES) == WORK_STACK_BYTES


@given(
    st.integers(1, 600).flatmap(lambda cpus: st.tuples(st.just(cpus), st.integers(1, cpus))),
    st.integers(1, 600),
    st.integers(20, 42),
    st.sampled_from([4 * KIB, 16 * KIB, 64 * KIB]),
    st.sampled_from([0, WORK_STACK_BYTES, STACK_BYTES]),
    st.booleans(),
)
def test_every_plan_can_be_mapped_and_keeps_to_the_memory(cpus, ranks, bits, page, stacks, roams):
    machine = node(*cpus, ranks, 1 << bits)._replace(page_bytes=page)
    plan = plan_rings(machine, stacks, roams)
    if plan != RingPlan(page, page):
        assert ranks * plan.locked_bytes(machine) <= machine.memory_bytes / 8
    assert roams or not plan.roaming
    while plan:
        assert all(size >= page and size.bit_count() == 1 for size in plan[:2])
        larger, plan = plan, plan.halved(machine)
        assert plan is None or plan.locked_bytes(machine) < larger.locked_bytes(machine)


def mapped_rings_bytes(pid="self"):
    spans = re.findall(r"(?m)^(\w+)-(\w+) .*\[perf_event\]", Path(f"/proc/{pid}/maps").read_text())
    return sorted(int(end, 16) - int(start, 16) - mmap.PAGESIZE for start, end in spans)


@pytest.fixture
def two_cpus():
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("the program has no other CPU to move to")
    return cpus[:2]


def wander(first_cpu, seconds, *cpus):
    """Returns the totals, and the sets of rings that were mapped at one time or another."""
    library = build("sampling/plugin.c", "-O2", "-g", "-shared", "-fPIC", "-DNAME=in_library")
    command = [program("wanderer", "-ldl"), seconds, library, *cpus]
    with confined_to([first_cpu]), launched(*command, calls=True) as session:
        mapped = {tuple(mapped_rings_bytes())}
        while not session.wait(0.02):
            mapped.add(tuple(mapped_rings_bytes()))
        found = Totals(session.finish(), session.exit_status)
    assert found.exit_status == 0
    assert mapped_rings_bytes() == []
    return found, mapped


def assert_followed(found, work_s):
    """A busy machine may keep the reader from a small ring, but never without a word."""
    lost_s = found.recording.lost / found.recording.frequency_hz
    assert lost_s < 0.2 * work_s
    assert found.cpu_s["work"] == approx(work_s, rel=0.1, abs=lost_s + 0.03)
    assert found.cpu_s["in_library"] == approx(0.2, abs=lost_s + 0.03)
    threads = found.threads_in("in_library")
    assert len({thread.pid for thread in threads}) == 2
    assert all(thread.ended_s - thread.started_s > 0.09 for thread in threads)


@pytest.mark.perf_events
def test_a_bound_program_has_one_large_ring_and_is_followed_to_another_cpu(two_cpus):
    found, seen = wander(two_cpus[0], 0.15, *two_cpus)
    mapped = min(seen, key=len)  # On a large machine a roaming ring joins them.
    assert len(mapped) == os.cpu_count()
    assert mapped[-1] > mapped[-2]
    assert_followed(found, 0.3)


@pytest.mark.perf_events
def test_whole_stacks_follow_a_program_from_one_small_ring_to_the_next(two_cpus, monkeypatch):
    """With the plan of an unbound rank on a full node, but only one roaming ring."""
    small_bytes = max(64 * KIB, mmap.PAGESIZE)
    monkeypatch.setattr(budget, "plan_rings", lambda *_, **__: RingPlan(*[small_bytes] * 2, 1))
    found, mapped = wander(two_cpus[0], 0.4, *two_cpus, two_cpus[0])
    small = (small_bytes,) * os.cpu_count()
    if mapped == {small} and os.geteuid():
        pytest.skip("no locked memory is left for a roaming ring")
    assert mapped == {small, (*small, 2 * MIB)}
    assert_followed(found, 1.2)
    whole_s = sum(s for stack, s in found.stacks().items() if stack[:3] == ("work", "deep", "main"))
    assert whole_s > 0.7 * found.cpu_s["work"]


@pytest.mark.perf_events
def test_stacks_that_were_cut_on_other_cpus_get_a_warning(two_cpus, monkeypatch):
    plan = RingPlan(2 * MIB, 256 * KIB)
    monkeypatch.setattr(budget, "plan_rings", lambda *_, **__: plan)
    found, _ = wander(two_cpus[0], 0.4, two_cpus[1])
    assert any("stack w" in warning for warning in found.recording.warnings)


@pytest.mark.perf_events
def test_an_attached_rank_of_a_full_node_is_told_how_to_get_whole_stacks(monkeypatch):
    crowded = node(os.cpu_count(), os.cpu_count(), recorders=4096)._replace(
        page_bytes=mmap.PAGESIZE
    )
    monkeypatch.setattr(budget, "find_node", lambda *_: crowded)
    with running(program("phases"), 100, 0) as process:
        sampler = PerfSampler(process.pid, Settings(calls=True), at_exec=False)
        sampler.stop()
    (warning,) = sampler.method.warnings
    assert "bytes of each stack" in warning
    assert "bind each rank" in warning


@pytest.mark.perf_events
@pytest.mark.parametrize("overflows", [False, True])
def test_a_loss_that_the_kernel_never_gets_to_report_is_noticed(overflows, monkeypatch):
    """The reader sleeps until the program has ended, so no record follows the lost ones."""
    monkeypatch.setattr(PerfSampler, "_read_interval_s", lambda self: 3600)
    if overflows:
        monkeypatch.setattr(budget, "plan_rings", lambda *_, **__: RingPlan(*[mmap.PAGESIZE] * 2))
    with running(program("phases"), 100, 0) as process:
        sampler = PerfSampler(process.pid, Settings(10_000, work=False), at_exec=False)
        wait_for_cpu(process.pid, procfs.process_cpu_ns(process.pid) / 1e9 + 0.2)
    events = sampler.stop().events
    assert any(isinstance(event, Lost) for event in events) == overflows
    assert any("may be lost" in warning for warning in sampler.method.warnings) == overflows


@pytest.mark.perf_events
def test_rings_and_backlog_keep_to_a_cgroups_memory_limit():
    code = f"""
from profile_codelet.profiler.sampling.sources.perf import _ring
from tests.support.sampled import launched
real = _ring.RingReader
_ring.RingReader = lambda *arguments: print(arguments[1]) or real(*arguments)
with launched("{require("true")}", calls=True):
    spans = [line.split()[0].split("-") for line in open("/proc/self/maps") if "[perf_e" in line]
print(sum(int(end, 16) - int(start, 16) for start, end in spans))"""
    with limited_group(memory_bytes=160 * MIB) as inside:
        output = subprocess.check_output([*inside, sys.executable, "-c", code], cwd=ROOT)
    *_, backlog_bytes, mapped_bytes = map(int, output.split())
    assert backlog_bytes == 10 * MIB
    assert 0 < mapped_bytes <= 20 * MIB
