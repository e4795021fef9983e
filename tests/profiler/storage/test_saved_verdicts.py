"""Verdicts, shared findings, remarks and summaries in a saved profile."""

import gzip
import json

import pytest

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.storage.profile_file import encode_profile, load_profile
from tests.support import profile_mutations
from tests.support.judged_profiles import split_loop_profile

PROFILE = split_loop_profile()
FUNCTION = "runs.0.trace.code.functions.0"


def test_they_survive_saving(tmp_path):
    (tmp_path / "p").write_bytes(encode_profile(PROFILE))
    assert load_profile(tmp_path / "p") == PROFILE


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("runs.0.diagnosis.verdicts.0.function", 1),
        ("runs.0.diagnosis.verdicts.0.loop", 9),
        ("runs.0.diagnosis.verdicts.0.finding", 1),
        ("runs.0.diagnosis.verdicts.0.finding", -1),
        ("runs.0.diagnosis.verdicts.0.kind", "fine"),
        ("runs.0.diagnosis.findings.0.loops.1", [-1, 3]),
        ("runs.0.diagnosis.combined_gain_pct", 101.0),
        ("runs.0.diagnosis.combined_gain_pct", -1.0),
        ("runs.0.summary.elapsed.idle_pct", 50.0),
        ("runs.0.summary.runtime_cpu_pct", -1.0),
        (f"{FUNCTION}.remarks.0.loop", 9),
        (f"{FUNCTION}.function.loops.0.children.2.part_of", 9),
        ("rows.0.part", "remainder"),
        ("rows.4.part_of", -1),
    ],
)
def test_one_that_cannot_be_is_refused(path, value, tmp_path):
    head, packed = encode_profile(PROFILE).split(b"\n", 1)
    node = data = json.loads(gzip.decompress(packed))
    *keys, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in keys:
        node = node[key]
    assert node[last] != value
    node[last] = value
    (tmp_path / "p").write_bytes(head + b"\n" + gzip.compress(json.dumps(data).encode()))
    with pytest.raises(UserError, match="is damaged"):
        load_profile(tmp_path / "p")


def test_odd_values_break_no_report(tmp_path):
    (tmp_path / "p").write_bytes(encode_profile(PROFILE))
    fields = (".verdicts", ".findings", ".summary", ".remarks", ".part", ".combined_gain_pct")
    assert list(profile_mutations.search(1, 25, tmp_path / "p", fields)) == []
