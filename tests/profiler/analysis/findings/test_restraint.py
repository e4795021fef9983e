"""Each kind of finding has a look-alike, which must not get it."""

from collections import defaultdict
from dataclasses import replace

import pytest

from profile_codelet.profiler.analysis.findings.diagnosis import loop_findings
from profile_codelet.profiler.analysis.findings.hot_loops import hot_loops
from profile_codelet.profiler.analysis.findings.program import Program
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.storage.profile_file import load_profile
from tests.support import diagnoses, programs
from tests.support.bounds import CEILINGS
from tests.support.cli import run_cli
from tests.support.mends import AVX2, HAS_AVX2

# Those on threads, calls, page faults and compiling are in test_waiting.py.
MUST_NOT_GET = {
    "prefix_sum": {"reduction", "scalar", "narrow_vectors", "accumulators"},
    "compensated_sum": {"reduction", "scalar", "accumulators"},
    "checksum": {"reduction", "scalar", "pointer_chase"},
    "short_sparse_rows": {"reduction", "scalar", "cache_misses"},
    "lagged_copy": {"scalar", "few_trips"},
    "unit_step": {"stride", "gather"},
    "tied_sweeps": {"outer_loop", "divide", "recurrence"},
    "varying_divisors": {"divide", "recurrence"},
    "mixed_precision": {"promotion", "memory_bandwidth"},
    "small_table": {"cache_misses", "pointer_chase"},
    "small_search": {"search", "pointer_chase"},
    "steady_branch": {"branches"},
    "mostly_skipped": {"scalar"},
    "tree_search": {"pointer_chase"},
    "long_formula": {"spills", "unoptimised"},
}


@pytest.mark.perf_events
@pytest.mark.parametrize(("compiler", "flags"), [("gcc", "-O2"), ("clang", f"-O3 {AVX2}")])
def test_loops_that_only_look_slow(compiler, flags, tmp_path):
    built = programs.build("findings/lookalikes.c", "-g", *flags.split(), compiler=compiler)
    run_cli("record", "-o", tmp_path / "run.profile", "--", built, 0.08, check=True)
    (run,) = load_profile(tmp_path / "run.profile").runs
    trace = replace(run.trace, subject=replace(run.trace.subject, ceilings=CEILINGS))
    loops = hot_loops(Program(single_profile(trace), None, run.diagnosis.processor))
    assert {loop.entry.row.function for loop in loops} >= {*MUST_NOT_GET, "skewed_columns"}
    found = defaultdict(dict)
    for finding in loop_findings(loops):
        found[trace.code.functions[finding.function].function.name][finding.kind] = finding.advice
    wrong = {name: kinds & found[name].keys() for name, kinds in MUST_NOT_GET.items()}
    assert {name: kinds for name, kinds in wrong.items() if kinds} == {}
    assert "Don't swap the loops" in found["skewed_columns"]["stride"]
    assert "hash table" in found["tree_search"]["search"]
    assert found["row_of_sums"]["stride"].startswith("Read from a transposed copy")
    assert found["columns_through_scratch"]["stride"].startswith("Tile")


@pytest.mark.skipif(not HAS_AVX2, reason="this CPU has no AVX2")
def test_a_loop_that_puts_elements_side_by_side_is_not_told_to(tmp_path):
    flags = ["-g", "-O3", *AVX2.split(), "-mtune=skylake", "-DONLY_COPIES"]
    diagnosis = diagnoses.recorded(tmp_path, programs.build("findings/gather.c", *flags), 0.15)
    assert diagnosis["loop_analyses"][0]["gathers"]
    assert "gather" not in diagnoses.kinds(diagnosis)
