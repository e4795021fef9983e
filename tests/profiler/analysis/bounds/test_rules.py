"""Real machine code with stated work on a made-up machine, so that each verdict is certain."""

import math
from dataclasses import replace

import pytest

from profile_codelet.profiler.analysis.bounds import rows
from profile_codelet.profiler.analysis.bounds.evidence import Evidence
from profile_codelet.profiler.analysis.bounds.rows import with_bounds
from profile_codelet.profiler.analysis.bounds.rules import judge
from profile_codelet.profiler.analysis.cost.mca import PROGRAM_VARIABLE
from profile_codelet.profiler.analysis.cost.pace import WINDOW_LIMIT
from profile_codelet.profiler.analysis.cost.sampled_loops import LoopCosts
from profile_codelet.profiler.analysis.findings.diagnosis import diagnose
from profile_codelet.profiler.model.diagnosis import Processor
from profile_codelet.profiler.model.work import ArrayAccess, LoopBody, Work
from profile_codelet.profiler.storage.profile_file import load_profile
from tests.support import programs
from tests.support.bounds import CEILINGS, KIB, MIB, for_threads, hottest_loop, kernels
from tests.support.cli import run_cli

NAMES = ("core", "dependency", "branches", "calls", "memory", "memory_latency", "triad")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("bounds") / "run.profile"
    run_cli("record", "--no-work", "-o", path, "--", kernels(), 0.2, 16, *NAMES)
    return load_profile(path)


@pytest.fixture(autouse=True)
def generic_core(monkeypatch):
    monkeypatch.setenv(PROGRAM_VARIABLE, "")


def stream(size_bytes, moved_bytes=64, stores=False, reuse_bytes=None):
    return ArrayAccess(
        "contiguous", moved_bytes, moved_bytes, moved_bytes, True, stores, size_bytes, reuse_bytes
    )


def scattered(size_bytes, pattern="indirect"):
    return ArrayAccess(pattern, None, 8, 64, True, False, size_bytes)


def work(cycles, *arrays, data_branches=0, calls=0, **fields):
    body = LoopBody(8, calls, data_branches, 0, 0, arrays)
    footprint_bytes = sum(array.range_bytes or 0 for array in arrays) or None
    counted = {"trips": 1e6, "iterations": 1e8, "error_pct": 3} if cycles else {}
    return Work(
        cycles_per_iteration=cycles, footprint_bytes=footprint_bytes, body=body, **counted | fields
    )


def judged(profile, function, its_work, ceilings=CEILINGS, threads=1):
    """The profile with that work in the function's hottest loop, and the loop's figures."""
    run, row = profile.runs[0], hottest_loop(profile, function)
    subject = replace(run.trace.subject, ceilings=ceilings, clock_ghz=2.0)
    run = replace(run, trace=replace(run.trace, subject=subject))
    elapsed_pct = row.runs[0].inclusive_pct * run.cpu_s / run.trace.recording.wall_s / threads
    figures = replace(row.runs[0], work=its_work, elapsed_pct=elapsed_pct, page_faults=None)
    table = [replace(it, runs=(figures,)) if it is row else it for it in profile.rows]
    result = with_bounds(replace(profile, runs=(run,), rows=tuple(table)), LoopCosts(run.trace))
    return result, result.rows[row.id].runs[0]


# On the made-up machine a line takes 16 cycles from memory, 4 from L3 and 2 from L2.
@pytest.mark.parametrize(
    ("function", "its_work", "bound", "words"),
    [
        ("core", work(3), "core", "takes 3 cycles"),
        ("core", work(7), "core", "neither its data nor its branches"),
        ("core", work(200), None, "nothing measured explains"),
        ("dependency", work(14), "dependency", "for the one before"),
        ("dependency", work(14, stream(900 * MIB, 8)), "dependency", "for the one before"),
        ("dependency", work(60, stream(900 * MIB, 256)), "memory", "107% of the 8"),
        ("branches", work(12, stream(8 * KIB, 1), data_branches=1), "branches", "1 branch that"),
        ("branches", work(25, scattered(8 * MIB), data_branches=1), None, "both its data and"),
        ("calls", work(3, calls=1), "calls", "1 call in 8 instructions"),
        ("memory", work(20, stream(900 * MIB)), "memory", "6.4 GB/s over 900 MiB, 80% of the 8"),
        ("memory", work(5, stream(4 * MIB)), "cache", "that L3 gives"),
        ("memory", work(2.2, stream(900 * MIB, reuse_bytes=200 * KIB)), "cache", "that L2 gives"),
        # Too fast for memory, so a caller must come back to its data early.
        ("memory", work(4, stream(900 * MIB)), "cache", "that L3 gives"),
        ("memory", work(14, stream(12 * MIB)), "memory", "must come from there"),
        ("memory", work(90, stream(900 * MIB)), None, "16 for its data from memory"),
        ("memory", work(20, stream(None)), None, "where its data lies was not measured"),
        ("memory", work(20), None, "where its data lies was not measured"),
        ("memory", work(40, scattered(900 * MIB)), "memory_latency", "scattered over 900 MiB"),
        ("memory", work(150, scattered(900 * MIB)), "memory_latency", "from 15 ns"),
        ("memory", work(9, scattered(4 * MIB)), "cache", "one from L3"),
        ("memory", work(20, stream(900 * MIB), error_pct=80), None, "to within 80%"),
        ("memory", work(None, unknown="a search"), None, "not counted (a search)"),
        ("memory_latency", work(240, scattered(900 * MIB, "chase")), "memory_latency", "120 ns"),
        ("memory_latency", work(40, scattered(900 * MIB, "chase")), "cache", "from L3 takes 20"),
        ("memory_latency", work(5, scattered(900 * MIB, "chase")), "dependency", "one before"),
        ("memory_latency", work(None, scattered(900 * MIB, "chase")), "memory_latency", "900 MiB"),
        ("memory_latency", work(None, scattered(8 * KIB, "chase")), "dependency", "L1 holds"),
        ("memory_latency", work(240, scattered(None)), "memory_latency", "120 ns"),
        ("memory", work(None, scattered(900 * MIB)), "memory_latency", "falls on 1 access"),
        ("memory", work(None, scattered(4 * MIB)), None, "not counted"),
        ("core", work(None), "core", "leaves its 8 instructions"),
        ("core", work(150, scattered(900 * MIB)), None, "nothing measured explains"),
    ],
)
def test_verdict(recorded, function, its_work, bound, words):
    _, figures = judged(recorded, function, its_work)
    assert (figures.bound, words in figures.bound_reason) == (bound, True), figures.bound_reason


@pytest.mark.parametrize("threads", [1, 3, 4])
def test_the_reason_and_the_table_give_one_share_of_the_ceiling(recorded, threads):
    its_work = work(25, stream(900 * MIB))
    _, figures = judged(recorded, "memory", its_work, for_threads(4, 5), threads)
    assert (figures.bound, figures.ceiling.name) == ("memory", "memory")
    assert f" {figures.ceiling.share_pct:.0f}% of the " in figures.bound_reason


def test_a_cache_that_was_as_slow_as_memory_in_the_probe_explains_no_chase(recorded):
    *near, last, memory = CEILINGS.levels
    levels = (*near, replace(last, latency_ns=0.75 * memory.latency_ns), memory)
    its_work = work(240, scattered(900 * MIB, "chase"))
    _, figures = judged(recorded, "memory_latency", its_work, replace(CEILINGS, levels=levels))
    assert figures.bound == "memory_latency"


def test_without_ceilings_only_the_core_can_be_told(recorded):
    assert judged(recorded, "dependency", work(14), None)[1].bound == "dependency"
    for ceilings in (None, replace(CEILINGS, levels=()), replace(CEILINGS, clock_ghz=0)):
        _, figures = judged(recorded, "memory", work(20, stream(900 * MIB)), ceilings)
        assert (figures.bound, "no ceilings" in figures.bound_reason) == (None, True)


@pytest.mark.parametrize(
    ("ceilings", "threads", "bound", "words"),
    [
        (for_threads(8, 2), 8, "memory", "100% of the 2 that memory gives each of 8 threads"),
        (for_threads(8, 1), 4, "memory", "100% of the 2 that memory gives each of 4 threads"),
        (for_threads(8, 2), 1, None, "16 for its data"),  # A serial loop of a parallel program.
        (replace(for_threads(8, 2), ranks_on_node=8), 1, "memory", "each of 8 threads"),
        (CEILINGS, 8, None, "memory was not measured with as many threads"),
        (replace(CEILINGS, ranks_on_node=None), 1, None, "not measured with as many threads"),
    ],
)
def test_the_ceiling_is_that_for_the_threads_in_the_loop(recorded, ceilings, threads, bound, words):
    _, figures = judged(recorded, "memory", work(64, stream(900 * MIB)), ceilings, threads)
    assert (figures.bound, words in figures.bound_reason) == (bound, True), figures.bound_reason


def test_several_streams_have_a_higher_ceiling_than_one(recorded):
    memory = replace(CEILINGS.levels[-1], gb_per_s=16, one_stream_gb_per_s=8)
    ceilings = replace(CEILINGS, levels=(*CEILINGS.levels[:-1], memory))
    for count, words in (
        (1, "100% of the 8 that memory gives a thread in 1 stream"),
        (4, "the 16"),
    ):
        its_work = work(16 if count == 1 else 32, *[stream(900 * MIB)] * count)
        assert words in judged(recorded, "memory", its_work, ceilings)[1].bound_reason


def test_an_outer_loop_has_the_bound_of_most_of_its_time(recorded):
    profile, _ = judged(recorded, "memory", work(20, stream(900 * MIB)))
    outer = profile.rows[hottest_loop(profile, "memory").parent].runs[0]
    assert (outer.bound, "With its inner loops" in outer.bound_reason) == ("memory", True)
    assert all(row.runs[0].bound_reason is None for row in profile.rows if row.kind == "function")


def test_a_run_without_work_has_no_bounds(recorded):
    assert all(row.runs[0].bound_reason is None for row in recorded.rows)


def test_a_failure_is_named_and_loses_nothing(recorded, monkeypatch):
    monkeypatch.setattr(rows, "judge", lambda loop: 1 / 0)
    assert "ZeroDivisionError" in judged(recorded, "core", work(3))[1].bound_reason


def quiet_share_pct(profile, figures):
    wall_s = profile.runs[0].trace.recording.wall_s
    return figures.elapsed_pct * wall_s / (wall_s - (profile.runs[0].preempted_s or 0))


def gain_of_vectorising(recorded, cycles, size_bytes, ceilings=CEILINGS):
    """The share of the loop's time that is promised, and the caveat."""
    arrays = [stream(size_bytes // 3, 8, stores) for stores in (True, False, False)]
    profile, figures = judged(recorded, "triad", work(cycles, *arrays), ceilings)
    row = hottest_loop(profile, "triad")
    profile = replace(
        profile,
        rows=tuple(
            it if it.kind == "function" or it is row else replace(it, runs=(None,))
            for it in profile.rows
        ),
    )
    findings = diagnose(profile, None, Processor("x86_64", 256, 1)).findings
    found = [
        (it.estimated_gain_pct / quiet_share_pct(profile, figures), it.caveat)
        for it in findings
        if it.kind == "scalar"
    ]
    return found[0] if found else None


def test_a_gain_in_the_core_is_cut_to_what_the_measurement_allows(recorded):
    assert gain_of_vectorising(recorded, 1.5, 12 * KIB) == (pytest.approx(0.5), None)
    assert gain_of_vectorising(recorded, 6.5, 900 * MIB) is None
    assert gain_of_vectorising(recorded, 12, 900 * MIB, ceilings=None) is None
    left = math.hypot(0.75, math.sqrt(1.3**2 - 0.75**2) / 2)  # L2's part, and half of the core's.
    gain, caveat = gain_of_vectorising(recorded, 1.3, 200 * KIB)
    assert (gain, "bandwidth of L2" in caveat) == (pytest.approx(1 - left / 1.3), True)


def test_a_loop_that_beats_its_estimate_is_promised_that_much_less(tmp_path):
    program = programs.build("findings/smoothing.c", "-g", "-O2")
    run_cli("record", "--no-work", "-o", tmp_path / "run.profile", "--", program, 0.2)
    unmeasured = load_profile(tmp_path / "run.profile")

    def cycles_left(cycles):
        profile, figures = judged(unmeasured, "smooth", work(cycles, stream(8 * KIB, 8)))
        diagnosis = diagnose(profile, None)
        (found,) = [it for it in diagnosis.findings if it.kind == "recurrence"]
        left = 1 - found.estimated_gain_pct / quiet_share_pct(profile, figures)
        return cycles * left, max(it.cost.cycles for it in diagnosis.loops)

    _, estimate = cycles_left(20)
    assert cycles_left(0.85 * estimate)[0] == pytest.approx(cycles_left(estimate)[0], rel=0.03)


def test_a_branch_is_not_blamed_for_what_the_estimate_may_be_off(recorded):
    def verdict(cycles):
        return judged(recorded, "branches", work(cycles, stream(8 * KIB, 1), data_branches=1))

    row = hottest_loop(recorded, "branches")
    costs = LoopCosts(verdict(12)[0].runs[0].trace)
    (cost,) = costs.of([costs.hottest_copy(row.runs[0].code)])
    near, far = (verdict(times * cost.cycles)[1] for times in (1.9, 2.2))
    assert (near.bound, far.bound) == (None, "branches")
    assert "the estimate's error" in near.bound_reason
    profile, figures = verdict(2.2 * cost.cycles)
    windowed = Evidence(profile.runs[0], figures, 8 * KIB, replace(cost, limit=WINDOW_LIMIT), {})
    assert "the estimate's error" in judge(windowed).reason


def test_the_gain_from_a_better_stride_follows_the_measured_wait(tmp_path):
    program = programs.build("findings/stride.c", "-g", "-O2", "-fno-tree-vectorize")
    run_cli("record", "--no-work", "-o", tmp_path / "run.profile", "--", program, 0.2)
    columns = ArrayAccess("strided", 4000, 4, 64, True, True, 8 * MIB)

    def cycles_left_and_caveat(cycles):
        profile = load_profile(tmp_path / "run.profile")
        profile, figures = judged(profile, "scale", work(cycles, columns))
        (found,) = [it for it in diagnose(profile, None).findings if it.kind == "stride"]
        left = 1 - found.estimated_gain_pct / quiet_share_pct(profile, figures)
        return cycles and cycles * left, found.caveat

    left, caveat = cycles_left_and_caveat(20)
    assert (1 < left < 3, caveat) == (True, None)
    assert cycles_left_and_caveat(40) == (pytest.approx(left, rel=0.25), None)
    assert "assumes data in L3" in cycles_left_and_caveat(None)[1]
