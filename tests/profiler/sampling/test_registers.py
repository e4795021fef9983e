"""What each source gives the measuring of work: registers, stacks, and gaps of many lengths."""

import os
import statistics
import subprocess
from itertools import pairwise

import pytest
from pytest import approx

from profile_codelet.profiler.isa.registers import HOST
from profile_codelet.profiler.sampling.batch import Samples
from profile_codelet.profiler.sampling.pipeline import Pipeline
from profile_codelet.profiler.sampling.settings import WORK_STACK_BYTES
from profile_codelet.profiler.sampling.sources.perf import attributes, cycles
from profile_codelet.profiler.sampling.sources.perf import sampler as perf
from profile_codelet.profiler.sampling.sources.perf_data.reader import open_perf_data
from profile_codelet.profiler.sampling.sources.ptrace.pauses import draw_pause_s
from tests.support.sampled import BOTH_SAMPLERS, program, sample
from tests.support.tools import require


@pytest.fixture
def fed(monkeypatch):
    """All the samples that reach a pipeline, and its method."""

    class Fed:
        samples, method = Samples(), None

    def feed(self, batch, real_feed=Pipeline.feed):
        Fed.samples.extend(batch.samples)
        Fed.method = self._method
        real_feed(self, batch)

    monkeypatch.setattr(Pipeline, "feed", feed)
    return Fed


def on_one_cpu(*command):
    return "taskset", "-c", min(os.sched_getaffinity(0)), *command


def program_counters(samples):
    return [memoryview(each).cast("Q")[-1] if each else None for each in samples.registers]


@BOTH_SAMPLERS
def test_samples_carry_the_registers_at_their_address_and_the_top_of_the_stack(sampler, fed):
    found = sample(program("phases"), 0.4, 0, sampler=sampler)
    assert fed.method.work
    assert program_counters(fed.samples) == list(fed.samples.address)
    stacks = map(bytes.__add__, fed.samples.stack, fed.samples.stack_rest)
    assert 256 < statistics.median(map(len, stacks)) <= WORK_STACK_BYTES
    assert found.cpu_s["early"] == approx(0.4, abs=0.04)
    assert not found.recording.has_stacks


@BOTH_SAMPLERS
def test_without_work_they_carry_neither(sampler, fed):
    sample(program("phases"), 0.2, 0, sampler=sampler, work=False)
    assert (fed.method.work, fed.method.timers) == (False, 1)
    assert {*fed.samples.registers, *fed.samples.stack} == {b""}


@pytest.mark.perf_events
def test_two_timers_share_the_frequency_and_leave_gaps_of_every_length(fed):
    found = sample(*on_one_cpu(program("phases"), 1, 0))
    assert fed.method.timers == len(set(fed.samples.event_id[-100:])) == 2
    assert sum(it.hits for it in found.recording.samples) == approx(997, rel=0.1)
    gaps_ms = [(later - earlier) / 1e6 for earlier, later in pairwise(fed.samples.time_ns)]
    assert {int(4 * gap_ms) for gap_ms in gaps_ms} >= set(range(8))
    if fed.method.event == "cpu-clock":
        short_ns, long_ns = sorted(set(fed.samples.weight_ns))
        assert 1e9 / (2 * short_ns) + 1e9 / (2 * long_ns) == approx(997)
        assert long_ns / short_ns == approx(1.07, abs=0.005)


@pytest.mark.perf_events
@pytest.mark.parametrize("has_counters", [False, True])
def test_cycles_take_a_second_counter_only_if_it_is_free(has_counters, fed, monkeypatch):
    """The CPU clock stands in for them, as in test_cycles.py."""
    monkeypatch.setattr(cycles, "counts_cycles", lambda: True)
    monkeypatch.setattr(cycles, "has_counters", lambda count: has_counters)
    monkeypatch.setattr(cycles, "hybrid_configs", dict)
    monkeypatch.setattr(attributes, "TYPE_HARDWARE", attributes.TYPE_SOFTWARE)
    sample(program("phases"), 0.5, 0)
    assert (fed.method.event, fed.method.timers) == ("cycles", 1 + has_counters)
    assert statistics.median(fed.samples.weight_ns) == approx(1e6, rel=0.15)


@pytest.mark.perf_events
def test_without_descriptors_one_timer_does_the_work(fed, monkeypatch):
    monkeypatch.setattr(perf, "spare_descriptors", lambda wanted: 0)
    found = sample(program("phases"), 0.3, 0)
    assert (fed.method.work, fed.method.timers) == (True, 1)
    assert found.cpu_s["early"] == approx(0.3, abs=0.03)


@pytest.mark.parametrize("mean_s", [1 / 5000, 1 / 997, 1 / 199, 1])
def test_the_fallbacks_short_pauses_keep_the_mean(mean_s):
    pauses_s = [draw_pause_s(mean_s, with_short_ones=True) for _ in range(20_000)]
    assert statistics.fmean(pauses_s) == approx(mean_s, rel=0.03)
    assert 0.15e-3 <= min(pauses_s) < 0.22e-3


@pytest.mark.perf_events
@pytest.mark.parametrize(
    ("options", "has_registers", "has_stack"),
    [
        (("--call-graph", "dwarf"), True, True),
        (("--call-graph", "dwarf", "--raw-samples", "-e", "cpu-clock,page-faults"), True, True),
        (("--user-regs", "-g"), True, False),
        (("--user-regs=sp",), False, False),
        ((), False, False),
    ],
    ids=str,
)
def test_a_perf_data_gives_registers_if_it_has_them_all(
    tmp_path, fed, options, has_registers, has_stack
):
    path = tmp_path / "perf.data"
    command = [require("perf"), "record", "-qN", "--no-bpf-event", *options, "-o", path]
    subprocess.run([*command, program("phases"), "0.1", "0"], check=True, capture_output=True)
    with open_perf_data(path) as (capture, _):
        assert capture.recording.lost == 0
        assert fed.method.work == (capture.states is not None) == has_registers
    found = sum(
        map(int.__eq__, fed.samples.address, (pc or 0 for pc in program_counters(fed.samples)))
    )
    assert found > 0.5 * len(fed.samples) if has_registers else not found
    assert any(fed.samples.stack) == has_stack
    assert set(map(len, fed.samples.registers)) <= {0, 8 * len(HOST.perf_numbers)}


@pytest.mark.perf_events
def test_the_registers_of_another_architecture_are_not_read(tmp_path, fed):
    path, machine = tmp_path / "perf.data", os.uname().machine.encode()
    command = [require("perf"), "record", "-qN", "--no-bpf-event", "--user-regs", "-o", path]
    subprocess.run([*command, program("phases"), "0.05", "0"], check=True, capture_output=True)
    path.write_bytes(path.read_bytes().replace(machine + b"\0", machine[::-1] + b"\0"))
    with open_perf_data(path) as (capture, _):
        assert capture.states is None
    assert set(fed.samples.registers) == {b""}
