"""Every kind of Numba function, under this Numba and under an older one in another environment."""

import subprocess
import sys

import pytest
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from tests.support.cli import record_json
from tests.support.numba_programs import (
    FEATURE_LOOPS,
    FEATURES,
    NUMBA_FIXTURES,
    check_feature_loops,
    cpu_seconds,
    environment,
    function_row,
    jit_warnings,
    old_python,
    tagged_line,
    tagged_loops,
)

SCRIPT = NUMBA_FIXTURES / "keep_objects.py"


def machine_code(folder):
    """The bytes of every section of code in the folder's objects."""
    code = []
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            sections = ELFFile(file).iter_sections()
            code.append(
                [each.data() for each in sections if each["sh_flags"] & SH_FLAGS.SHF_EXECINSTR]
            )
    return code


def check_parallel_loop(export):
    assert function_row(export, "parallel_rows (prange)")["runs"][0]["threads"] == 2
    inner = max(
        tagged_loops(export, FEATURES, "inside prange"), key=lambda r: r["runs"][0]["samples"]
    )
    assert export["rows"][inner["parent"]]["line"] == tagged_line(FEATURES, "prange")


def check_compile_time(export):
    compiling = function_row(export, "[JIT compile]")["runs"][0]
    assert compiling["categories"] == {"JIT compile": 100.0}
    functions = [row for row in export["rows"] if row["kind"] == "function"]
    interpreting = [row for row in functions if "Python" in row["runs"][0]["categories"]]
    assert compiling["coverage_pct"] > 3 * sum(r["runs"][0]["coverage_pct"] for r in interpreting)
    assert sum(row["runs"][0]["coverage_pct"] for row in functions) == pytest.approx(100)


# One test for each Numba: the recording takes ten seconds, and xdist would repeat a fixture.
@pytest.mark.parametrize("numba", ["installed", "older"])
def test_every_kind_of_function_has_its_name_and_lines_and_the_same_code(numba, tmp_path):
    python = sys.executable if numba == "installed" else old_python()
    env = environment(NUMBA_THREADING_LAYER="workqueue")
    profiled, plain = tmp_path / "profiled", tmp_path / "plain"
    profiled.mkdir()
    plain.mkdir()
    export = record_json(tmp_path, python, "-W", "error", SCRIPT, profiled, "0.12", env=env)
    assert export["process"].returncode == 0, export["process"].stderr
    assert jit_warnings(export) == []
    # What is left is ctypes' trampolines, through which LLVM calls back into Python.
    assert cpu_seconds(export, [row for row in export["rows"] if "anon" in row["name"]]) < 0.02
    check_feature_loops(export)
    check_parallel_loop(export)
    check_compile_time(export)

    subprocess.run([python, SCRIPT, plain, "0"], env=env, check=True)
    assert len(machine_code(plain)) > len(FEATURE_LOOPS)
    assert machine_code(profiled) == machine_code(plain)


def test_the_other_environment_lacks_our_package_and_has_an_older_numba(tmp_path):
    import numba

    code = (
        "import importlib.util, numba;"
        "print(importlib.util.find_spec('profile_codelet'), numba.__version__)"
    )
    done = subprocess.run([old_python(), "-c", code], capture_output=True, text=True, cwd=tmp_path)
    spec, version = done.stdout.split()
    assert spec == "None"
    assert int(version.split(".")[1]) < numba.version_info.minor
