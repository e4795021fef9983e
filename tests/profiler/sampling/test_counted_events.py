"""Page faults and further events, for each row."""

import os
import subprocess

import pytest
from pytest import approx

import profile_codelet
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.recording import EVENT_PREFIX, PAGE_FAULTS
from profile_codelet.profiler.sampling.sources.perf import counted, cycles, multiplexing
from profile_codelet.profiler.sampling.sources.perf import sampler as perf
from profile_codelet.profiler.sampling.sources.perf.counted import FAULT_PERIOD, CountedEvent
from profile_codelet.profiler.sampling.sources.perf.event_names import (
    Selector,
    find_selectors,
    name_of,
    split_names,
)
from tests.support.cli import record_json, run_cli
from tests.support.exports import report_json
from tests.support.sampled import Totals, attached, program, running, sample
from tests.support.tools import require
from tests.support.trees import write_tree

ROUNDS = 12
FAULTS = ROUNDS * 4096  # In each of three functions.


def by_function(export, field, kind="function"):
    rows = (row for row in export["rows"] if row["kind"] == kind)
    return {row["function"]: row["runs"][0][field] for row in rows}


def amount_in(found, amount, name):
    return sum(it.value for it in found.recording.amounts[amount] if found.names[it.frame] == name)


@pytest.mark.perf_events
@pytest.mark.parametrize("options", [(), ("--calls",)], ids=str)
def test_faults_are_charged_to_the_code_that_touches_the_pages(tmp_path, options):
    export = record_json(
        tmp_path, program("fresh_pages"), ROUNDS, options=options, unprivileged=True
    )
    faults = by_function(export, "page_faults")
    assert [faults[name] for name in ("alone", "left", "right")] == approx([FAULTS] * 3, rel=0.1)
    assert by_function(export, "page_faults", "loop")["alone"] == faults["alone"]
    assert faults["compute"] == faults["[kernel]"] == 0
    assert set(by_function(export, "events").values()) == {None}


@pytest.mark.perf_events
def test_their_samples_are_no_time_and_no_states(monkeypatch):
    monkeypatch.setattr(counted, "FAULT_PERIOD", 23)
    with running(program("fresh_pages"), 100_000) as process, attached(process.pid) as session:
        session.wait(0.6)
        capture = session.finish()
        found = Totals(capture)
    hits = sum(it.hits for it in found.recording.samples)
    assert (
        hits
        < 1.1 * 997 * found.total_s
        < sum(amount_in(found, PAGE_FAULTS, it) for it in ("left", "right", "alone")) / 23
    )
    assert sum(len(burst.states) for burst in capture.states.bursts) == hits


@pytest.mark.parametrize("options", [("--sampler", "fallback"), ("--no-work",)], ids=str)
def test_they_are_unknown_where_they_are_not_sampled(tmp_path, options):
    export = record_json(tmp_path, program("fresh_pages"), 3, options=options)
    assert set(by_function(export, "page_faults").values()) == {None}


@pytest.mark.perf_events
def test_without_descriptors_faults_are_unknown_and_events_refused(monkeypatch):
    monkeypatch.setattr(perf, "spare_descriptors", lambda wanted: 0)
    assert PAGE_FAULTS not in sample(program("fresh_pages"), 1).recording.amounts
    with pytest.raises(UserError, match="ulimit -n"):
        sample(program("fresh_pages"), 1, events=("faults",))


@pytest.mark.perf_events
def test_further_events_are_counted_under_the_names_given(tmp_path):
    options = ("--event", "minor-faults,major-faults", "--event", "task-clock:u")
    export = record_json(
        tmp_path, program("fresh_pages"), ROUNDS, options=options, unprivileged=True
    )
    events = by_function(export, "events")
    assert events["alone"]["minor-faults"] == approx(FAULTS, rel=0.1)
    assert events["alone"]["major-faults"] == events["compute"]["minor-faults"] == 0
    assert events["compute"]["task-clock:u"] == approx(ROUNDS * 0.01e9, rel=0.3)


@pytest.mark.perf_events
def test_a_block_takes_events_and_can_go_without_work():
    import mmap

    with profile_codelet.profile(events="faults", work=False) as block:
        for _ in range(20):
            with mmap.mmap(-1, 1000 * mmap.PAGESIZE) as pages:
                pages.madvise(mmap.MADV_NOHUGEPAGE)
                pages[:: mmap.PAGESIZE] = bytes(1000)
    recording = block.result.profile.runs[0].trace.recording
    faults = sum(it.value for it in recording.amounts[EVENT_PREFIX + "faults"])
    assert faults == approx(20_000, abs=2000 + FAULT_PERIOD * os.cpu_count())
    assert recording.work is None
    with pytest.raises(UserError, match="must be names"):
        profile_codelet.profile(events=[3])


@pytest.mark.perf_events
@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--event", "cache-mises"), "did you mean cache-misses"),
        (("--event", ""), "there is no event ''"),
        (("--event", "cs"), "happens in the kernel"),
        (("--event", "cycles:k"), "user mode only"),
        (("--event", "sched:sched_switch"), "tracepoint"),
        (("--event", "no_such_unit/event=1/"), "has no unit no_such_unit"),
        (("--event", "software/config=999/"), "this machine lacks"),
        (("--event", "faults", "--sampler", "fallback"), "fallback"),
    ],
)
def test_an_event_that_cannot_be_had_is_refused_before_the_program_starts(tmp_path, options, words):
    done = run_cli("record", *options, "--", "touch", tmp_path / "ran")
    assert done.returncode == 2
    assert words in " ".join(done.stderr.split())
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["instructions", "LLC-load-misses", "r01c2"])
def test_a_machine_without_counters_says_so(name, monkeypatch):
    monkeypatch.setattr(cycles, "counts_cycles", lambda: False)
    with pytest.raises(UserError, match="no hardware counters"):
        counted.counted_events([name], 997)


@pytest.mark.perf_events
@pytest.mark.parametrize("share", [1, 0.25, 0])
def test_an_event_that_had_a_counter_for_a_part_of_the_time_is_scaled(share, monkeypatch):
    """A software event stands in for it, so its samples are all there and the result too high."""
    real_running_ns, real_add, shared = (
        multiplexing.running_ns,
        multiplexing.CounterShares.add,
        set(),
    )

    def add(self, amount, event, reference):
        if amount != PAGE_FAULTS:
            shared.add(event)
            real_add(self, amount, event, reference)

    monkeypatch.setattr(CountedEvent, "needs_counter", True)
    monkeypatch.setattr(multiplexing.CounterShares, "add", add)
    monkeypatch.setattr(
        multiplexing, "running_ns", lambda it: real_running_ns(it) * (share if it in shared else 1)
    )
    found = sample(program("fresh_pages"), ROUNDS, events=("faults",))
    warnings = " ".join(found.recording.warnings)
    if share:
        assert amount_in(found, EVENT_PREFIX + "faults", "alone") == approx(FAULTS / share, rel=0.1)
        assert ("scaled up" in warnings) == (share < 1)
    else:
        assert EVENT_PREFIX + "faults" not in found.recording.amounts
        assert "No counter was free for faults" in warnings


@pytest.mark.perf_events
def test_the_further_events_of_a_perf_data_are_read(tmp_path):
    events = "cpu-clock,page-faults/period=101/u,minor-faults/period=101/u"
    command = [require("perf"), "record", "-qN", "--no-bpf-event", "-e", events, "-o", "perf.data"]
    subprocess.run([*command, program("fresh_pages"), "4"], cwd=tmp_path, check=True)
    export = report_json(tmp_path, tmp_path / "perf.data")
    assert by_function(export, "page_faults")["alone"] == approx(4 * 4096, rel=0.1)
    assert by_function(export, "events")["alone"] == {"minor-faults": approx(4 * 4096, rel=0.1)}


@pytest.fixture
def devices(tmp_path):
    """Two kinds of core, and a memory controller."""
    files = {"imc/type": "20", "imc/cpumask": "0", "imc/events/reads": "event=1"}
    for unit, number, cpus in (("cpu_core", 4, "0-1"), ("cpu_atom", 10, "2")):
        files |= {f"{unit}/type": str(number), f"{unit}/cpus": cpus}
        files |= {f"{unit}/format/event": "config:0-7,32-35", f"{unit}/format/umask": "config:8-15"}
        files |= {f"{unit}/format/inv": "config:23", f"{unit}/format/ldlat": "config1:0-15"}
    files |= {"cpu_core/events/mem-loads": "event=0xcd,umask=0x1,ldlat=3"}
    files |= {"cpu_core/events/mem-loads.unit": "loads"}
    write_tree(tmp_path, {name: f"{text}\n" for name, text in files.items()})
    return tmp_path


LARGE, SMALL = frozenset({0, 1}), frozenset({2})


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("faults", [Selector(1, 2)]),
        ("Branches", [Selector(0, 4 << 32 | 4, cpus=LARGE), Selector(0, 10 << 32 | 4, cpus=SMALL)]),
        ("r1c2", [Selector(4, 0x1C2, cpus=LARGE), Selector(10, 0x1C2, cpus=SMALL)]),
        ("mem-loads", [Selector(4, 0x1CD, (3, 0), LARGE)]),
        ("cpu_core/mem-loads/u", [Selector(4, 0x1CD, (3, 0), LARGE)]),
        ("cpu_atom/event=0x1a2,umask=3,inv/", [Selector(10, 0x1008003A2, cpus=SMALL)]),
    ],
)
def test_names_select_what_linux_defines_for_them(devices, name, expected):
    assert find_selectors(name, devices) == expected


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("reads", "whole socket"),
        ("mem-load", "did you mean mem-loads"),
        ("cpu_core/mem-load/", "did you mean cpu_core/mem-loads/"),
        ("cpu_core/umask=256/", "umask can't be 256"),
        ("cpu_core/umask=x/", "umask can't be x"),
    ],
)
def test_a_wrong_name_is_explained(devices, name, words):
    with pytest.raises(UserError, match=words):
        find_selectors(name, devices)


@pytest.mark.parametrize(
    ("name", "kind", "config"),
    [
        ("L1-dcache-load-misses", 3, 0x10000),
        ("LLC-stores", 3, 0x102),
        ("dTLB-prefetch-misses", 3, 0x10203),
        ("stalled-cycles-backend", 0, 8),
        ("cgroup-switches", 1, 11),
        ("r1c2", 4, 0x1C2),
    ],
)
def test_names_and_numbers_lead_to_each_other(tmp_path, name, kind, config):
    assert find_selectors(name, tmp_path) == [Selector(kind, config)]
    assert name_of(kind, config) == name


def test_a_list_is_split_outside_slashes():
    assert split_names("a, cpu/event=1,umask=2/u,b") == ["a", "cpu/event=1,umask=2/u", "b"]
