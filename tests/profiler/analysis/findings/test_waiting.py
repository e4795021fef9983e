"""The findings on threads, allocating and compiling, from traces whose every figure is known."""

from dataclasses import replace

import pytest

from profile_codelet.profiler.analysis.findings.diagnosis import diagnose
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.model.diagnosis import Processor
from profile_codelet.profiler.model.recording import (
    AWAKE_S,
    PAGE_FAULTS,
    READY_S,
    Amount,
    PagingTotals,
)
from tests.support.traces import TraceBuilder, loop

SET_UP, SOLVE = ("set_up", 0), ("solve", 1)


def team(workers, wall_s, runtime="OMP", kind="jit"):
    """Modules of the kind `file` lie in /bin, so they are not the user's."""
    builder = (
        TraceBuilder(wall_s=wall_s)
        .function("set_up", loop(0, 10), kind="jit")
        .function("solve", loop(1, 20), kind=kind)
        .function("barrier", category=runtime, module="runtime.so")
    )
    for worker in range(workers):
        if runtime == "MPI":
            builder.thread(100 + worker, pid=100 + worker, rank=worker)
        else:
            builder.thread(100 + worker)
    return builder


def diagnosed(builder, cores=16, cpu_quota=None, **recorded):
    trace = builder.build(cpu_quota=cpu_quota)
    profile = single_profile(replace(trace, recording=replace(trace.recording, **recorded)))
    diagnosis = diagnose(profile, None, Processor("x86_64", 256, cores))
    assert not [note for note in diagnosis.notes if "failed" in note]
    return diagnosis


def gains(builder, **options):
    findings = diagnosed(builder, **options).findings
    return {finding.kind: round(finding.estimated_gain_pct) for finding in findings}


def waited_for_cores(builder, ready_s):
    return {AWAKE_S: (Amount(0, 0, 0, builder.wall_s),), READY_S: (Amount(0, 0, 0, ready_s),)}


@pytest.mark.parametrize(
    ("spinning", "quota"), [(False, None), (True, None), (False, 10), (False, 100)]
)
def test_a_serial_loop_with_little_coverage_is_half_the_wait(spinning, quota):
    builder = team(16, wall_s=20).spend(10, SET_UP)
    builder.serial_s = [10]
    for worker in range(16):
        builder.spend(10, SOLVE, thread=worker, elapsed_s=10 / 16)
        if spinning and worker:
            builder.spend(10, "barrier", thread=worker, elapsed_s=0)
    assert gains(builder, cpu_quota=quota) == {"serial": 45 if quota == 10 else 47}


def uneven(slow_s, quick_s, **options):
    return (
        team(2, wall_s=slow_s, **options)
        .spend(slow_s, SOLVE, elapsed_s=slow_s - quick_s / 2)
        .spend(quick_s, SOLVE, thread=1, elapsed_s=quick_s / 2)
        .spend(slow_s - quick_s, "barrier", thread=1, elapsed_s=0)
    )


def test_an_imbalance_speaks_for_the_spinning_that_it_causes():
    assert gains(uneven(3, 1)) == {"imbalance": 33}


@pytest.mark.parametrize(("name", "noted"), [("blas_thread_server", True), ("dgemm_kernel", False)])
def test_waiting_in_openblas_gets_a_note(name, noted):
    builder = team(2, wall_s=1).function(name, category="Math", module="libopenblas.so")
    profile = single_profile(builder.spend(1, SOLVE).spend(1, name, thread=1).build())
    notes = diagnose(profile, None).notes
    assert any("spend 50% of the CPU time waiting" in note for note in notes) == noted


@pytest.mark.parametrize(
    ("callee", "expected"), [("malloc", {"allocation": 60}), ("__memmove_avx_unaligned", {})]
)
def test_copying_is_not_allocating(callee, expected):
    builder = team(1, wall_s=1).function(callee, category="Memory", module="libc.so.6")
    assert gains(builder.spend(0.4, SOLVE).spend(0.6, SOLVE, callee)) == expected


def test_an_imbalance_that_may_be_chance_is_not_one():
    assert "imbalance" in gains(uneven(2.8, 1.8))
    assert "imbalance" not in gains(uneven(0.028, 0.018))


def test_the_balance_of_an_installed_library_is_not_the_users_to_mend():
    assert "imbalance" not in gains(uneven(3, 1, kind="file"))


def test_threads_without_a_core_each_gain_nothing_from_balance():
    assert "imbalance" not in gains(uneven(3, 1), cores=1)
    assert "imbalance" not in gains(uneven(3, 1), cpu_quota=1)


def test_with_the_quota_used_up_it_is_the_spinning_that_costs_time():
    builder = uneven(3, 1)
    builder.wall_s = 6
    assert gains(builder, cpu_quota=1) == {"openmp_spin": 17}
    profile = single_profile(builder.build(cpu_quota=1))
    assert "quota stopped all threads during up to 50%" in diagnose(profile, None).notes[-1]


@pytest.mark.parametrize(
    ("preempted_s", "blocked_s", "quota", "words"),
    [
        (None, None, None, "50% of the elapsed time (sleep, input and output, or a busy machine)"),
        (0.1, 2.9, None, "50% of the elapsed time: the program slept"),
        (2.9, 0.1, None, "50% of the elapsed time: the program was ready but had no core."),
        (1.2, 1.8, None, "for 30% the program slept, or waited for input, a lock or a child, and"),
        (1.2, 1.8, None, "for 20% it was ready but had no core"),
        (2.4, 0.6, 1, "quota stopped all threads during up to 40%"),
    ],
)
def test_the_note_on_idle_time_names_its_causes(preempted_s, blocked_s, quota, words):
    builder = uneven(3, 1)
    builder.wall_s = 6
    profile = single_profile(builder.build(cpu_quota=quota))
    run = replace(profile.runs[0], preempted_s=preempted_s, blocked_s=blocked_s)
    assert words in diagnose(replace(profile, runs=(run,)), None).notes[-1]


@pytest.mark.parametrize(
    ("cpu_s", "quota", "is_held"),
    [(0.48, 0.5, True), (0.2, 0.5, False), (0.8, 1, False), (0.48, None, False)],
)
def test_idle_time_is_blamed_on_a_quota_only_if_that_was_used_up(cpu_s, quota, is_held):
    (run,) = single_profile(team(1, wall_s=1).spend(cpu_s, SOLVE).build(cpu_quota=quota)).runs
    assert any("quota" in warning for warning in run.warnings) == is_held


@pytest.mark.parametrize(("runtime", "expected"), [("MPI", {"mpi_wait": 50}), ("OMP", {})])
def test_two_that_take_turns_to_wait(runtime, expected):
    builder = team(2, wall_s=2, runtime=runtime)
    for worker in range(2):
        builder.spend(1, SOLVE, thread=worker).spend(1, "barrier", thread=worker, elapsed_s=0)
    assert gains(builder) == expected


@pytest.mark.parametrize(("compiler_s", "expected"), [(0.3, {}), (3.5, {"jit_compilation": 80})])
def test_loading_numbas_cache_is_not_compiling(compiler_s, expected):
    builder = (
        TraceBuilder(wall_s=compiler_s + 0.5)
        .function("main")
        .function("[JIT compile]", category="JIT compile", module="[JIT compile]", kind="compiler")
        .spend(0.5, "main")
        .spend(compiler_s, "[JIT compile]")
    )
    assert gains(builder) == pytest.approx(expected, abs=1)


def test_spinning_that_costs_no_elapsed_time_is_a_note():
    builder = team(2, wall_s=2)
    for worker in range(2):
        builder.spend(1, SOLVE, thread=worker).spend(1, "barrier", thread=worker, elapsed_s=0)
    assert "hardly any elapsed time" in diagnosed(builder).notes[0]


@pytest.mark.parametrize("load", [1, 3, 40])
def test_waiting_for_a_core_changes_no_gain(load):
    builder = team(1, wall_s=load).function("malloc", category="Memory", module="libc.so.6")
    builder.spend(0.4, SOLVE).spend(0.6, SOLVE, "malloc")
    assert gains(builder, amounts=waited_for_cores(builder, load - 1)) == {"allocation": 60}


def test_threads_that_take_turns_on_a_busy_machine_keep_their_imbalance():
    builder = team(2, wall_s=9).spend(3, SOLVE).spend(1, SOLVE, thread=1)
    builder.serial_s = [4]
    assert gains(builder, amounts=waited_for_cores(builder, 8)) == {"imbalance": 33}


@pytest.mark.parametrize("runtime", ["OMP", "MPI"])
def test_spinning_for_a_thread_without_a_core_is_no_finding(runtime):
    builder = team(2, wall_s=2, runtime=runtime)
    for worker in range(2):
        builder.spend(1, SOLVE, thread=worker, elapsed_s=0.5)
        builder.spend(0.5, "barrier", thread=worker)
    assert gains(builder) != {}
    busy = diagnosed(builder, amounts=waited_for_cores(builder, 1))
    assert busy.findings == ()
    assert "waited 1 s for a core" in busy.notes[0]


@pytest.mark.parametrize(("other", "expected"), [("poll", {}), ("barrier", {"imbalance": 50})])
def test_a_helper_thread_that_never_works_is_no_imbalance(other, expected):
    builder = (
        TraceBuilder(wall_s=1)
        .function("solve", loop(1, 20), kind="jit", symbol="main._omp_fn.0")
        .function("barrier", category="OMP", module="libgomp.so")
        .function("poll", category="Others", module="libucs.so")
        .thread(100)
        .thread(101)
    )
    assert gains(builder.spend(1, SOLVE).spend(0.002, other, thread=1, elapsed_s=0)) == expected


def test_a_loop_that_is_already_dynamic_is_not_told_to_be():
    builder = uneven(3, 1).source("\n" * 18 + "#pragma omp for schedule(dynamic, 500)\nfor (;;)")
    (finding,) = diagnosed(builder).findings
    assert "the longest ones first" in finding.advice
    assert "the longest ones first" not in diagnosed(uneven(3, 1)).findings[0].advice


def test_a_program_that_starts_no_thread_has_no_serial_part():
    builder = team(1, wall_s=2).spend(1, SET_UP).spend(1, SOLVE)
    builder.serial_s = [2]
    assert gains(builder) == {}


@pytest.mark.parametrize(
    ("callee", "module", "category"), [("exp", "libm.so.6", "Math"), ("long_helper", "app", "Exe")]
)
def test_a_little_maths_or_a_long_callee_is_no_finding(callee, module, category):
    builder = team(1, wall_s=1).function(callee, category=category, module=module, kind="jit")
    assert gains(builder.spend(0.9, SOLVE).spend(0.1, SOLVE, callee)) == {}


@pytest.mark.parametrize(
    ("peak_mib", "faults", "is_placed", "expected"),
    [
        (40, 102_400, True, {"page_faults": 36}),
        (40, 102_400, False, {"page_faults": 36}),
        (400, 102_400, True, {}),  # Each page is touched once.
        (1, 2_560, True, {}),  # The kernel's time is that of system calls.
    ],
)
def test_page_faults_are_a_finding_where_pages_come_again(peak_mib, faults, is_placed, expected):
    builder = team(1, wall_s=1).function(
        "[kernel]", category="System", module="[kernel]", kind="kernel"
    )
    builder.spend(0.6, SOLVE).spend(0.4, "[kernel]", hits=0)
    recorded = {"paging": PagingTotals(peak_mib << 20, faults, 2e-6)}
    if is_placed:
        recorded["amounts"] = {PAGE_FAULTS: (Amount(0, 0, 0, faults),)}
    assert gains(builder, **recorded) == expected
    if expected:
        assert diagnosed(builder, **recorded).findings[0].loop == (1 if is_placed else None)


def test_page_faults_that_leave_no_time_for_samples_are_a_finding():
    builder = team(1, wall_s=1).function(
        "[kernel]", category="System", module="[kernel]", kind="kernel"
    )
    builder.spend(0.02, SOLVE, hits=20).spend(0.98, "[kernel]", hits=0)
    paging = PagingTotals(40 << 20, 409_600, 2e-6)
    assert gains(builder, paging=paging) == {"page_faults": 96}
