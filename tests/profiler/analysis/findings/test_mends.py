"""Each kind of finding: a slow program gets it, and the mended one does not."""

import os
import shutil
import sys

import pytest

from profile_codelet.profiler.analysis.cost.mca import PROGRAM_VARIABLE
from profile_codelet.profiler.analysis.findings.threads import SPIN_KINDS
from tests.support import diagnoses, programs
from tests.support.mends import HAS_AVX2, MENDS, NUMBA_KERNELS, NUMBA_KINDS, uncached_kernels

SECONDS = "0.15"
SMALL_SHAPE = ("--shape", "1,64,64,28,28,3,3", "--pad", "1")


def mends(threaded):
    """Those that need the machine's ceilings are in test_memory_mends.py."""
    chosen = [
        pytest.param(mend, marks=[pytest.mark.perf_events] * mend.needs_work)
        for mend in MENDS
        if mend.threaded == threaded and not mend.needs_ceilings
    ]
    return pytest.mark.parametrize("mend", chosen, ids=lambda mend: f"{mend.kind}-{mend.source}")


@mends(threaded=False)
def test_slow_and_mended_c(mend, tmp_path):
    """One recording holds both, as two modules."""
    if mend.needs_avx2 and not HAS_AVX2:
        pytest.skip("this CPU has no AVX2")
    for name in ("slow", "mended"):
        shutil.copy(mend.command(name == "mended", SECONDS)[0], tmp_path / name)
    # A loop that does little but call needs longer to get a sample of its own.
    is_calling = mend.kind in ("scalar_math", "allocation", "tiny_call")
    slow_seconds = "0.7" if is_calling else "0.4" if mend.needs_work else SECONDS
    script = f"./slow {slow_seconds} && ./mended {SECONDS}"
    diagnosis = diagnoses.recorded(tmp_path, "sh", "-c", script, cwd=tmp_path)
    findings = diagnoses.all_findings(diagnosis)
    first = next(finding for finding in findings if finding["module"] == "slow")
    assert first["kind"] == mend.kind
    assert 0 < first["estimated_gain_pct"] < 80
    assert "`" not in str(findings)
    if mend.kind == "pointer_chase":
        assert first["evidence"].startswith(('"mov ', '"ld')), "not the load of the link"
    analysed = {loop["module"] for loop in diagnosis["loop_analyses"]}
    # These two mends leave hardly any time in a loop.
    assert "mended" in analysed or mend.kind in ("scalar_math", "search")
    assert ("mended", mend.kind) not in {(one["module"], one["kind"]) for one in findings}


@mends(threaded=True)
def test_slow_and_mended_threads(mend, tmp_path, monkeypatch):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("threads cannot run side by side on one core")
    spins = mend.kind == "openmp_spin"
    monkeypatch.setenv("OMP_WAIT_POLICY", "active" if spins else "passive")
    slow = diagnoses.recorded(tmp_path, *mend.command(False, SECONDS))
    # Which of the findings on threads comes first depends on how busy the machine is.
    is_crowded = any("waited" in it and "for a core" in it for it in slow["diagnosis_notes"])
    assert mend.kind in diagnoses.kinds(slow)[:3] or (is_crowded and mend.kind in SPIN_KINDS)
    assert all(1 <= finding["estimated_gain_pct"] < 100 for finding in slow["findings"])
    assert "`" not in str(slow["findings"])
    # On a busy machine, even a well-fed team spins for a thread that has no core.
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    mended = diagnoses.recorded(tmp_path, *mend.command(True, SECONDS))
    assert mended["loop_analyses"]
    assert mend.kind not in diagnoses.kinds(mended)


def test_slow_and_mended_numba(tmp_path):
    names = [f"{kind}_{state}" for kind in NUMBA_KINDS for state in ("slow", "mended")]
    diagnosis = diagnoses.recorded(tmp_path, sys.executable, NUMBA_KERNELS, "0.3", *names)
    assert {loop["function"] for loop in diagnosis["loop_analyses"]} >= set(names)
    found = {(one["function"], one["kind"]): one for one in diagnoses.all_findings(diagnosis)}
    for kind in NUMBA_KINDS:
        assert (f"{kind}_slow", kind) in found
        assert (f"{kind}_mended", kind) not in found
    assert "reassoc" in found["reduction_slow", "reduction"]["advice"]
    gains = [finding["estimated_gain_pct"] for finding in found.values()]
    assert gains == sorted(gains, reverse=True)
    assert len(diagnosis["findings"]) == 3
    cached = diagnoses.recorded(tmp_path, sys.executable, NUMBA_KERNELS, "1.5", names[0])
    assert diagnoses.kinds(cached) == ["reduction"]


@pytest.mark.parametrize("is_cached", [False, True])
def test_a_cache_is_advised_unless_the_source_asks_for_one(is_cached, tmp_path):
    script = NUMBA_KERNELS if is_cached else uncached_kernels(tmp_path)
    names = [f"{kind}_slow" for kind in (*NUMBA_KINDS, "allocation")]
    diagnosis = diagnoses.recorded(tmp_path, sys.executable, script, "0.03", *names)
    assert ("jit_compilation" in diagnoses.kinds(diagnosis)) != is_cached


def test_numbas_temporary_arrays(tmp_path):
    diagnosis = diagnoses.recorded(
        tmp_path, sys.executable, NUMBA_KERNELS, "1.2", "allocation_slow"
    )
    (finding,) = [one for one in diagnoses.all_findings(diagnosis) if one["kind"] == "allocation"]
    assert finding["function"] == "allocation_slow"
    assert "temporary array" in finding["advice"]


@pytest.mark.parametrize(
    ("source", "flags", "words"),
    [("sum.f90", ["-O2"], "!$omp simd"), ("sum.rs", ["-O"], "chunks_exact")],
)
def test_advice_is_in_the_language_of_the_loop(source, flags, words, tmp_path):
    diagnosis = diagnoses.recorded(tmp_path, programs.build(f"findings/{source}", "-g", *flags))
    assert words in diagnosis["findings"][0]["advice"]


def test_without_llvm_mca_or_work_and_with_the_memory_caveat(tmp_path, monkeypatch):
    monkeypatch.setenv(PROGRAM_VARIABLE, "")
    diagnosis = diagnoses.recorded(
        tmp_path, *MENDS[0].command(False, SECONDS), options=["--no-work"]
    )
    assert diagnosis["loop_analyses"][0]["mca"] is None
    assert diagnosis["findings"][0]["kind"] == "reduction"
    assert "waiting on memory" in diagnosis["findings"][0]["caveat"]


def test_an_installed_library_is_analysed_but_gets_no_advice(tmp_path):
    folder = tmp_path / "site-packages"
    folder.mkdir()
    program = programs.build("findings/reduction.c", "-g", "-O2", output=folder / "installed")
    diagnosis = diagnoses.recorded(tmp_path, program, SECONDS)
    assert diagnosis["loop_analyses"][0]["chain"]["kind"] == "reduction"
    assert diagnoses.kinds(diagnosis) == []


@pytest.mark.skipif(not HAS_AVX2, reason="without AVX2 the tiles may really spill")
@pytest.mark.parametrize(
    ("codelet", "impl"),
    [
        ("cache_block_conv_bp", "c"),
        ("cache_block_conv_bp", "numba"),
        ("winograd_conv_bp", "c"),
    ],
)
def test_the_blocked_codelets_get_no_advice(codelet, impl, tmp_path):
    diagnosis = diagnoses.of_codelet(tmp_path, codelet, "--impl", impl, *SMALL_SHAPE)
    assert diagnosis["loop_analyses"][0]["vectorised_pct"] == 100
    assert diagnoses.kinds(diagnosis) == []
    assert diagnosis["roofline"] is None
    assert any("profile-codelet probe" in note for note in diagnosis["diagnosis_notes"])


@pytest.mark.parametrize("impl", ["c", "numba"])
def test_the_naive_codelet_is_told_to_vectorise(impl, tmp_path):
    diagnosis = diagnoses.of_codelet(tmp_path, "naive_conv_bp", "--impl", impl, *SMALL_SHAPE)
    assert "Reorder the loops" in diagnosis["findings"][0]["advice"]
    # Numba 0.61 makes three copies of the innermost loop, and each gets the finding.
    assert set(diagnoses.kinds(diagnosis)) == {"scalar"}
    assert impl == "numba" or diagnoses.kinds(diagnosis) == ["scalar"]
    assert diagnosis["findings"][0]["function"] == "naive_conv_bp"
