"""Findings at lines of Python: on slow functions, and not on their mends or look-alikes."""

import ast
import os
import re
import sys

import pytest

from profile_codelet.profiler.analysis.findings.program import Program
from profile_codelet.profiler.analysis.findings.python.evidence import Lines
from profile_codelet.profiler.analysis.findings.python.rules import python_findings
from profile_codelet.profiler.analysis.findings.python.syntax import Script, is_sequential
from profile_codelet.profiler.analysis.python.steady import steady_state
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.model.diagnosis import Processor
from tests.support import diagnoses
from tests.support.python_scripts import SCRIPTS, record_script

pytestmark = pytest.mark.perf_events
SOURCE = (SCRIPTS / "advice.py").read_text()
FUNCTIONS = re.findall(r"^def (\w+)\(\)", SOURCE, re.MULTILINE)
SLOW = [name for name in FUNCTIONS if f"{name}_mended" in FUNCTIONS]
# Its temporaries fault on some machines, which is then a true finding.
FINE = [name for name in FUNCTIONS if name not in (*SLOW, "elements_mended")]


def findings_of(names):
    """Before the small ones are dropped, so that many functions can share one run."""
    trace = record_script("advice.py", *names, env={"SCALE": "0.6"}).run.trace
    program = Program(single_profile(steady_state(trace)), None, Processor("", 256, 2))
    assert len(Lines(program, trace.recording.python).hot) >= len(names) / 2
    return [it for it in python_findings(program) if it.estimated_gain_pct > 1]


def test_each_slow_function_gets_its_kind_at_its_line():
    marks = (re.search(r"# finding: (\w+)", text) for text in SOURCE.splitlines())
    expected = {number: mark[1] for number, mark in enumerate(marks, 1) if mark}
    assert len(expected) == len(SLOW)
    assert {it.lines[0].line: it.kind for it in findings_of(SLOW)} == expected


def test_mends_and_lookalikes_get_none():
    assert [(it.kind, it.lines[0].function) for it in findings_of(FINE)] == []


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y[i] = 2 * x[i]", False),
        ("y[i] += x[i - 1] + x[i + 1]", False),
        ("t = x[i] * x[i]; total += t", False),
        ("total = total + x[i]; top = max(top, x[i])", False),
        ("y[i] = y[i - 1] + x[i]", True),
        ("y[i] = level; level = 0.9 * level + x[i]", True),
        ("speed += force(place); place += speed", True),
    ],
)
def test_whole_arrays_are_not_advised_across_a_dependence(body, expected):
    lines = "".join(f"\n    {it}" for it in body.split("; "))
    (loop,) = Script(ast.parse(f"for i in range(n):{lines}")).loops(2)
    assert is_sequential(loop) == expected


def test_too_many_blas_threads_are_a_finding_at_the_line_and_enough_are_not(tmp_path):
    cores = sorted(os.sched_getaffinity(0))[:2]
    code = (
        "import multiprocessing, time, numpy as np\n"
        "def work(a):\n"
        "    while time.process_time() < 0.25: a @ a\n"
        "multiprocessing.get_context('fork').Pool(4).map(work, [np.ones((300, 300))] * 4, 1)"
    )
    if len(cores) < 2:
        pytest.skip("OpenBLAS starts no threads on one CPU")
    found = {}
    for threads in "21":
        options = {
            "env": {**os.environ, "OPENBLAS_NUM_THREADS": threads},
            "preexec_fn": lambda: os.sched_setaffinity(0, cores),
        }
        run = diagnoses.recorded(
            tmp_path, sys.executable, "-c", code, options=["--no-work"], **options
        )
        found[threads] = [
            it for it in diagnoses.all_findings(run) if it["kind"] == "oversubscription"
        ]
    assert [(it["line"], "_THREADS to 1" in it["advice"]) for it in found["2"]] == [(3, True)]
    assert found["1"] == []
