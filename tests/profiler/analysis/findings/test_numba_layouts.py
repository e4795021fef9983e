"""Numba's arrays of any layout, and its compile times."""

import sys

import pytest
from pytest import approx

from profile_codelet import load
from tests.support.cli import run_cli
from tests.support.numba_programs import environment, tagged_line
from tests.support.python_scripts import SCRIPTS

pytestmark = pytest.mark.perf_events
SCRIPT = SCRIPTS / "layouts.py"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("layouts") / "run.profile"
    assert not run_cli(
        "record", "-o", path, "--", sys.executable, SCRIPT, env=environment()
    ).returncode
    return path


def test_each_function_has_its_compile_time(saved):
    result = load(saved)
    assert {it.function for it in result.compilations} == {None, "declared", "iterated", "sliced"}
    (compiling,) = (it for it in result.packages if it.name == "compilation")
    assert sum(it.share_pct for it in result.compilations) == approx(compiling.share_pct, rel=0.1)
    assert "Compiling " in repr(result)


def test_the_steady_state_gets_the_advice_for_each_cause(saved):
    steady = saved.with_name("steady.profile")
    assert not run_cli("report", "--steady", saved, "-o", steady).returncode
    result = load(steady)
    assert not [row for row in result.profile.rows if row.name == "[JIT compile]"]
    assert not {"stride", "few_trips"} & {it.kind for it in result.findings}
    advice = {it.line: it.advice for it in result.findings}
    expected = {
        "declared": "write float64[:, ::1] for float64[:, :]",
        "iterated": "range(len(a))",
        "sliced": "np.ascontiguousarray of the slice",
    }
    for tag, words in expected.items():
        assert words in advice[tagged_line(SCRIPT, tag)]
