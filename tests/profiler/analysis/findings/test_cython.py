"""A module that Cython compiled: its rows as written, and advice in its terms."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from profile_codelet.profiler.objfile.cython_names import cython_names
from tests.support import diagnoses
from tests.support.cli import record_json
from tests.support.numba_programs import tagged_line, tagged_loops
from tests.support.programs import run_compiler
from tests.support.python_scripts import SCRIPTS


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cython")
    shutil.copy(SCRIPTS / "kernels.pyx", folder)
    subprocess.run([sys.executable, "-m", "cython", "kernels.pyx"], cwd=folder, check=True)
    flags = ("-O2", "-g", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}")
    run_compiler("gcc", "kernels.c", *flags, output="kernels.so", cwd=folder)
    return folder / "kernels.pyx"


def recorded(source, order):
    env = {**os.environ, "PYTHONPATH": str(source.parent)}
    command = (sys.executable, SCRIPTS / "use_kernels.py", order)
    export = record_json(source.parent, *command, options=["--steady"], env=env)
    findings = diagnoses.all_findings(export["runs"][0])
    return export, {it["line"]: it for it in reversed(findings) if it["file"] == str(source)}


@pytest.mark.perf_events
def test_rows_and_advice(source):
    export, found = recorded(source, "C")
    functions = {"any layout": "product", "checked": "picked", "objects": "Summer.add_up"}
    for tag, function in functions.items():
        loops = tagged_loops(export, source, tag)
        assert {it["function"] for it in loops} == {function}
        assert {it["inlined_from"] for it in loops} <= {function, None}
    layout, checked, objects = (found[tagged_line(source, tag)] for tag in functions)
    assert "`a` contiguous: double[:, ::1]" in layout["advice"]
    assert "-fassociative-math" in layout["advice"]
    assert checked["kind"] == "cython_checks"
    assert "@cython.boundscheck(False), @cython.wraparound(False)" in checked["advice"]
    assert objects["kind"] == "python_objects"
    assert "@cython" not in found.get(tagged_line(source, "unchecked"), {}).get("advice", "")
    assert not [it for it in found.values() if "Swap" in it["advice"] or "#pragma" in it["advice"]]


@pytest.mark.perf_events
def test_a_transposed_argument_is_copied_and_the_loops_are_not_swapped(source):
    advice = recorded(source, "F")[1][tagged_line(source, "any layout")]["advice"]
    assert advice.startswith("Pass np.ascontiguousarray")
    assert "::1" in advice


@pytest.mark.perf_events
def test_without_the_generated_c_rows_keep_their_names_and_get_no_false_lines(source, tmp_path):
    hidden = shutil.move(source.with_suffix(".c"), tmp_path)
    try:
        rows = recorded(source, "F")[0]["rows"]
    finally:
        shutil.move(hidden, source.parent)
    assert {it["file"] for it in rows if it["function"] == "product" and it["depth"] == 3} == {
        str(source.with_suffix(".c"))
    }


@pytest.mark.parametrize(
    ("symbol", "module", "short"),
    [
        ("__pyx_pw_3ext_1gram", "ext", "gram"),
        ("__pyx_pf_3ext_gram", "ext", "gram"),
        ("__pyx_pw_3ext_3foo_bar", "ext", "foo_bar"),
        ("__pyx_pf_3ext_4calc_all [OpenMP region 0]", "ext", "calc_all [OpenMP region 0]"),
        ("__pyx_f_3pkg_5_tree_8Splitter_node_split", "_tree", "Splitter.node_split"),
        ("__pyx_fuse_1_0__pyx_pw_3pkg_3ext_13step", "ext", "step"),
        ("__pyx_getprop_3pkg_3ext_5cTree_size", "ext", "cTree.size.__get__"),
        ("__Pyx_PyNumber_Add", "ext", None),
        ("__pyx_pw___pyx_array_1__reduce_cython__", "ext", None),
    ],
)
def test_names(symbol, module, short):
    assert (cython_names(symbol, module) or [None])[0] == short
