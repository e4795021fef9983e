"""Every kind of Numba function, under this Numba and under an older one in another environment."""

import json
import platform
import subprocess
import sys
from importlib import metadata

import pytest
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent import JOURNAL_VARIABLE
from profile_codelet.profiler.runtimes.numba.journals import Journals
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
CPU_S = "0.1"


def machine_code(folder):
    """The bytes of every section of code in the folder's objects."""
    code = []
    for path in sorted(folder.glob("*.o")):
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
    assert sum(row["runs"][0]["coverage_pct"] for row in functions) == pytest.approx(100)


def check_unwind_rules(journal_folder):
    from tests.support.unwind_oracle import check_derived_rules

    journals = Journals(journal_folder)
    journals.refresh()
    compared = 0
    for loaded in journals.objects():
        code_at = {function.address: function.code for function in loaded.functions}
        compared += check_derived_rules(code_at, loaded.unwind_table)
    assert compared > 10_000


def record_features(python, tmp_path):
    """Checks the profile, and returns the folder with the objects and the agent's journal."""
    folder = tmp_path / "profiled"
    folder.mkdir()
    wrapper = f'"$@" && cp "${JOURNAL_VARIABLE}"/*.journal "$0"'
    command = ["sh", "-c", wrapper, folder, python, "-W", "error", SCRIPT, folder, CPU_S]
    export = record_json(tmp_path, *command, env=environment(NUMBA_THREADING_LAYER="workqueue"))
    assert export["process"].returncode == 0, export["process"].stderr
    assert jit_warnings(export) == []
    # What is left is ctypes' trampolines, through which LLVM calls back into Python.
    assert cpu_seconds(export, [row for row in export["rows"] if "anon" in row["name"]]) < 0.02
    check_feature_loops(export)
    check_parallel_loop(export)
    check_compile_time(export)
    return folder


def warm_features(tmp_path):
    """Compiles without the agent, checks a later block, and returns the objects' folder."""
    folder = tmp_path / "plain"
    folder.mkdir()
    command = [sys.executable, "-W", "error", SCRIPT, folder, CPU_S, tmp_path / "warm.json"]
    env = environment(NUMBA_THREADING_LAYER="workqueue")
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    export = json.loads((tmp_path / "warm.json").read_text())
    assert jit_warnings(export) == []
    check_feature_loops(export)
    return folder


# One test for each Numba: compiling it all takes seconds, and xdist would repeat a fixture.
@pytest.mark.perf_events
def test_every_kind_of_function_keeps_its_code_and_has_lines_when_recorded_or_warm(tmp_path):
    profiled, plain = record_features(sys.executable, tmp_path), warm_features(tmp_path)
    assert len(machine_code(plain)) > len(FEATURE_LOOPS)
    assert machine_code(profiled) == machine_code(plain)
    if platform.machine() == "x86_64":
        check_unwind_rules(profiled)


@pytest.mark.perf_events
def test_every_kind_of_function_has_lines_under_an_older_numba(tmp_path):
    record_features(old_python(), tmp_path)


def test_the_other_environment_lacks_our_package_and_has_an_older_numba(tmp_path):
    code = (
        "from importlib import metadata, util;"
        "print(util.find_spec('profile_codelet'), metadata.version('numba'))"
    )
    done = subprocess.run([old_python(), "-c", code], capture_output=True, text=True, cwd=tmp_path)
    spec, version = done.stdout.split()
    assert spec == "None"
    assert int(version.split(".")[1]) < int(metadata.version("numba").split(".")[1])
