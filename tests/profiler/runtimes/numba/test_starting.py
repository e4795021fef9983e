"""The ways a Python is started, and what it must not notice."""

import json
import os
import subprocess
import sys
from contextlib import closing

import pytest

from profile_codelet.profiler.runtimes.registry import Runtimes
from tests.support.cli import record_json, run_cli
from tests.support.numba_programs import (
    NUMBA_FIXTURES,
    cpu_seconds,
    environment,
    function_row,
    jit_warnings,
    tagged_loops,
)

SPINNER = NUMBA_FIXTURES / "spinner.py"
POOLS = NUMBA_FIXTURES / "pools.py"
REPORT_STATE = "import json, sys; print(json.dumps([sys.path, sorted(sys.modules)]))"


def python_output(code, env):
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def check_loops_without_lines(export):
    spin = function_row(export, "spin")
    loops = [row for row in export["rows"] if row["kind"] == "loop" and row["function"] == "spin"]
    assert cpu_seconds(export, loops) > 0.9 * cpu_seconds(export, [spin]) > 0.05
    assert {row["line"] for row in loops} == {None}


def test_a_wrapper_that_runs_a_module_a_console_script_and_pytest(tmp_path):
    script = tmp_path / "spin"
    script.write_text(f"#!{sys.executable}\nimport spinner\nspinner.keep_spinning()\n")
    script.chmod(0o755)
    pytest_options = "-q -p no:cacheprovider -c /dev/null --noconftest"
    wrapper = f'"$1" -m spinner && "$2" && exec "$1" -m pytest {pytest_options} "$3"'
    env = environment(PYTHONPATH=str(NUMBA_FIXTURES), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    export = record_json(
        tmp_path, "sh", "-c", wrapper, "sh", sys.executable, script, SPINNER, env=env
    )
    assert export["process"].returncode == 0, export["process"].stdout
    assert function_row(export, "spin")["runs"][0]["threads"] == 3
    assert cpu_seconds(export, tagged_loops(export, SPINNER, "spin")) > 0.5


def test_forked_and_spawned_workers_share_their_rows(tmp_path):
    export = record_json(tmp_path, sys.executable, POOLS, env=environment())
    workers = set(export["process"].stdout.split())
    assert jit_warnings(export) == []
    for path, name in [(SPINNER, "spin"), (POOLS, "late")]:
        hottest = max(tagged_loops(export, path, name), key=lambda row: row["runs"][0]["samples"])
        assert hottest["function"] == name
        assert set(hottest["runs"][0]["thread_s"]) == workers


@pytest.mark.parametrize("has_own", [True, False])
def test_a_program_without_numba_sees_no_change_and_keeps_its_sitecustomize(has_own, tmp_path):
    base = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if has_own:
        (tmp_path / "sitecustomize.py").write_text("print('[0]')\nMARK = 7\n")
        base["PYTHONPATH"] = str(tmp_path)
    with closing(Runtimes()) as runtimes:
        *printed, state = python_output(REPORT_STATE, runtimes.environment(base)).splitlines()
        if has_own:
            code = "import sitecustomize; print(sitecustomize.MARK)"
            assert python_output(code, runtimes.environment(base)).split() == ["[0]", "7"]
        assert list(runtimes.folder.iterdir()) == []
    *plain_printed, plain_state = python_output(REPORT_STATE, base).splitlines()
    (path, modules), (plain_path, plain_modules) = json.loads(state), json.loads(plain_state)
    assert (printed, path) == (plain_printed, plain_path)
    assert set(modules) ^ set(plain_modules) <= {"profile_codelet_agent", "__future__"}


def test_a_program_outlives_the_profilers_folder():
    with closing(Runtimes()) as runtimes:
        env = runtimes.environment(environment(PYTHONPATH=str(NUMBA_FIXTURES)))
    assert python_output("import spinner; print(spinner.spin(1))", env) == "2.0\n"


def test_python_that_ignores_the_agent_gets_loops_and_a_warning(tmp_path):
    code = f"import runpy; runpy.run_path({str(SPINNER)!r})['keep_spinning'](0.6)"
    export = record_json(tmp_path, sys.executable, "-I", "-B", "-c", code)
    check_loops_without_lines(export)
    (warning,) = jit_warnings(export)
    assert "No source lines for spin" in warning
    assert "-I" in warning


def test_attaching_gives_loops_and_says_how_to_get_lines(tmp_path):
    code = (
        "import ctypes, spinner; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0);"
        "spinner.spin(1); print(flush=True); spinner.keep_spinning(60)"
    )
    env = environment(PYTHONPATH=str(NUMBA_FIXTURES))
    with subprocess.Popen([sys.executable, "-c", code], env=env, stdout=subprocess.PIPE) as program:
        try:
            program.stdout.readline()
            run_cli("record", "--pid", program.pid, "--seconds", 0.5, "-o", tmp_path / "out.json")
        finally:
            program.kill()
    export = json.loads((tmp_path / "out.json").read_text())
    check_loops_without_lines(export)
    assert "profile-codelet record -- COMMAND" in jit_warnings(export)[0]


@pytest.mark.parametrize(
    "damage",
    [
        "from llvmlite import ir; del ir.Module.add_debug_info; import numba",
        "from numba.core import codegen; del codegen.CPUCodegen.magic_tuple",
    ],
    ids=["at the start", "while compiling"],
)
def test_a_numba_that_defeats_the_hooks_still_runs_and_has_loops(damage, tmp_path):
    code = f"{damage}; import spinner; spinner.keep_spinning(); print('done')"
    env = environment(PYTHONPATH=str(NUMBA_FIXTURES))
    export = record_json(tmp_path, sys.executable, "-W", "error", "-c", code, env=env)
    assert (export["process"].returncode, export["process"].stdout) == (0, "done\n")
    check_loops_without_lines(export)
    (warning,) = jit_warnings(export)
    assert "does not fully work with Numba" in warning
