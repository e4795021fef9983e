"""What compilers make of loops that count their own work, against what the profiler finds."""

import functools
import platform

import pytest
from pytest import approx

from tests.benchmarks.work_scores import score_profile, shares_pct
from tests.support.callgrind import count_exactly
from tests.support.cli import record_json
from tests.support.counted_work import (
    AS_WRITTEN,
    assert_is_counted,
    counting_kernels,
    function_work,
    loop_figures,
    loop_work,
    record_counted,
)
from tests.support.exports import marked_loop
from tests.support.programs import build

pytestmark = pytest.mark.perf_events

COUNTED = (
    "short_rows", "counted_down", "pointer", "columns", "triangle", "sparse_rows", "calling",
    "branch_on_counter", "counted_chase", "growing_rows",
)  # fmt: skip
UNCOUNTED = {"chase": "no counter", "search": "ends on its data"}
IN_EVERY_BUILD = ("short_rows", "counted_down", "pointer", "calling")
# A sample holds nothing below the stack pointer.
NO_RED_ZONE = ("-mno-red-zone",) if platform.machine() == "x86_64" else ()


def function_of(kernel):
    return "short_callee" if kernel == "calling" else kernel


@pytest.fixture(scope="module")
def as_written(tmp_path_factory):
    @functools.cache
    def record(compiler):
        program = counting_kernels("-O2", *AS_WRITTEN[compiler], compiler=compiler)
        path = tmp_path_factory.mktemp("work") / "run.profile"
        return record_counted(path, program, 0.3, *COUNTED, *UNCOUNTED, "brief")

    return record


@pytest.mark.parametrize("kernel", COUNTED)
@pytest.mark.parametrize("compiler", AS_WRITTEN)
def test_trips_iterations_and_flops(as_written, compiler, kernel):
    profile, truths = as_written(compiler)
    # Its long rows get most samples, and their mean is a third above that of all.
    tolerance = 0.15 if kernel in ("triangle", "growing_rows") else 0.05
    # Trials that fall into step with the entries meet its branch unevenly.
    of_flops = 0.12 if kernel == "branch_on_counter" else 0.05
    assert_is_counted(loop_work(profile, function_of(kernel)), truths[kernel], tolerance, of_flops)


@pytest.mark.parametrize(("kernel", "reason"), UNCOUNTED.items())
@pytest.mark.parametrize("compiler", AS_WRITTEN)
def test_a_loop_that_ends_on_data_has_a_reason_and_no_count(as_written, compiler, kernel, reason):
    work = loop_work(as_written(compiler)[0], kernel)
    assert (work.trips, work.iterations, work.cycles_per_iteration) == (None, None, None)
    assert reason in work.unknown


@pytest.mark.parametrize("compiler", AS_WRITTEN)
def test_samples_in_different_calls_give_no_false_rate(as_written, compiler):
    profile, truths = as_written(compiler)
    work = loop_work(profile, "brief")
    assert work.trips == truths["brief"].trips
    if work.iterations is None:
        assert "too short to time" in work.unknown
        assert function_work(profile, "brief").flops is None
    else:
        assert work.iterations == approx(truths["brief"].iterations, rel=work.error_pct / 50)


@pytest.mark.parametrize(
    ("kernel", "pattern", "stride_bytes", "footprint_bytes"),
    [
        ("pointer", "contiguous", 8, 100_000 * 8),
        ("counted_down", "contiguous", -8, 2500 * 8),
        ("columns", "strided", 500 * 8, 500 * 500 * 8),
        ("chase", "chase", None, 4 << 20),
        ("counted_chase", "chase", None, 4 << 20),
    ],
)
def test_strides_and_footprints(as_written, kernel, pattern, stride_bytes, footprint_bytes):
    work = loop_work(as_written("gcc")[0], kernel)
    assert [(it.pattern, it.stride_bytes) for it in work.body.arrays] == [(pattern, stride_bytes)]
    assert work.footprint_bytes == approx(footprint_bytes, rel=0.05 if stride_bytes else 0.4)


def test_rates_and_cycles_follow_from_the_row_s_time(as_written):
    profile, _ = as_written("gcc")
    row = loop_figures(profile, "pointer")
    work, cpu_s = row.work, row.inclusive_pct / 100 * profile.runs[0].cpu_s
    assert work.bytes == approx(8 * work.iterations)
    assert (work.gflops, work.gb_per_s) == approx((work.flops / cpu_s / 1e9, 8 * work.gflops))
    # Each addition waits for the last, which takes a core from 2 to 6 cycles.
    assert 1.2 < work.cycles_per_iteration < 15


@pytest.mark.parametrize(
    ("compiler", "flags"), [("gcc", "-O0"), ("gcc", "-O3 -march=native"), ("clang", "-O3")]
)
def test_flops_do_not_depend_on_the_build(tmp_path, compiler, flags):
    """Spilled counters; vectors behind a test for overlap; unrolled bodies with remainders."""
    program = counting_kernels(*flags.split(), *NO_RED_ZONE, compiler=compiler)
    profile, truths = record_counted(tmp_path / "run.profile", program, 0.3, *IN_EVERY_BUILD)
    found = {name: function_work(profile, function_of(name)).flops for name in truths}
    assert found == approx({name: truth.flops for name, truth in truths.items()}, rel=0.1)


def test_openmp_chunks_add_up(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    program = counting_kernels("-O2", "-fopenmp")
    profile, truths = record_counted(tmp_path / "run.profile", program, 0.3, "parallel")
    assert_is_counted(loop_work(profile, "parallel"), truths["parallel"])


def test_regions_count_by_their_passes_and_not_by_their_time(tmp_path):
    program = build("work/regions.c", "-g", "-O2", *AS_WRITTEN["gcc"])
    profile, truths = record_counted(tmp_path / "run.profile", program, 0.8)
    assert_is_counted(loop_work(profile, "regions"), truths["regions"])


def test_a_long_run_keeps_only_some_registers_and_counts_all(tmp_path):
    command = (counting_kernels(), 0.8, "short_rows", "calling")
    options = ("--frequency", 8000)
    profile, truths = record_counted(tmp_path / "run.profile", *command, options=options)
    for kernel, truth in truths.items():
        assert_is_counted(loop_work(profile, function_of(kernel)), truth)


def test_every_hot_loop_of_a_vectorised_stencil_against_callgrind(tmp_path):
    program = build("work/stencil.c", "-g", "-O3", *NO_RED_ZONE)
    counts = count_exactly(tmp_path, program)
    options = ("--frequency", 4000)
    profile, _ = record_counted(tmp_path / "run.profile", program, options=options)
    scores = score_profile(profile, counts)
    assert len(scores) >= 2
    for figure in ("trips", "iterations", "flops", "bytes"):
        assert shares_pct(scores, figure)["right"] > 80, figure


def test_the_unrolled_rounds_of_a_hash_are_analysed_to_the_end(tmp_path):
    rows = record_json(tmp_path, build("work/hash_rounds.c", "-O2", "-g"))["rows"]
    (loop,) = (it for it in rows if it["kind"] == "loop" and it["function"] == "hash")
    assert loop["runs"][0]["work"]["trips"] == pytest.approx(200_000, rel=0.05)


def test_a_way_out_that_is_never_taken_costs_the_inner_loop_no_entries(tmp_path):
    source = "work/guarded_nest.c"
    export = record_json(tmp_path, build(source, "-Os", "-g"))
    work = marked_loop(export, source, "inner")["runs"][0]["work"]
    assert work["iterations"] == approx(int(export["process"].stdout), rel=0.1)
