"""Python's lines in real programs, against their own clocks."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from profile_codelet.profiler.runtimes.cpython import layouts
from profile_codelet.reports.stacks.folded import folded_text
from tests.support.cli import COMMAND, UNPRIVILEGED, record_json
from tests.support.lockdown import WITHOUT_READING
from tests.support.python_scripts import (
    POOLS,
    SCRIPTS,
    TWO_LIBRARIES,
    other_python,
    pools_library,
    record_script,
)
from tests.support.sampled import BOTH_SAMPLERS, attached, running

HALF = {"SCALE": "0.5"}
SPINS = "print('ready', flush=True)\nwhile True: sum(range(1000))"


def assert_timed(recorded, names=None, margin=0.1):
    """The margin is a share of the time of all those lines."""
    timed_s = {name: it for name, it in recorded.timed_s.items() if name in (names or [name])}
    found_s = {name: recorded.seconds(name) for name in timed_s}
    assert found_s == approx(timed_s, abs=margin * sum(timed_s.values()))


@BOTH_SAMPLERS
def test_lines_have_their_time_in_its_three_parts(sampler):
    recorded = record_script("phases.py", sampler=sampler)
    assert_timed(recorded)
    parts = {"generator": "interpreter_pct", "native": "native_pct", "kernel": "kernel_pct"}
    for name, part in parts.items():
        assert getattr(recorded.line(name), part) > 0.6 * recorded.line(name).share_pct, name
    functions = [recorded.line(name).function for name in recorded.timed_s]
    assert functions == ["Größe.__init__", "squares", "descend", "touch"]
    for line in recorded.run.python.lines:
        assert line.interpreter_pct + line.native_pct + line.kernel_pct == approx(line.share_pct)
        assert sum(it.share_pct for it in line.rows) == approx(line.share_pct)
    assert sum(it.share_pct for it in recorded.run.python.packages) == approx(100)


@pytest.mark.parametrize("version", ["Debian's", "3.12", "3.13", "3.14t", "3.15"])
def test_other_interpreters(version):
    python = "/usr/bin/python3" if version == "Debian's" else other_python(version)
    if subprocess.run(
        [python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]
    ).returncode:
        pytest.skip(f"{python} is older than 3.11")
    recorded = record_script("phases.py", python=[python], env=HALF)
    assert_timed(recorded, margin=0.15)
    assert recorded.line("constructor").function == "Größe.__init__"
    assert not [it for it in recorded.run.warnings if "-g" in it or "Python" in it]


def test_an_old_interpreter_gets_a_note_and_no_lines():
    run = record_script("phases.py", python=[other_python("3.10")], env={"SCALE": "0.2"}).run
    assert run.python is None
    assert any("a CPython before 3.11" in it for it in run.warnings)


def test_a_newer_interpreter_gets_a_note_and_no_lines(monkeypatch):
    monkeypatch.setattr(layouts, "NEWEST_MINOR", sys.version_info.minor - 1)
    run = record_script("phases.py", env={"SCALE": "0.2"}).run
    assert run.python is None
    assert any(f"runs CPython 3.{sys.version_info.minor}." in it for it in run.warnings)


@BOTH_SAMPLERS
@pytest.mark.parametrize("turn_us", [20, 20_000])
def test_native_code_lies_under_its_own_line_however_short_the_turns(sampler, turn_us):
    """By the nearest snapshot alone, under half of it would with short turns."""
    recorded = record_script("interleaved.py", turn_us, sampler=sampler)
    # On a busy machine the fallback gets a hundred samples.
    assert_timed(recorded, margin=0.15 if sampler == "perf" else 0.25)
    if not any("seldom" in it for it in recorded.run.warnings):
        assert recorded.under_right_line(TWO_LIBRARIES) > 0.75


@BOTH_SAMPLERS
def test_threads_have_their_own_lines_and_a_librarys_work_goes_to_the_line_that_waits(sampler):
    assert_timed(record_script("workers.py", "threads", sampler=sampler))


@pytest.mark.parametrize(
    ("way", "waiting_line", "sampler"),
    [("fork", "starmap", "fallback"), ("spawn", "starmap", "auto"), ("joblib", "joblib", "auto")],
)
def test_worker_processes(way, waiting_line, sampler):
    recorded = record_script("workers.py", way, sampler=sampler)
    assert_timed(recorded, margin=0.25)
    assert recorded.under_right_line({waiting_line: "libcrypto"}) > 0.7


@BOTH_SAMPLERS
def test_native_pools_work_for_the_line_that_calls_them(sampler):
    env = {"OPENBLAS_NUM_THREADS": "2", "OPENBLAS_THREAD_TIMEOUT": "22"}
    recorded = record_script("pools.py", pools_library(), sampler=sampler, env=env)
    assert recorded.under_right_line(POOLS) > 0.8
    assert_timed(recorded, ["python", "sleeps", "openmp"], margin=0.15)


@pytest.mark.parametrize("version", ["this", "3.12", "3.15"])
def test_pythons_frames_are_spliced_into_the_stacks_also_with_trampolines(version):
    python = [sys.executable] if version == "this" else [other_python(version), "-X", "perf"]
    recorded = record_script("phases.py", python=python, env=HALF, calls=True)
    for thread in recorded.run.threads:
        Path(f"/tmp/perf-{thread.pid}.map").unlink(missing_ok=True)
    assert recorded.run.unfollowed_pct < 15
    stacks = [
        line.rpartition(" ")[0].split(";") for line in folded_text(recorded.profile).splitlines()
    ]
    in_generator = [it for it in stacks if any(step.startswith("squares.<locals>") for step in it)]
    names = [[step.partition(" (")[0] for step in stack[:4]] for stack in in_generator]
    assert 2 * names.count(["<module>", "main", "squares", "squares.<locals>.<genexpr>"]) > len(
        names
    )
    deepest = max(stacks, key=lambda it: it.count("descend (phases.py:24)"))
    assert deepest[2:53] == ["descend (phases.py:24)"] * 50 + ["descend (phases.py:25)"]
    assert sum(it.own_s for it in recorded.run.stacks) == approx(recorded.run.cpu_s)


@BOTH_SAMPLERS
def test_attaching(sampler):
    with (
        running(sys.executable, "-c", SPINS) as process,
        attached(process.pid, sampler=sampler) as it,
    ):
        while it.sample_count < 30:
            it.wait(0.05)
        recording = it.finish().recording
    stacks = recording.python
    own = [stacks.own_frames[recording.frames[it.frame].python] for it in recording.samples]
    assert {stacks.place_of(it).key for it in own if it >= 0} == {("<string>", 2)}


def test_a_process_in_another_pid_namespace():
    unshare = ["unshare", "--map-root-user", "--pid", "--fork"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no PID namespace")
    recorded = record_script("workers.py", "threads", python=[*unshare, sys.executable], env=HALF)
    assert_timed(recorded, margin=0.15)


@BOTH_SAMPLERS
def test_the_program_keeps_its_signals_and_gets_no_hook(sampler, tmp_path):
    code = (
        "import signal, sys, threading, time\n"
        "caught = []\n"
        "for it in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:\n"
        "    signal.signal(it, lambda number, _: caught.append(number))\n"
        "while time.process_time() < 0.3: sum(i for i in range(99))\n"
        "print(caught, sys.gettrace(), sys.getprofile(), threading.active_count())"
    )
    options = {"options": ["--sampler", sampler, "--no-work"], "unprivileged": True}
    export = record_json(tmp_path, sys.executable, "-c", code, **options)
    assert export["process"].stdout == "[] None None 1\n"
    first = export["runs"][0]["python_lines"][0]
    assert (first["file"], first["line"], first["text"][:5]) == ("<string>", 5, "while")


@pytest.mark.perf_events
def test_the_reason_is_given_where_memory_cannot_be_read():
    record = [*COMMAND, "record", "--no-work"]
    script = ["--", sys.executable, SCRIPTS / "phases.py"]
    options = {"capture_output": True, "text": True, "env": {**os.environ, "SCALE": "0.2"}}
    done = subprocess.run([*UNPRIVILEGED, *WITHOUT_READING, *record, *script], **options)
    assert "process_vm_readv is denied" in done.stderr
    assert "phases.py:" not in done.stderr
