"""The rules for every finding: options that are set, dependences, shared causes and verdicts."""

import os
import re

import pytest

from profile_codelet.profiler.analysis.cost.path import cold_addresses
from profile_codelet.profiler.analysis.findings.options import BuildOptions
from tests.support import diagnoses, programs
from tests.support.cli import record_json
from tests.support.mends import AVX2, HAS_AVX2


def advised(tmp_path, *flags, compiler="gcc"):
    built = programs.build(
        "findings/advised.c", "-g", *flags, compiler=compiler, output=tmp_path / "advised"
    )
    export = record_json(tmp_path, built, 0.5)
    by_function = {}
    for finding in diagnoses.all_findings(export["runs"][0]):
        for place in finding["loops"] or [finding]:
            by_function.setdefault(place["function"], {})[finding["kind"]] = finding
    return export, by_function


@pytest.mark.perf_events
def test_a_missing_option_is_one_finding_and_every_hot_loop_has_a_verdict(tmp_path):
    export, found = advised(tmp_path, "-O2")
    shared = found["scale"]["scalar"]
    assert shared == found["shift"]["scalar"]
    assert "-O3" in shared["advice"]
    assert ("-march=native" in shared["advice"]) == HAS_AVX2
    assert "-ffast-math" not in shared["advice"]
    assert "-fsave-optimization-record" in shared["evidence"]
    assert "rounding" in found["total"]["reduction"]["check"]
    assert re.search("the loop's file with .*-ffast-math", found["total"]["reduction"]["advice"])
    run = export["runs"][0]
    gains = [it["estimated_gain_pct"] for it in diagnoses.all_findings(run)]
    assert max(gains) < run["combined_gain_pct"] <= sum(gains) + 1e-6
    hot = [
        it for it in export["rows"] if it["kind"] == "loop" and it["runs"][0]["coverage_pct"] > 5
    ]
    assert "holds_a_loop" in {it["function"] for it in hot}
    assert all(it["runs"][0]["verdict"]["text"] for it in hot)
    assert "holds_a_loop" in {it["function"] for it in run["loop_analyses"]}


@pytest.mark.perf_events
def test_what_is_done_is_not_advised_and_a_dependence_is_named(tmp_path):
    flags = ["-O3", *AVX2.split(), "-ffast-math", "-fsave-optimization-record"]
    export, found = advised(tmp_path, *flags)
    advice = " ".join(it["advice"] for it in diagnoses.all_findings(export["runs"][0]))
    assert not re.search("-O3|-march|-ffast-math|restrict|simd", advice)
    tied = found["shortest"]["scalar"]
    assert "It has a dependence" in tied["evidence"]
    assert "The compiler " in tied["evidence"]
    assert "only if later iterations don't need" in tied["check"]


@pytest.mark.perf_events
def test_threads_are_not_advised_across_a_dependence(tmp_path, monkeypatch):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("threads cannot run side by side on one core")
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    built = programs.build("findings/tied.c", "-g", "-O2", "-fopenmp")
    diagnosis = diagnoses.recorded(tmp_path, built, 0.6)
    (serial,) = (it for it in diagnoses.all_findings(diagnosis) if it["kind"] == "serial")
    assert serial["function"] == "invert"
    assert "must hold for every input" in serial["check"]
    assert any("In sweep" in it and "Don't share" in it for it in diagnosis["diagnosis_notes"])


@pytest.mark.parametrize(
    ("producer", "lacks_o3", "has_fast_math", "is_wide"),
    [
        ("GNU C17 12.2.0 -mtune=generic -march=x86-64 -g -O2", True, False, False),
        ("GNU C17 12.2.0 -march=x86-64 -g", True, False, False),
        ("GNU C17 12.2.0 -march=znver2 -O2 -ftree-vectorize -ffast-math", False, True, True),
        ("GNU Fortran2008 12.2.0 -march=x86-64 -mavx2 -O2 -Ofast", False, True, True),
        ("GNU C++17 12.2.0 -O3 -ffast-math -fno-fast-math -O1", True, False, False),
        ("Debian clang version 14.0.6", False, False, False),
        ("clang version 14.0.6 /usr/bin/clang -O2 -march=native -g a.c", False, False, True),
        (None, False, False, False),
    ],
)
def test_recorded_options(producer, lacks_o3, has_fast_math, is_wide):
    options = BuildOptions.of(producer)
    found = options.lacks_o3, options.has_fast_math, options.is_for_a_wide_cpu
    assert found == (lacks_o3, has_fast_math, is_wide)


@pytest.mark.parametrize(
    ("side_length", "side_samples", "path_samples", "is_cold"),
    [(10, 0, 50, True), (10, 200, 50, False), (2, 0, 500, False), (10, 0, 1, False)],
)
def test_only_a_side_that_would_have_had_samples_is_cold(
    side_length, side_samples, path_samples, is_cold
):
    path, side = range(8), range(8, 8 + side_length)
    heat = {**dict.fromkeys(path, path_samples), 3: 9000, side[0]: side_samples}
    assert cold_addresses([*path, *side], path, heat, 1) == (tuple(side) if is_cold else ())
