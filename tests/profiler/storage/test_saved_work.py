"""Work and ceilings survive saving, and damage to them is refused or does no harm."""

import random
from dataclasses import replace

import pytest

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.work import WorkCount
from profile_codelet.profiler.storage.profile_file import encode_profile, load_profile, load_traces
from tests.support.profile_mutations import ABSURD_FLOATS, ABSURD_INTEGERS, Mutable, search
from tests.support.work_profiles import (
    array,
    body,
    compared_loops,
    counted_work,
    one_loop_trace,
    solver_profile,
)

NEW_FIELDS = (".work.", ".ceilings.", ".clock_ghz", ".page_faults", ".events")


def with_counts(profile):
    (run,) = profile.runs
    triad = body(64, 256, array())
    count = WorkCount(0, 0, 1, 4e3, 4e8, 1e13, 1e6, 1e3, 3e9, 36e9, 1 << 27, None, body=triad)
    trace = replace(run.trace, recording=replace(run.trace.recording, work=(count,)))
    return replace(profile, runs=(replace(run, trace=trace),))


PROFILES = {
    "single": with_counts(solver_profile()),
    "compared": compared_loops(
        *((one_loop_trace(s), counted_work(s, 1e9, 2, 8, body=body())) for s in (10, 2))
    ),
}


@pytest.fixture
def saved(tmp_path):
    def save(name):
        path = tmp_path / f"{name}.profile"
        path.write_bytes(encode_profile(PROFILES[name]))
        return path

    return save


@pytest.mark.parametrize("name", PROFILES)
def test_they_come_back_whole(saved, name):
    assert load_profile(saved(name)) == PROFILES[name]


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("recording.work.0", 7, "thread is missing"),
        ("recording.work.1", 1, "time slice is missing"),
        ("recording.work.2", 99, "frame is missing"),
        ("recording.work.4", -5.0, "iterations cannot be -5"),
        ("recording.work.5", -1e-9, "variance is negative"),
        (f"recording.work.{WorkCount._fields.index('body')}.vector_bits", 1 << 40, "too wide"),
        ("subject.clock_ghz", 0.0, "clock stands still"),
        ("ceilings.peaks", "emptied", "ceilings are impossible"),
        ("ceilings.levels", "emptied", "ceilings are impossible"),
        ("ceilings.levels", "reversed", "ceilings are impossible"),
        ("ceilings.levels.gb_per_s", 0.0, "ceilings are impossible"),
        ("ceilings.peaks.gflops", 0.0, "ceilings are impossible"),
        ("ceilings.threads", 0, "ceilings are impossible"),
        ("runs.work.gflops", -1.0, "gflops cannot be -1"),
        ("runs.work.uncounted_pct", 250.0, "uncounted"),
        ("runs.work.body.arrays.moved_bytes", -1.0, "moved_bytes cannot be -1"),
        ("runs.bound", "doubled", "damaged"),
    ],
)
def test_damage_is_refused_by_its_cause(saved, tmp_path, field, value, cause):
    mutable, path = Mutable(saved("single")), tmp_path / "odd.profile"
    (name,) = (name for name in mutable.shapes if name.endswith(field))
    mutable.write(path, mutable.shapes[name], value)
    for load in (load_profile, load_traces) if ".trace." in name else (load_profile,):
        with pytest.raises(UserError, match=cause):
            load(path)


def test_an_absurd_number_is_refused_in_every_new_field(saved, tmp_path):
    mutable, path, rng = Mutable(saved("single")), tmp_path / "odd.profile", random.Random(0)
    fields = [field for field in mutable.places if any(part in field for part in NEW_FIELDS)]
    assert len(fields) > 40
    for field in fields:
        value = rng.choice(ABSURD_FLOATS if mutable.is_float(field) else ABSURD_INTEGERS)
        mutable.write(path, mutable.places[field][:1], value)
        with pytest.raises(UserError, match="is damaged"):
            load_profile(path)


@pytest.mark.parametrize("name", PROFILES)
def test_odd_values_that_pass_the_checks_break_no_report(saved, name):
    assert list(search(0, 40, saved(name), NEW_FIELDS)) == []
