"""Every way of getting a profile gives the work, and every way of combining profiles keeps it."""

import subprocess
import sys

import pytest
from pytest import approx

from profile_codelet.drivers.profiles import open_profile
from profile_codelet.drivers.saved import combined_profile
from profile_codelet.profiler.storage.profile_file import load_profile
from tests.benchmarks.work_scores import codelet_errors
from tests.support.cli import run_cli
from tests.support.counted_work import (
    Truth,
    assert_is_counted,
    counting_kernels,
    function_work,
    loop_figures,
    loop_work,
    record_counted,
    truths_in,
)
from tests.support.sampled import BOTH_SAMPLERS, wait_for_cpu
from tests.support.tools import FIXTURES, require

NUMBA_SCRIPT = FIXTURES / "work" / "counted.py"


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    """The path and the truths of each."""
    paths = [tmp_path_factory.mktemp("work") / "run.profile" for _ in range(2)]
    return [
        (path, record_counted(path, counting_kernels(), seconds, "pointer", "counted_down")[1])
        for path, seconds in zip(paths, (0.5, 0.3), strict=True)
    ]


@BOTH_SAMPLERS
def test_both_samplers_without_privileges(tmp_path, sampler):
    command, options = (counting_kernels(), 1, "counted_down"), ("--sampler", sampler)
    path = tmp_path / "run.profile"
    profile, truths = record_counted(path, *command, options=options, unprivileged=True)
    assert_is_counted(loop_work(profile, "counted_down"), truths["counted_down"])


def test_no_work(tmp_path):
    command = counting_kernels(), 0.2, "pointer"
    profile, _ = record_counted(tmp_path / "run.profile", *command, options=["--no-work"])
    assert {row.runs[0].work for row in profile.rows} == {None}


def test_attaching_counts_the_part_that_was_seen(tmp_path):
    with subprocess.Popen([counting_kernels(), "60", "pointer"]) as target:
        try:
            wait_for_cpu(target.pid, 0.1)
            run_cli("record", "--pid", target.pid, "--seconds", 1.2, "-o", tmp_path / "run.profile")
        finally:
            target.kill()
    work = loop_work(load_profile(tmp_path / "run.profile"), "pointer")
    assert work.trips == 100_000
    assert 1.2 < work.cycles_per_iteration < 15


@pytest.mark.perf_events
@pytest.mark.parametrize("options", ["--call-graph=dwarf,4096", "--user-regs"])
def test_perf_data_with_registers(tmp_path, options):
    command = [require("perf"), "record", "-N", "-F", "997", "--no-bpf-event", "-e", "cpu-clock"]
    command += [options, "-o", tmp_path / "perf.data", "--", counting_kernels(), "0.5", "pointer"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    work = loop_work(open_profile(tmp_path / "perf.data"), "pointer")
    assert_is_counted(work, truths_in(done.stdout)["pointer"])


def test_numba_under_record(tmp_path):
    profile, truths = record_counted(tmp_path / "run.profile", sys.executable, NUMBA_SCRIPT)
    assert function_work(profile, "decay").flops == approx(truths["decay"].flops, rel=0.15)


def test_numba_in_a_profiled_block(tmp_path):
    command = [sys.executable, NUMBA_SCRIPT, tmp_path / "run.profile"]
    truths = truths_in(subprocess.check_output(command, text=True))
    work = function_work(load_profile(tmp_path / "run.profile"), "decay")
    assert work.flops == approx(truths["decay"].flops, rel=0.15)


@pytest.mark.perf_events
@pytest.mark.parametrize("implementation", ["c", "numba"])
def test_a_codelet_s_flops(tmp_path, implementation):
    options = ("--impl", implementation, "--seconds", 1, "-o", tmp_path / "run.profile")
    # A rare tile is counted only if it gets enough samples, and the common one depends on that.
    run_cli("cache_block_conv_fp", *options, "--frequency", 3000, check=True)
    errors = codelet_errors(load_profile(tmp_path / "run.profile"))
    assert (errors.flops, errors.gflops) == approx((0, 0), abs=0.15)


def test_merged_ranks_add_up(two_runs):
    merged = combined_profile([path for path, _ in two_runs], merge=True, window=None)
    both = Truth(*map(sum, zip(*(truths["pointer"] for _, truths in two_runs), strict=True)))
    assert_is_counted(loop_work(merged, "pointer"), both)


def test_a_rank_without_work_leaves_no_sum_that_passes_for_the_whole(two_runs, tmp_path):
    command = counting_kernels(), 0.3, "pointer"
    record_counted(tmp_path / "run.profile", *command, options=["--no-work"])
    merged = combined_profile([two_runs[0][0], tmp_path / "run.profile"], merge=True, window=None)
    work = loop_work(merged, "pointer")
    assert (work.trips, work.iterations, work.flops) == (100_000, None, None)
    assert "some of the runs" in work.unknown


def test_repeats_add_up(tmp_path):
    path = tmp_path / "run.profile"
    done = run_cli("record", "--repeat", 2, "-o", path, "--", counting_kernels(), 0.3, "pointer")
    each = [truths_in(line)["pointer"] for line in done.stdout.splitlines()]
    both = Truth(*map(sum, zip(*each, strict=True)))
    assert_is_counted(loop_work(load_profile(path), "pointer"), both)


def test_a_comparison_keeps_each_run_s_own(two_runs):
    compared = combined_profile([path for path, _ in two_runs], merge=False, window=None)
    for run, (_, truths) in enumerate(two_runs):
        assert_is_counted(loop_work(compared, "pointer", run), truths["pointer"])


def test_windows_share_a_loop_s_work_by_when_it_ran(two_runs):
    path, _ = two_runs[0]
    profile = load_profile(path)
    row = loop_figures(profile, "pointer")
    active = [index for index, cpu_s in enumerate(row.timeline_s) if cpu_s]
    middle = active[len(active) // 3]
    cut_s = middle * profile.runs[0].trace.recording.slice_s
    windows = (0, cut_s - 1e-6), (cut_s + 1e-6, 1e9)
    early, late = (loop_work(combined_profile([path], False, it), "pointer") for it in windows)
    assert early.iterations + late.iterations == approx(row.work.iterations, rel=0.06)
    share = sum(row.timeline_s[:middle]) / sum(row.timeline_s)
    assert early.iterations / row.work.iterations == approx(share, abs=0.15)
    assert early.error_pct > row.work.error_pct
    assert early.trips == late.trips == 100_000
    assert early.body == late.body == row.work.body
