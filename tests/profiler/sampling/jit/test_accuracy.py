"""Loops' shares against the program's own CPU clock."""

import json
import sys

import pytest

from tests.support.cli import record_json
from tests.support.numba_programs import NUMBA_FIXTURES, cpu_seconds, environment, tagged_loops

SCRIPT = NUMBA_FIXTURES / "self_timed.py"


@pytest.mark.parametrize(
    ("kind", "layer", "threads"),
    [("serial", "default", 1), ("parallel", "workqueue", 2), ("parallel", "omp", 2)],
)
def test_loops_come_within_one_and_a_half_points(kind, layer, threads, tmp_path):
    env = environment(NUMBA_THREADING_LAYER=layer)
    export = record_json(tmp_path, sys.executable, SCRIPT, kind, env=env, unprivileged=True)
    truth_s = json.loads(export["process"].stdout)
    loops = {tag: tagged_loops(export, SCRIPT, tag) for tag in truth_s}
    found_s = {tag: cpu_seconds(export, rows) for tag, rows in loops.items()}
    for tag, rows in loops.items():
        of_run_pct = 100 * (found_s[tag] - truth_s[tag]) / export["runs"][0]["cpu_s"]
        of_loops = found_s[tag] / sum(found_s.values()) - truth_s[tag] / sum(truth_s.values())
        assert abs(of_run_pct) < 1.5
        assert abs(100 * of_loops) < 1.5
        assert max(row["runs"][0]["threads"] for row in rows) == threads
