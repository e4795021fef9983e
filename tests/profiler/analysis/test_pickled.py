"""Functions that a worker got by value, whose file name cloudpickle has dropped."""

import sys

from tests.support.cli import record_json

LIBRARY = """\
def closure():
    def work():
        return sum(i * i for i in range(6_000_000))
    return work
"""
SCRIPT = """\
from joblib import Parallel, delayed
import tool
with Parallel(2) as parallel:
    square = lambda: sum(i * i for i in range(6_000_000))
    parallel([delayed(square)()] * 2)
    parallel([delayed(tool.closure())()] * 2)
"""


def test_a_lambda_has_its_line_and_a_librarys_closure_goes_to_the_line_that_waits(tmp_path):
    (site := tmp_path / "site-packages").mkdir()
    (site / "tool.py").write_text(LIBRARY)
    (script := tmp_path / "main.py").write_text(
        f"import sys; sys.path += [{str(site)!r}]; {SCRIPT}"
    )
    export = record_json(tmp_path, sys.executable, script, options=["--no-work", "--steady"])
    lines = export["runs"][0]["python_lines"]
    assert {it["file"] for it in lines} == {str(script)}
    assert {it["line"] for it in lines[:2]} == {4, 6}
