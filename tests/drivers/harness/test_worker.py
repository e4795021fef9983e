"""The one worker, as a profile and a search use it."""

import json
import os

import pytest

from profile_codelet.drivers.harness.launch import worker_environment
from tests.support.cli import run_cli

VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
QUICK = ("--repeat", "1", "--confirm", "8")
MULTIPLY = f"""
import json, os
import numpy as np
def multiply(a): return a @ a
def multiply_setup(size=200): return np.ones((size, size))
def multiply_check(result, a):
    threads = len(os.listdir("/proc/self/task"))
    with open("seen", "a") as seen:
        print(json.dumps([threads, *map(os.environ.get, {VARIABLES})]), file=seen)
multiply_choices = {{"size": [200, 400]}}
"""
FAILING = """
import os, time
def work(how):
    if how == "raises": raise ValueError("x" * 500_000)
    if how == "crashes": os.abort()
    if how == "exits": os._exit(0)
    if how == "hangs": time.sleep(1000)
def work_setup(how="works"):
    assert how != "cannot start"
    return how
def work_check(result, how): return how != "is wrong"
work_choices = {"how": ["cannot start", "is wrong", "raises", "crashes", "exits", "hangs"]}
"""


def tune(tmp_path, *args):
    done = run_cli("tune", *args, *QUICK, "-o", "out.json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    return json.loads((tmp_path / "out.json").read_text())


@pytest.mark.parametrize("threads", [None, "2"])
def test_a_blas_kernel_is_tuned_on_the_threads_that_it_is_profiled_on(
    tmp_path, monkeypatch, threads
):
    for name in VARIABLES:
        monkeypatch.setenv(name, threads or "")
        if threads is None:
            del os.environ[name]
    (tmp_path / "kernel.py").write_text(MULTIPLY)
    assert run_cli("kernel.py:multiply", "--seconds", "0.1", cwd=tmp_path).returncode == 0
    tune(tmp_path, "kernel.py:multiply")
    profiled, *tuned = map(json.loads, (tmp_path / "seen").read_text().splitlines())
    assert profiled[1:] == [threads, threads]
    assert tuned == [profiled, profiled]


def test_a_search_learns_how_each_point_failed(tmp_path):
    (tmp_path / "kernel.py").write_text(FAILING)
    points = tune(tmp_path, "kernel.py:work", "--timeout", "8")["points"]
    assert {point["choices"]["how"]: point["status"] for point in points} == {
        "works": "ok",
        "cannot start": "build_failed",
        "is wrong": "wrong_output",
        "raises": "failed",
        "crashes": "crashed",
        "exits": "failed",
        "hangs": "timeout",
    }


def test_a_switch_is_tuned_and_its_search_resumed(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "def work(count): sum(range(count))\n"
        "def work_setup(slow=False): return 100_000 if slow else 1\n"
        "work_choices = {'slow': [False, True]}\n"
    )
    result = tune(tmp_path, "kernel.py:work")
    assert [point["status"] for point in result["points"]] == ["ok", "ok"]
    assert tune(tmp_path, "kernel.py:work", "--resume")["points"] == result["points"]
    assert run_cli("tune", "--from", "out.json", cwd=tmp_path).returncode == 0


def test_only_a_built_in_codelet_has_its_blas_held_to_one_thread(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    assert worker_environment("cache_block_conv_bp")["OPENBLAS_NUM_THREADS"] == "1"
    assert worker_environment("kernel.py:multiply")["OPENBLAS_NUM_THREADS"] == "8"


def test_a_profiled_kernel_makes_up_for_a_repetition_that_was_paused(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "import os, signal, time\n"
        "calls = []\n"
        "def work():\n"
        "    calls.append(time.sleep(0.02))\n"
        "    if len(calls) == 2: os.kill(os.getpid(), signal.SIGCONT)\n"
    )
    # So short a run has no warm-up, and one timed repetition: the second call.
    done = run_cli("kernel.py:work", "--seconds", "0.01", cwd=tmp_path)
    assert "2 repetitions" in done.stdout, done.stderr
