"""The roofline, the probe's part in the caveat, and failures."""

import os
from dataclasses import replace

import pytest

from profile_codelet.profiler.analysis.findings import diagnosis
from profile_codelet.profiler.analysis.findings.diagnosis import diagnose
from profile_codelet.profiler.analysis.findings.roofline import place_on_roofline
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.machine.ceilings import ceilings_of
from profile_codelet.profiler.model.diagnosis import Diagnosis, Processor
from profile_codelet.profiler.model.machine import Cpu, Level, Machine, Peak
from profile_codelet.profiler.model.profile import CodeletRun, Trace
from profile_codelet.profiler.storage.profile_file import load_profile
from profile_codelet.reports.sections.diagnosis import diagnosis_notes
from tests.support import programs
from tests.support.cli import run_cli
from tests.support.mends import HAS_AVX2
from tests.support.tools import require

MACHINE = Machine(
    Cpu("made up", "x86_64", 256, "AVX2", True, 4),
    clock_ghz=2,
    levels=(Level("L1", 2**15, 4, 2, 64, 32, 1), Level("Memory", None, 300, 150, 0.5, 0.5, 200)),
    peaks=(Peak(32, 8, 4), Peak(256, 64, 32)),
)
CEILINGS = ceilings_of(MACHINE)


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diagnose")
    program = programs.build("findings/polynomial.c", "-g", "-O2", "-fno-tree-vectorize")
    environment = {**os.environ, "XDG_CACHE_HOME": str(folder)}
    run_cli("record", "-o", folder / "run.profile", "--", program, "0.2", env=environment)
    return load_profile(folder / "run.profile")


@pytest.mark.parametrize(
    ("data_bytes", "threads", "level", "ceiling_gflops", "words"),
    [
        (1000, 1, "L1", 64, "16% of the 64.0 that the FMA peak"),
        (1000, 2, "L1", 128, "8% of the 128.0"),
        (50_000_000, 1, "Memory", 20, "50% of the 20.0 that Memory bandwidth"),
    ],
)
def test_roofline(profile, data_bytes, threads, level, ceiling_gflops, words):
    codelet = CodeletRun("made up", {}, threads, (), (1,), 0.1, (0.1, 0.1), 4e9, 1e9, data_bytes)
    roofline = place_on_roofline(codelet, CEILINGS, 4)
    assert (roofline.gflops, roofline.level) == (10, level)
    assert roofline.ceiling_gflops == ceiling_gflops
    run = replace(profile.runs[0], diagnosis=Diagnosis(roofline=roofline))
    assert words in diagnosis_notes(run)[0].text


def test_the_probe_puts_a_figure_on_the_caveat_of_a_loop_without_work(profile):
    trace = profile.runs[0].trace
    subject, recording = (
        replace(trace.subject, ceilings=CEILINGS),
        replace(trace.recording, work=None),
    )
    finding = diagnose(single_profile(Trace(subject, recording, trace.code))).findings[0]
    assert finding.estimated_gain_pct > 0
    assert finding.caveat.endswith("the estimated gain is 0%.")


@pytest.mark.skipif(not HAS_AVX2, reason="the loop must be x86-64 code")
def test_a_saved_profile_is_judged_for_its_own_processor(profile):
    require("llvm-mca")
    other = diagnose(profile, None, Processor("x86_64", 128, 1, "haswell"))
    assert other.loops[0].cost.mca.model == "haswell"
    assert "holds 4 of" in other.findings[0].evidence


def test_a_rule_that_fails_leaves_a_note_and_the_rest(profile, monkeypatch):
    monkeypatch.setattr(diagnosis, "PROGRAM_RULES", (lambda program: 1 / 0,))
    result = diagnose(profile, None)
    assert any("ZeroDivisionError" in note for note in result.notes)
    assert [finding.kind for finding in result.findings] == ["scalar"]


@pytest.mark.parametrize(("median_s", "cores"), [(1.0, 0.5), (0.01, 1)])
def test_a_quota_lowers_the_roof_of_repetitions_that_outlast_its_period(median_s, cores):
    codelet = CodeletRun("k", {}, 1, (), (1,), median_s, (median_s,) * 2, 1e9, data_bytes=1000)
    peak_gflops = place_on_roofline(codelet, CEILINGS, 4).peak_gflops
    assert place_on_roofline(codelet, CEILINGS, 4, 0.5).peak_gflops == cores * peak_gflops
