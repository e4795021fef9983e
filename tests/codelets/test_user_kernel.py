"""The protocol for a user's own kernel."""

import itertools
import json
import os
import sys

import numba
import pytest

from profile_codelet.codelets import tuned
from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.registry import find_codelet
from profile_codelet.codelets.team import Team
from tests.support.cli import run_cli
from tests.support.numba_programs import (
    NUMBA_FIXTURES,
    environment,
    function_row,
    tagged_line,
    tagged_loops,
)

KERNELS = NUMBA_FIXTURES / "my_kernels.py"
SERIALS = itertools.count()
COUNTER = """
def count(log, step): log.append(step)
def count_setup(step=2, scale=0.5, mode="a", fast=False): return [], step
count_flops = 10
count_choices = {"step": [1, 2, 4]}
"""


@pytest.fixture
def codelet_of(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])

    def load(source, function="count"):
        path = tmp_path / f"kernels_{next(SERIALS)}.py"
        path.write_bytes(source if isinstance(source, bytes) else source.encode())
        return find_codelet(f"{path}:{function}")

    return load


def run_once(codelet, request=None):
    plan = codelet.plan(request or Request())
    workload = codelet.prepare(plan)
    with Team(plan.request.threads) as team:
        team.run(workload.run)
    return workload, workload.check()


def profile_kernel(tmp_path, name, *options, **variables):
    export, env = tmp_path / "kernel.json", environment(**variables)
    done = run_cli(f"{KERNELS}:{name}", "--seconds", 0.5, *options, "-o", export, env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(export.read_text()), done.stdout


def test_a_kernel_gets_the_heading_and_the_tree(tmp_path):
    export, printed = profile_kernel(tmp_path, "blur", "--param", "size=700")
    assert function_row(export, "blur")["runs"][0]["coverage_pct"] > 80
    assert tagged_loops(export, KERNELS, "rows")
    line = tagged_line(KERNELS, "columns")
    # Before Numba 0.66 and its LLVM, a vectorised loop keeps only the line of its body.
    lines = {line} if numba.version_info.short >= (0, 66) else {line, line + 1}
    columns = [row for row in export["rows"] if row["kind"] == "loop" and row["line"] in lines]
    assert sum(row["runs"][0]["coverage_pct"] for row in columns) > 60
    assert "[JIT compile]" not in printed
    assert export["runs"][0]["gflops"] > 0
    assert all(word in printed for word in ("size=700", "GFLOP/s", "passed"))


def test_a_parallel_kernel_uses_the_threads_asked_for(tmp_path):
    export, _ = profile_kernel(tmp_path, "roots", "--threads", 2, NUMBA_NUM_THREADS="3")
    assert function_row(export, "roots (prange)")["runs"][0]["threads"] == 2
    assert export["runs"][0]["gflops"] is None


def test_threads_that_a_kernel_starts_itself_are_free_to_use_every_cpu(tmp_path):
    (tmp_path / "free.py").write_text(
        "import os\n"
        "def work(): return os.sched_getaffinity(0)\n"
        "def work_setup(threads): pass\n"
        f"def work_check(cpus): assert cpus == {os.sched_getaffinity(0)}\n"
    )
    command = [f"{tmp_path}/free.py:work", "--threads", 2, "--seconds", 0.05]
    assert "starts its own threads" in run_cli(*command, check=True).stdout
    refused = run_cli(*command, "--pin")
    assert (refused.returncode, "--pin can't place" in refused.stderr) == (2, True)


def test_parameters_take_the_types_of_their_defaults(codelet_of):
    given = {"step": "-3", "scale": 2, "mode": 5, "fast": "True"}
    plan = codelet_of(COUNTER).plan(Request(params=given))
    assert list(map(repr, plan.request.params.values())) == ["-3", "2.0", "'5'", "True"]
    assert plan.flops == 10


def test_only_parameters_with_choices_are_taken_from_a_search(codelet_of):
    codelet = codelet_of(COUNTER)
    tuned.remember(codelet.name, codelet.plan(Request()).request, {"step": 4, "scale": 9.0})
    plan = codelet.plan(Request())
    assert (plan.tuned, plan.request.params["step"], plan.request.params["scale"]) == (True, 4, 0.5)
    assert run_once(codelet, Request(params={"step": 1}))[0].arguments[0] == [1]


def test_a_kernel_with_a_part_runs_on_every_thread(codelet_of):
    source = "def count(log, part): log[part] += 1\ndef count_setup(threads): return [0] * threads"
    workload, error = run_once(codelet_of(source), Request(threads=3))
    assert (workload.arguments, error) == (([1, 1, 1],), None)


def test_a_file_as_editors_save_it_and_its_neighbours_are_imported(codelet_of, tmp_path):
    (tmp_path / "kernel_neighbour.py").write_text("SEVEN = 7")
    source = "\ufeffimport kernel_neighbour\r\ndef count(): return kernel_neighbour.SEVEN\r\n"
    assert run_once(codelet_of(source.encode()))[0].result == 7


@pytest.mark.parametrize(("verdict", "error"), [("None", 0), ("True", 0), ("1e-7", 1e-7)])
def test_a_check_may_give_the_error(codelet_of, verdict, error):
    source = f"{COUNTER}def count_check(result, log, step): return {verdict}"
    assert run_once(codelet_of(source))[1] == error


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def counts(): pass", r"no function 'count'; did you mean .*:counts\?"),
        ("def count(:", "importing kernels_.* failed: SyntaxError"),
        ("\nimport absent_library", r"at kernels_\d+.py:2: ModuleNotFoundError"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("def count(data): pass", r"define count_setup\(\)"),
        ("def count(x): pass\ndef count_setup(size): pass", "'size' a default"),
        ("def count(): pass\ncount_setup = 3", "must be a function"),
        ("def count():\n  1 / 0", r"count failed at kernels_\d+.py:2: ZeroDivisionError"),
        (COUNTER + "count_choices = {'other': [1]}", "must map parameters"),
        (COUNTER + "count_choices = {'step': 3}", "reading count_choices failed"),
        (COUNTER + "count_flops = float('nan')", "positive number"),
        (COUNTER + "def count_check(*_): return False", "count is wrong"),
        (COUNTER + "def count_check(*_): return float('nan')", "count is wrong"),
        (COUNTER + "def count_check(*_): assert 1 == 2, 'off'", "AssertionError: off"),
    ],
)
def test_a_faulty_file_is_explained(codelet_of, source, message):
    with pytest.raises(CodeletError, match=message):
        run_once(codelet_of(source))


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        (Request(params={"stepp": 1}), "did you mean step"),
        (Request(params={"step": 1.5}), "of type int"),
        (Request(threads=2), "cannot use 2 threads"),
        (Request(impl="c"), "built-in codelets"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused_by_the_plan(codelet_of, asked, message):
    with pytest.raises(CodeletError, match=message):
        codelet_of(COUNTER).plan(asked)


def test_a_missing_file_or_function_name_is_explained():
    with pytest.raises(CodeletError, match="there is no file"):
        find_codelet("absent.py:blur")
    done = run_cli(KERNELS, env=environment())
    assert done.returncode == 2
    assert "my_kernels.py:blur?" in done.stderr
