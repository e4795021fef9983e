"""Findings that hold a loop against the machine's ceilings.

A neighbour changes what the machine gives, so the ceilings are made to fit the recorded loop.
"""

from dataclasses import replace

import pytest

from profile_codelet.profiler.analysis.findings.diagnosis import diagnose
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.storage.profile_file import load_profile
from tests.support.bounds import CEILINGS, hottest_loop
from tests.support.cli import run_cli
from tests.support.mends import MENDS

pytestmark = pytest.mark.perf_events


def recorded(kind, function, tmp_path):
    """With the nanoseconds of an iteration, and its bytes."""
    (mend,) = (it for it in MENDS if it.kind == kind)
    run_cli("record", "-o", tmp_path / "run.profile", "--", *mend.command(False, 0.6), check=True)
    profile = load_profile(tmp_path / "run.profile")
    work = hottest_loop(profile, function).runs[0].work
    ns = work.cycles_per_iteration / profile.runs[0].trace.subject.clock_ghz
    return profile.runs[0], ns, sum(it.moved_bytes for it in work.body.arrays)


def diagnosed(run, function, **memory):
    levels = (*CEILINGS.levels[:-1], replace(CEILINGS.levels[-1], **memory))
    subject = replace(run.trace.subject, ceilings=replace(CEILINGS, levels=levels))
    profile = single_profile(replace(run.trace, subject=subject))
    diagnosis = diagnose(profile, None, run.diagnosis.processor)
    key = hottest_loop(profile, function).runs[0].code[0]
    (verdict,) = (it for it in diagnosis.verdicts if (it.function, it.loop) == key)
    return {it.kind: it for it in diagnosis.findings if it.concerns(*key)}, verdict


def test_a_loop_at_the_bandwidth_of_memory_is_told_to_move_less(tmp_path):
    run, ns, moved_bytes = recorded("memory_bandwidth", "triad", tmp_path)
    rate = moved_bytes / ns
    found, verdict = diagnosed(run, "triad", gb_per_s=1.1 * rate, write_gb_per_s=1.1 * rate)
    assert set(found) == {"memory_bandwidth"}
    assert "GB/s" in found["memory_bandwidth"].evidence
    assert "7 digits" in found["memory_bandwidth"].check
    assert found["memory_bandwidth"].estimated_gain_pct < 50
    assert (verdict.kind, verdict.label) == ("finding", "memory-bound")
    found, _ = diagnosed(run, "triad", gb_per_s=20 * rate, write_gb_per_s=20 * rate)
    assert "memory_bandwidth" not in found


def test_misses_are_a_finding_unless_they_overlap_already(tmp_path):
    run, ns, _ = recorded("cache_misses", "look_up", tmp_path)
    found, _ = diagnosed(run, "look_up", latency_ns=ns, scattered_ns=ns / 10, gb_per_s=100)
    assert set(found) == {"cache_misses"}
    assert "through an index" in found["cache_misses"].evidence
    found, verdict = diagnosed(run, "look_up", latency_ns=9 * ns, scattered_ns=ns, gb_per_s=100)
    assert (found, verdict.kind) == ({}, "near_bound")
    assert "miss the cache" in verdict.text
