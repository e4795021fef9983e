"""Finds things in profiles of the Numba fixtures, whose loops carry a tag in a comment."""

import os

from tests.support.tools import FIXTURES, missing

NUMBA_FIXTURES = FIXTURES / "numba"
FEATURES = NUMBA_FIXTURES / "features.py"

# The function row, and the tag of a loop that must be under it and have samples.
FEATURE_LOOPS = [
    ("caller", "caller"),
    ("caller", "looping_helper"),
    ("caller", "pasted_helper"),
    ("generic(float64[::1])", "generic"),
    ("generic(float32[::1])", "generic"),
    ("parallel_rows (prange)", "prange"),
    ("parallel_rows (prange)", "inside prange"),
    ("parallel_expression (parallel loop)", "parallel expression"),
    ("elementwise (ufunc)", "ufunc"),
    ("running_sum", "gufunc"),
    ("smooth (stencil)", "stencil"),
    ("parallel_stencil (parallel loop, line {line})", "parallel stencil"),
    ("parallel_stencil (parallel loop, line {line})", "parallel sum"),
    ("Accumulator.add", "jitclass"),
    ("callback", "cfunc"),
    ("array_expression", "array expression"),
    ("containers", "containers"),
    ("consumer", "generator"),
]


def old_python():
    """A Python with an older Numba and without our package."""
    return os.environ.get("PROFILE_CODELET_OLD_NUMBA_PYTHON") or missing(
        "PROFILE_CODELET_OLD_NUMBA_PYTHON does not name a Python with an older Numba"
    )


def environment(**variables):
    """Two threads that sleep when idle, whatever the machine."""
    quiet = {"NUMBA_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}
    return {**os.environ, **quiet, "PYTHONDONTWRITEBYTECODE": "1", **variables}


def tagged_line(path, tag):
    lines = path.read_text().splitlines()
    (number,) = (n for n, text in enumerate(lines, 1) if text.endswith(f"  # {tag}"))
    return number


def tagged_loops(export, path, tag):
    """A loop that was vectorised or unrolled has several rows."""
    place = ("loop", str(path), tagged_line(path, tag))
    return [row for row in export["rows"] if (row["kind"], row["file"], row["line"]) == place]


def function_row(export, name):
    rows = [row for row in export["rows"] if row["kind"] == "function"]
    found = [row for row in rows if row["name"] == name]
    assert len(found) == 1, f"{name} among {[row['name'] for row in rows][:40]}"
    return found[0]


def cpu_seconds(export, rows, figure="coverage_pct"):
    return sum(row["runs"][0][figure] for row in rows) * export["runs"][0]["cpu_s"] / 100


def check_feature_loops(export):
    for function, tag in FEATURE_LOOPS:
        # Whether a gufunc's kernel is inlined into its loop depends on the version of LLVM.
        names = (function.format(line=tagged_line(FEATURES, tag)), f"{function} (gufunc)")
        loops = [row for row in tagged_loops(export, FEATURES, tag) if row["function"] in names]
        assert cpu_seconds(export, loops, "inclusive_pct") > 0.003, (function, tag)
        row = function_row(export, loops[0]["function"])
        assert (row["module"], row["runs"][0]["categories"]) == ("features.py", {"Exe": 100.0})
        assert row["compilation_options"].startswith("Numba 0.")
    for helper in ("looping_helper", "pasted_helper"):
        loops = [it for it in tagged_loops(export, FEATURES, helper) if it["function"] == "caller"]
        assert {row["inlined_from"] for row in loops} == {helper}
    assert not any("parfor" in (row["inlined_from"] or "") for row in export["rows"])


def jit_warnings(export):
    return [text for text in export["runs"][0]["warnings"] if "Numba" in text or "lines" in text]
