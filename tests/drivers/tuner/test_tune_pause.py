"""A search that is stopped and continued, by a real shell's job control and by signals."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from profile_codelet.profiler.system import procfs
from tests.support.cli import COMMAND, run_cli
from tests.support.sampled import wait_until
from tests.support.tools import FIXTURES, require

# The tests themselves may have been started with the signals of job control ignored.
STOPPABLE = ["env", "--default-signal=TSTP,TTIN,TTOU"]
TUNE = [*STOPPABLE, *COMMAND, "tune", "--repeat", "1", "--confirm", "8", "--journal", "log"]
COST = ["--param", "X=a,b", "--metric", "cost", "--minimize", "cost"]
HELD = [*COST, "--", "./held.sh", "{X}"]
KERNEL = """
import os, time
def work(size):
    if not os.path.exists("family"):
        with open("members", "w") as members: print(os.getpid(), file=members)
        os.rename("members", "family")
        while not os.path.exists("go"): time.sleep(0.01)
        raise ValueError("the paused run")
def work_setup(size=1): return size
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FIXTURES / "tune/held.sh", tmp_path)
    Path("hold").write_text("b")


@contextmanager
def job(*args):
    """In a process group of its own, since an orphaned one cannot be stopped from a terminal."""
    with subprocess.Popen([*TUNE, *args], process_group=0, stdout=subprocess.DEVNULL) as tuner:
        try:
            yield tuner
        finally:
            tuner.kill()


@contextmanager
def interactive_shell():
    """Gives the function that types."""
    ours, theirs = os.openpty()
    command = [require("setsid"), "--ctty", require("bash"), "--norc", "--noediting", "-i"]
    environment = {**os.environ, "HISTFILE": os.devnull}
    shell = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)

    def drain():
        with suppress(OSError):
            while os.read(ours, 1 << 16):
                pass

    reader = threading.Thread(target=drain, daemon=True)
    reader.start()
    try:
        yield lambda keys: os.write(ours, keys.encode())
    finally:
        shell.send_signal(signal.SIGHUP)
        shell.wait()
        reader.join()
        os.close(ours)


def family():
    wait_until(Path("family").exists)
    return [int(pid) for pid in Path("family").read_text().split()]


def stopped(pids):
    return [pid for pid in pids if (stat := procfs.stat(pid)) and stat.state == "T"]


def await_stop(pids):
    wait_until(lambda: stopped(pids) == pids, 20)


def release(pids, status=0):
    wait_until(lambda: not stopped(pids), 20)
    assert all(map(procfs.is_running, pids))
    Path("go.part").write_text(str(status))
    Path("go.part").rename("go")


def calls():
    return Path("calls").read_text().split()


def runs():
    entries = map(json.loads, Path("log").read_text().splitlines())
    return [entry for entry in entries if entry.get("type") == "run"]


def test_ctrl_z_and_fg_reach_everything_and_the_pause_enters_no_figure():
    with interactive_shell() as type_in:
        start_s = time.monotonic()
        type_in(shlex.join([*TUNE, *HELD]) + "\n")
        pids = family()
        type_in("\x1a")
        await_stop(pids)
        unpaused_s = time.monotonic() - start_s
        time.sleep(1)
        start_s = time.monotonic()
        type_in("fg; echo $? > part; mv part status\n")
        release(pids)
        wait_until(Path("status").exists)
        unpaused_s += time.monotonic() - start_s
    assert Path("status").read_text() == "0\n"
    assert calls() == ["a", "b", "b"]
    assert [run["result"]["metrics"]["cost"] for run in runs()] == [1, 1]
    assert sum(run["result"]["metrics"]["seconds"] for run in runs()) < unpaused_s
    assert sum(run["spent_s"] for run in runs()) < unpaused_s


def test_every_signal_that_stops_does_so_sent_to_the_job_or_to_tune_alone():
    with job(*HELD) as tuner:
        pids = family()
        for send in (os.killpg, os.kill):
            for number in (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGSTOP):
                send(tuner.pid, number)
                await_stop(pids)
                send(tuner.pid, signal.SIGCONT)
                wait_until(lambda: not stopped(pids), 20)
        release(pids, status=3)
        assert tuner.wait() == 0
    assert [run["result"]["status"] for run in runs()] == ["ok", "ok"]


@pytest.mark.parametrize(("status", "pause_s", "builds"), [(0, 4, "ab"), (1, 0, "abb")])
def test_a_paused_build_outlasts_its_limit_and_is_repeated_only_if_it_fails(
    status, pause_s, builds
):
    limit = ["--build-timeout", str(pause_s or 60)]
    with job(*COST, *limit, "--build", "./held.sh {X}", "--", "echo", "cost=1") as tuner:
        pids = family()
        tuner.send_signal(signal.SIGTSTP)
        await_stop(pids)
        time.sleep(pause_s)
        tuner.send_signal(signal.SIGCONT)
        release(pids, status)
        assert tuner.wait() == 0
    assert calls() == [*builds, "a"]  # The best point is built again.
    assert [run["result"]["status"] for run in runs()] == ["ok", "ok"]


def test_a_codelets_worker_is_paused_and_measured_again():
    Path("kernel.py").write_text(KERNEL)
    with job("kernel.py:work", "--param", "size=1,2", "--default", "size=1") as tuner:
        pids = family()
        os.killpg(tuner.pid, signal.SIGTSTP)
        await_stop(pids)
        os.killpg(tuner.pid, signal.SIGCONT)
        release(pids)
        wait_until(runs)
    assert (runs()[0]["choices"], runs()[0]["result"]["status"]) == ({"size": 1}, "ok")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_search_killed_while_paused_leaves_nothing_stopped(number):
    serve = "setsid --fork sh -c 'echo $$ > part; mv part server; exec sleep 100'"
    settle = "sh -c 'until [ -e server ]; do sleep 0.01; done'"
    Path("build.sh").write_text(f"{serve}\n{settle}\n")
    with job("--build", "sh build.sh", *HELD) as tuner:
        pids, server = family(), int(Path("server").read_text())
        try:
            os.killpg(tuner.pid, signal.SIGTSTP)
            await_stop([*pids, server])
            os.killpg(tuner.pid, number)
            os.killpg(tuner.pid, signal.SIGCONT)  # As a shell's `kill %1` does.
            wait_until(lambda: not any(map(procfs.is_running, pids)) and not stopped([server]), 20)
            assert procfs.is_running(server)
        finally:
            os.kill(server, signal.SIGKILL)


def test_a_process_that_was_stopped_before_the_pause_stays_stopped():
    with job(*HELD) as tuner:
        *others, sleeper = pids = family()
        os.kill(sleeper, signal.SIGSTOP)
        await_stop([sleeper])
        tuner.send_signal(signal.SIGTSTP)
        await_stop(pids)
        tuner.send_signal(signal.SIGCONT)
        wait_until(lambda: not stopped(others), 20)
        assert stopped(pids) == [sleeper]


def test_endless_pauses_end_the_search_with_a_message():
    continue_tune = "kill -CONT $(grep PPid /proc/$PPID/status | cut -f2)"
    done = run_cli("tune", "--param", "X=a,b", "--", "sh", "-c", continue_tune, "{X}")
    assert done.returncode == 2
    assert "10 attempts in a row" in done.stderr
