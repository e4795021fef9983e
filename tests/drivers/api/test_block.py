"""`with profile()`, in programs of their own."""

import json
import platform
import subprocess
import sys

import pytest

from profile_codelet import Result, UserError, load, profile
from tests.support.cli import UNPRIVILEGED
from tests.support.lockdown import WITHOUT_PERF
from tests.support.numba_programs import (
    NUMBA_FIXTURES,
    cpu_seconds,
    environment,
    function_row,
    jit_warnings,
    tagged_loops,
)

BLOCK = NUMBA_FIXTURES / "api_block.py"
SPINNER = NUMBA_FIXTURES / "spinner.py"


def run_python(*arguments, prefix=(), cwd=None, **variables):
    command = [*UNPRIVILEGED, *prefix, sys.executable, "-W", "error", *map(str, arguments)]
    env = environment(**variables)
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def check_calls(export, truth_s):
    """Two warm loops that call the same function of libm."""
    found_s = {
        tag: cpu_seconds(export, tagged_loops(export, BLOCK, tag), "with_calls_pct")
        for tag in truth_s
    }
    for tag in truth_s:
        share = found_s[tag] / sum(found_s.values())
        assert share == pytest.approx(truth_s[tag] / sum(truth_s.values()), abs=0.02)
        assert found_s[tag] == pytest.approx(truth_s[tag], rel=0.15)
        assert cpu_seconds(export, tagged_loops(export, BLOCK, tag)) < found_s[tag] / 2
        caller = function_row(export, f"{tag} (Python wrapper)")
        assert cpu_seconds(export, [caller], "with_calls_pct") > 0.95 * found_s[tag]


def test_just_the_block_is_sampled_on_all_threads_and_in_children(tmp_path):
    facts = json.loads(run_python(BLOCK, tmp_path))
    export = json.loads((tmp_path / "block.json").read_text())
    assert facts["environment_kept"]
    assert facts["dispatcher_kept"]
    assert jit_warnings(export) == []
    assert "outside" not in {row["function"] for row in export["rows"]}
    assert function_row(export, "in_pool")["runs"][0]["threads"] == 2
    for tag, truth_s in [("in pool", facts["pool_s"]), ("fresh", facts["fresh_s"])]:
        found_s = cpu_seconds(export, tagged_loops(export, BLOCK, tag))
        assert found_s == pytest.approx(truth_s, rel=0.15)
    assert cpu_seconds(export, tagged_loops(export, SPINNER, "spin")) > 0.1
    if platform.machine() == "x86_64":
        check_calls(json.loads((tmp_path / "calls.json").read_text()), facts["calls_s"])
    assert load(tmp_path / "block.profile").to_dict() == export == load().to_dict()


LOCKED_DOWN = """
import concurrent.futures, profile_codelet, spinner
pool = concurrent.futures.ThreadPoolExecutor(1)
pool.submit(spinner.spin, 1).result()
with profile_codelet.profile() as run:
    pool.submit(spinner.keep_spinning, 0.4).result()
print(run.result.to_json())
"""


def test_a_locked_down_machine_gets_the_fallback():
    printed = run_python("-c", LOCKED_DOWN, prefix=WITHOUT_PERF, PYTHONPATH=str(NUMBA_FIXTURES))
    export = json.loads(printed)
    assert export["runs"][0]["sampler"] == "fallback"
    assert cpu_seconds(export, tagged_loops(export, SPINNER, "spin")) == pytest.approx(0.4, abs=0.1)


COMPILED_EARLIER = """
import json, numba, profile_codelet
STEP = 1
@numba.njit
def stepping(count):
    total = 1.0
    for index in range(0, count, STEP):
        total += 1.0 / (index + total)
    return total
@numba.njit
def heir(count):
    total = 1.0
    for index in range(count):
        total += 2.0 / (index + total)
    return total
stepping(1)
STEP = 3
numba.njit(error_model="numpy", fastmath={"reassoc", "nsz"})(lambda: heir(1))()
with profile_codelet.profile() as run:
    stepping(20_000_000), heir(20_000_000)
print(run.result.to_json())
"""


def test_a_second_compilation_has_the_inherited_options_and_counts_only_if_it_is_the_same():
    export = json.loads(run_python("-c", COMPILED_EARLIER))
    for name, line in [("stepping", None), ("heir", 13)]:
        loops = [r for r in export["rows"] if r["kind"] == "loop" and r["function"] == name]
        assert cpu_seconds(export, loops) > 0.02
        assert {row["line"] for row in loops} == {line}
    (warning,) = jit_warnings(export)
    assert "No source lines for stepping:" in warning
    assert "with profile()" in warning


def test_importing_has_no_side_effects(tmp_path):
    code = (
        "import os, sys, threading, typing, importlib\n"
        "state = lambda: (dict(os.environ), sys.path[:], sys.meta_path[:], threading.enumerate())\n"
        "before, modules = state(), set(sys.modules)\n"
        "import profile_codelet\n"
        "print(*set(sys.modules) - modules)\n"
        "from profile_codelet import load, profile\n"
        "print(state() == before, {'numba', 'numpy', 'pandas', 'rich'} & set(sys.modules))"
    )
    printed = run_python("-c", code, cwd=tmp_path, XDG_CACHE_HOME=str(tmp_path))
    assert printed.splitlines() == ["profile_codelet", "True set()"]
    assert list(tmp_path.iterdir()) == []


def test_an_exception_passes_through_and_leaves_a_result():
    run = profile(title="Interrupted")

    def interrupted():
        with run:
            sum(range(5_000_000))
            with pytest.raises(UserError, match="after the `with` block"):
                _ = run.result
            with pytest.raises(UserError, match="open already"), profile():
                pass
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert isinstance(run.result, Result)
    assert run.result.to_dict()["runs"][0]["samples"] > 10
    assert "Interrupted" in str(run.result)
    assert "The block ended with KeyboardInterrupt." in run.result.warnings


def test_an_empty_block_has_a_result():
    with profile() as run:
        pass
    assert "test_block.py" in str(run.result)
    assert run.result.to_dict()["runs"][0]["wall_s"] < 1


@pytest.mark.parametrize("options", [{"sampler": "best"}, {"frequency": 0}, {"frequency": "9"}])
def test_bad_options_are_refused_before_the_block(options):
    with pytest.raises(UserError, match=f"{next(iter(options))} is"):
        profile(**options)
