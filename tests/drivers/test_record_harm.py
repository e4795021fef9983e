"""Whichever of our processes dies or stops, and whenever, the program does as it would alone."""

import os
import re
import select
import signal
import subprocess

import pytest

from profile_codelet.profiler.system import procfs
from tests.support.cli import COMMAND, run_cli
from tests.support.harm_trials import run_trial
from tests.support.sampled import child_named, program, running

RESTARTS_WAITS = os.uname().machine == "x86_64"


@pytest.mark.parametrize("seed", range(12))
def test_a_trial_under_the_fallback_agrees(seed):
    trial = run_trial(seed, "fallback")
    assert trial.agrees, trial
    assert trial.interruptions <= trial.helper_was_killed or not RESTARTS_WAITS, trial


@pytest.mark.perf_events
@pytest.mark.parametrize("seed", range(12, 20))
def test_a_trial_under_perf_agrees_to_the_last_count(seed):
    trial = run_trial(seed, "perf")
    assert trial.agrees, trial
    assert (trial.short_transfers, trial.interruptions) == (0, 0), trial


def test_a_tracer_that_is_stopped_again_and_again_holds_no_thread_for_long():
    options = ["--sampler", "fallback", "--frequency", 5000]
    with running(*COMMAND, "record", *options, "--", program("phases"), 1, 0) as recorder:
        others = {child_named(recorder.pid, name) for name in ("phases", "signal-witness")}
        (tracer,) = procfs.child_ids(recorder.pid) - others
        states, handle = set(), os.pidfd_open(tracer)
        for _ in range(20_000):
            if select.select([recorder.stdout], [], [], 0.003)[0]:
                break
            signal.pidfd_send_signal(handle, signal.SIGSTOP)
            states.add(procfs.stat(tracer).state)
        os.close(handle)
        assert recorder.stdout.readline() == "done\n"
        assert recorder.wait(60) == 0
    assert "T" in states


def test_a_killed_tracer_is_reported_and_the_time_adds_up():
    command = [*COMMAND, "record", "--sampler", "fallback", "--", program("phases"), 0.3, 0]
    with running(*command, stderr=subprocess.PIPE) as recorder:
        for pid in procfs.child_ids(recorder.pid) - {child_named(recorder.pid, "phases")}:
            os.kill(pid, signal.SIGKILL)
        report = recorder.stderr.read()
        assert recorder.wait() == 0
    assert "process was killed" in report
    assert "[unsampled]" in report


def test_a_short_count_that_the_program_expects_is_left_to_it():
    done = run_cli("record", "--sampler", "fallback", "--", program("through_own_pipe", "-static"))
    assert done.returncode == 0
    assert "reads or writes short" not in done.stderr


def test_transfers_that_a_stop_has_cut_short_are_reported():
    """Only a stop shortens a read of /dev/zero, and dd counts those."""
    dd = ["dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=40"]
    done = run_cli("record", "--sampler", "fallback", "--", *dd, env={**os.environ, "LC_ALL": "C"})
    whole, partial = map(int, re.findall(r"(\d+)\+(\d+) records in", done.stderr)[0])
    assert (whole + partial, done.returncode) == (40, 0)
    assert partial <= 4
    if RESTARTS_WAITS:
        assert (f"cut {partial} of" in " ".join(done.stderr.split())) == bool(partial)
