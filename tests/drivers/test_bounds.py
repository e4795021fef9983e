"""From a recording to its bounds, with the real probe."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from profile_codelet.drivers.ceilings import SWITCH_VARIABLE
from profile_codelet.drivers.saved import combined_profile
from profile_codelet.profiler.machine.quick.room import buffer_bytes
from profile_codelet.profiler.machine.quick.store import load_quick_probes
from profile_codelet.profiler.storage.profile_file import load_profile
from profile_codelet.profiler.system.cpu import describe_cpu
from tests.support.bounds import hottest_loop, kernels
from tests.support.cgroups import limited_group
from tests.support.cli import run_cli

BOUNDS = ("core", "dependency", "branches", "calls", "cache", "memory", "memory_latency")
SECONDS = 0.4
TRUSTING_COMMAND = """
import runpy
from tests.support.bounds import trusting_any_machine
with trusting_any_machine():
    runpy.run_module("profile_codelet", run_name="__main__")
"""


def run_trusting(*arguments, cache=None):
    """The command, with a probe that is taken however busy the machine is."""
    env = {**os.environ, SWITCH_VARIABLE: "1", **({"XDG_CACHE_HOME": str(cache)} if cache else {})}
    command = [sys.executable, "-c", TRUSTING_COMMAND, *map(str, arguments)]
    done = subprocess.run(command, env=env, cwd=Path(__file__).parents[2], capture_output=True)
    assert done.returncode == 0, done.stderr


def beyond_caches_mib():
    return buffer_bytes(describe_cpu(), 1) >> 20


def bound_of(profile, function, run=0):
    figures = hottest_loop(profile, function, run).runs[run]
    return figures.bound, figures.bound_reason


def assert_is_bound(profile, function, run=0):
    bound, reason = bound_of(profile, function, run)
    # A neighbour may take the last cache, or the memory's bandwidth after the probe.
    allowed = {"cache": ("cache", "memory", None), "memory": ("memory", None)}
    assert bound in allowed.get(function, (function,)), reason
    assert bound or "for its data from" in reason


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bounds")
    command = [kernels(), SECONDS, beyond_caches_mib(), *BOUNDS]
    run_trusting("record", "-o", folder / "run.profile", "--", *command, cache=folder)
    return folder / "run.profile"


@pytest.mark.parametrize("bound", BOUNDS)
def test_each_kernel_has_its_bound(saved, bound):
    profile = load_profile(saved)
    assert profile.runs[0].trace.subject.ceilings.is_quick
    assert_is_bound(profile, bound)


def test_windows_merges_and_comparisons_need_no_kept_probe(saved):
    assert load_quick_probes() == {}
    whole = load_profile(saved)
    merged = combined_profile([saved], merge=True, window=None)
    compared = combined_profile([saved, saved], merge=False, window=None)
    for function in BOUNDS:
        assert bound_of(merged, function)[0] == bound_of(whole, function)[0]
        assert bound_of(compared, function, 1)[0] == bound_of(whole, function)[0]
    recording = whole.runs[0].trace.recording
    timeline_s = hottest_loop(whole, "memory_latency").runs[0].timeline_s
    start_s = recording.slice_s * next(at for at, cpu_s in enumerate(timeline_s) if cpu_s)
    assert_is_bound(combined_profile([saved], False, (start_s, 1e9)), "memory_latency")


@pytest.mark.perf_events
def test_a_loop_that_touches_new_pages_is_bound_by_their_faults(tmp_path):
    run_cli("record", "-o", tmp_path / "run.profile", "--", kernels(), 0.8, 2, "page_faults")
    assert_is_bound(load_profile(tmp_path / "run.profile"), "page_faults")


def test_a_loop_that_waits_for_memory_is_promised_little_from_vectors(tmp_path):
    command = [kernels("-O3"), 1, beyond_caches_mib(), "triad"]
    run_trusting("record", "-o", tmp_path / "run.profile", "--", *command)
    profile = load_profile(tmp_path / "run.profile")
    assert bound_of(profile, "triad")[0] in ("memory", None)
    in_the_core = (it for it in profile.runs[0].diagnosis.findings if it.kind != "memory_bandwidth")
    assert all(it.estimated_gain_pct < 25 for it in in_the_core)


def test_a_codelet_s_threads_are_probed_together(tmp_path):
    options = ("--shape", "2,64,64,28,28,3,3", "--threads", "1,2", "--seconds", 0.5)
    run_trusting("cache_block_conv_bp", *options, "-o", tmp_path / "run.profile")
    profile = load_profile(tmp_path / "run.profile")
    one, two = (run.trace.subject.ceilings.threads for run in profile.runs)
    # On a busy machine the two take turns, and count as one.
    assert (one, set(load_quick_probes())) == (1, {1, two})
    bound, reason = bound_of(profile, "cache_block_conv_bp", 1)
    assert reason
    assert bound in ("core", "cache", None)


def test_a_block_has_kept_ceilings_or_says_why_not(tmp_path):
    script = (
        "import subprocess, sys; from profile_codelet import profile\n"
        "with profile() as run: subprocess.run([sys.argv[1], '0.4', '2', 'dependency'])\n"
        "run.result.save(sys.argv[2])"
    )
    command = [sys.executable, "-c", script, kernels(), tmp_path / "run.profile"]
    subprocess.run(command, env={**os.environ, SWITCH_VARIABLE: "1"}, check=True)
    profile = load_profile(tmp_path / "run.profile")
    ceilings = profile.runs[0].trace.subject.ceilings
    assert load_quick_probes().get(1) == ceilings
    assert (ceilings is None) == any("too busy" in it for it in profile.runs[0].warnings)
    assert_is_bound(profile, "dependency")


def test_no_probe_beside_a_program_that_outlasts_its_recording(tmp_path):
    command = [kernels(), 2, 2, "dependency"]
    run_trusting("record", "--seconds", 0.8, "-o", tmp_path / "run.profile", "--", *command)
    (run,) = load_profile(tmp_path / "run.profile").runs
    assert (run.trace.subject.ceilings, load_quick_probes()) == (None, {})
    assert any("still running" in warning for warning in run.warnings)


def recorded_within(tmp_path, **limit):
    with limited_group(**limit) as inside:
        record = ["record", "-o", tmp_path / "run.profile", "--"]
        command = [*record, kernels(), "0.4", "2", "dependency"]
        run_cli(*command, prefix=inside, env={**os.environ, SWITCH_VARIABLE: "1"}, check=True)
    return load_profile(tmp_path / "run.profile").runs[0]


def test_no_probe_under_a_cpu_quota_that_would_hold_it_back(tmp_path):
    warnings = recorded_within(tmp_path, cpus=0.6).warnings
    assert any("not measured: the CPU quota of 0.6" in warning for warning in warnings)


def test_the_probe_does_not_get_the_recorder_killed_in_a_small_container(tmp_path):
    run = recorded_within(tmp_path, memory_bytes=120 << 20)
    assert run.trace.subject.ceilings or any("not measured" in it for it in run.warnings)


def test_a_rank_takes_no_probe(tmp_path, monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "1")
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    run_trusting("record", "-o", tmp_path / "{rank}.profile", "--", kernels(), 0.3, 2, "core")
    subject = load_profile(tmp_path / "1.profile").runs[0].trace.subject
    assert (subject.ceilings, load_quick_probes()) == (None, {})
    assert subject.clock_ghz > 0
