"""The main job, as an unprivileged user runs it."""

import json
import os
import pty
import re
import resource
import statistics
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from profile_codelet.codelets.host import supported_isas
from tests.support.cli import COMMAND, run_cli
from tests.support.lockdown import WITHOUT_PERF

CODELET = "cache_block_conv_bp"
QUICK = (CODELET, "--shape", "1,32,32,28,28,3,3", "--seconds", "0.3")


def exported(tmp_path, *args, prefix=()):
    export = tmp_path / "t.json"
    done = run_cli(*args, "-o", export, prefix=prefix, unprivileged=True, check=True)
    return json.loads(export.read_text()), done.stdout


def innermost(rows):
    parents = {row["parent"] for row in rows}
    return [row for row in rows if row["kind"] == "loop" and row["id"] not in parents]


@pytest.mark.parametrize("impl", ["c", "numba"])
def test_the_tree_of_the_default_layer(tmp_path, impl):
    table = tmp_path / "t.md"
    data, printed = exported(tmp_path, CODELET, "--impl", impl, "--seconds", 1.5, "-o", table)
    rows = data["rows"]
    assert rows[0]["name"] == CODELET
    assert rows[0]["runs"][0]["coverage_pct"] >= 98
    assert sum(row["runs"][0]["coverage_pct"] for row in innermost(rows)) >= 70
    row = innermost(rows)[0]
    assert row["depth"] >= 4
    while row["kind"] == "loop":
        statement = Path(row["file"]).read_text().splitlines()[row["line"] - 1]
        assert re.search(r"\b(for|while|do)\b", statement), statement
        row = rows[row["parent"]]
    run = data["runs"][0]
    flops = 2 * 8 * 128 * 128 * 28 * 28 * 9
    assert run["gflops"] == approx(flops / run["codelet"]["median_s"] / 1e9)
    assert f"| ►{CODELET} |" in table.read_text()
    for fact in (
        "batch 8, 128→128 channels, 28×28",
        impl,
        supported_isas()[0],
        "GFLOP/s",
        "samples",
    ):
        assert fact in printed
    assert ("IPC " in printed) == (run["codelet"]["cycles"] is not None)


def test_two_threads_have_their_true_deviation(tmp_path):
    data, _ = exported(tmp_path, CODELET, "--threads", 2, "--seconds", 1)
    totals = {thread["key"]: thread["cpu_s"] for thread in data["runs"][0]["threads"]}
    hot = innermost(data["rows"])[0]["runs"][0]
    shares = [100 * seconds / totals[thread] for thread, seconds in hot["thread_s"].items()]
    assert hot["threads"] == len(shares) == 2
    assert hot["deviation_pct"] == approx(statistics.pstdev(shares))
    assert hot["max_time_s"] == max(hot["thread_s"].values())


def test_one_image_for_two_threads_of_a_naive_kernel_is_still_checked(tmp_path):
    data, _ = exported(tmp_path, "naive_conv_bp", *QUICK[1:], "--threads", 2)
    assert data["rows"][0]["name"] == "naive_conv_bp"
    assert 0 < data["runs"][0]["codelet"]["relative_error"] < 1e-4


def test_a_locked_down_machine_gets_the_same_tree(tmp_path):
    data, _ = exported(tmp_path, CODELET, "--seconds", 1.5, prefix=WITHOUT_PERF)
    assert data["runs"][0]["sampler"] == "fallback"
    assert data["rows"][0]["name"] == CODELET
    assert sum(row["runs"][0]["coverage_pct"] for row in innermost(data["rows"])) >= 70


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_thread_counts_give_a_scaling_table(tmp_path):
    table = tmp_path / "t.md"
    data, printed = exported(tmp_path, *QUICK, "--threads", "1,2", "--pin", "-o", table)
    one, two = (run["codelet"]["median_s"] for run in data["runs"])
    assert [run["efficiency_pct"] for run in data["runs"]] == approx([100, 100 * one / (2 * two)])
    assert innermost(data["rows"])[0]["runs"][1]["efficiency_pct"] > 0
    assert "pinned to CPUs" in printed
    assert "Efficiency run_1, threads: 2 (%)" in table.read_text()


def test_the_last_run_is_reported_again(tmp_path):
    data, printed = exported(tmp_path, *QUICK, "--repeat", 2, "--param", "block_c=16")
    assert data["runs"][0]["repeats"] == 2
    assert "block_c=16" in printed
    assert run_cli("report").stdout == printed


def test_a_cache_that_cannot_be_written_is_no_error(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/proc/nowhere")
    assert run_cli(*QUICK).returncode == 0
    assert "no last run" in run_cli("report").stderr


def on_terminal(*args, **environment):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "80", "NO_COLOR": "", **environment}
    with subprocess.Popen([*COMMAND, *args], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as screen, pytest.raises(OSError, match="Input/output"):  # noqa: PT012
            while True:
                shown += screen.read(1 << 16)
    return shown.decode()


def test_a_terminal_gets_progress_and_colour_and_a_pipe_neither():
    shown = on_terminal(*QUICK)
    assert "Sampling" in shown
    assert "\x1b[1;31m" in shown
    assert "\x1b" not in on_terminal("report", NO_COLOR="1")
    piped = run_cli("report")
    assert "\x1b" not in piped.stdout
    assert not piped.stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["cache_block_conv_pb"], "did you mean cache_block_conv_"),
        (["recrod", "--", "true"], "did you mean record?"),
        ([CODELET, "--shape", "1,8,8,2,2,5,5"], "does not fit"),
        ([CODELET, "--shape", "1,8,8"], "seven numbers"),
        ([CODELET, "--shape", "1,0,8,8,8,3,3"], "'0' is not a whole number of 1 or more"),
        ([CODELET, "--shape", "4096,1024,1024,512,512,3,3"], "memory"),
        ([CODELET, "--layer", "vgg16.conv9"], "unknown layer"),
        ([CODELET, "--param", "tiles=3"], "tiles"),
        ([CODELET, "--seconds", "nan"], "not a number above 0"),
        ([CODELET, "--threads", "5000"], "limit of 1024"),
        ([CODELET, "-o", "/proc/t.md"], "cannot write /proc/t.md"),
        ([CODELET, "-o", "nowhere/t.md"], "there is no folder"),
        ([CODELET, "-o", "t.pdf"], "names no format"),
    ],
)
def test_refusals_come_before_anything_runs(args, cause):
    # A run that began would outlast the time-out.
    done = run_cli(args[0], "--seconds", "1000", *args[1:], timeout=200)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_an_address_space_limit_counts_as_memory():
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))

    done = run_cli(CODELET, "--shape", "64,256,256,224,224,1,1", preexec_fn=limit)
    assert done.returncode == 2
    assert "this shape needs about" in done.stderr


@pytest.mark.skipif("avx512" in supported_isas(), reason="this CPU has AVX-512")
def test_avx512_is_refused_on_a_cpu_without_it():
    done = run_cli(CODELET, "--isa", "avx512")
    assert done.returncode == 2
    assert "this CPU has no avx512" in done.stderr
