"""The program gets each signal once, and finds signals as it would have alone."""

import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from profile_codelet.profiler.system import procfs
from tests.support.cli import COMMAND
from tests.support.sampled import BOTH_SAMPLERS, child_named, program, running, wait_until

INSTALLED = Path(sys.executable).with_name("profile-codelet")
SHOW = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
# A real-time signal is queued, so that two can never pass for one.
QUEUED, LAST = signal.SIGRTMIN + 1, signal.SIGRTMIN + 2


def to_job(recorder, number):
    os.killpg(recorder, number)


def to_each_process(recorder, number):
    for pid in (recorder, *procfs.child_ids(recorder)):
        os.kill(pid, number)


def as_timeout_does(recorder, number):
    os.kill(recorder, number)
    os.killpg(recorder, number)


def received(send, numbers, sampler="auto", leaves="nothing", prefix=()):
    """What the program got, and `record`'s status and report."""
    command = [*prefix, *COMMAND, "record", "--sampler", sampler, program("count_signals"), leaves]
    with running(*command, process_group=0, stderr=subprocess.PIPE) as recorder:
        counter, witness = (
            child_named(recorder.pid, n) for n in ("count_signals", "signal-witness")
        )
        if leaves != "nothing":
            wait_until(lambda: os.getpgid(witness) != recorder.pid)
        assert counter
        for number in numbers:
            send(recorder.pid, number)
        # `record` passes signals on in the order of their numbers.
        os.kill(recorder.pid, LAST)
        got = []
        while LAST not in got:
            assert select.select([recorder.stdout], [], [], 60)[0], got
            got += map(int, os.read(recorder.stdout.fileno(), 1000).split())
        report = recorder.communicate()[1]
    return sorted(got)[:-1], recorder.returncode, report


@BOTH_SAMPLERS
@pytest.mark.parametrize("send", [to_job, to_each_process, os.kill])
def test_any_signal_reaches_the_program_once(sampler, send):
    numbers = [signal.SIGUSR1, signal.SIGALRM, signal.SIGTERM, signal.SIGXCPU, QUEUED, QUEUED]
    got, status, report = received(send, numbers, sampler)
    assert (got, status) == (numbers, 6)
    assert "ended by SIGTERM" in report


def test_a_signal_for_record_and_then_for_its_job_comes_once():
    assert received(as_timeout_does, [signal.SIGUSR1])[0] == [signal.SIGUSR1]


@pytest.mark.parametrize("leaves", ["group", "session"])
@pytest.mark.parametrize("send", [to_job, to_each_process])
def test_a_program_that_left_the_group_gets_the_signal_once(send, leaves):
    assert received(send, [QUEUED], leaves=leaves)[:2] == ([QUEUED], 6)


def test_signals_are_passed_on_though_the_witness_is_stopped_or_dead():
    def after(fate):
        def send(recorder, number):
            os.kill(child_named(recorder, "signal-witness"), fate)
            time.sleep(0.05)
            (os.killpg if fate == signal.SIGSTOP else os.kill)(recorder, number)

        return received(send, [QUEUED])[:2]

    assert after(signal.SIGSTOP) == after(signal.SIGKILL) == ([QUEUED], 6)


def test_a_signal_that_the_job_ignores_does_not_end_the_recording():
    in_background = ["sh", "-c", "trap '' INT HUP; exec \"$@\"", "sh"]
    _, status, report = received(to_job, [signal.SIGINT, signal.SIGHUP], prefix=in_background)
    assert (status, "ended by" in report) == (6, False)


def test_the_witness_is_found_by_the_programs_words_and_not_by_ours():
    with running(INSTALLED, "record", program("count_signals"), "nothing") as recorder:
        words = procfs.read(f"/proc/{child_named(recorder.pid, 'signal-witness')}/cmdline")
        assert procfs.stat(recorder.pid).name == "profile-codelet"
    assert (b"count_signals\0nothing" in words, b"profile-codelet" in words) == (True, False)


@BOTH_SAMPLERS
@pytest.mark.parametrize(
    "ignored", [(), (signal.SIGPIPE, signal.SIGINT, signal.SIGCHLD), (signal.SIGXFSZ, QUEUED)]
)
def test_ignored_and_blocked_signals_are_inherited(sampler, ignored):
    def arrange():
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGTERM, LAST] if ignored else [])
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)

    def shown(*prefix):
        return subprocess.run([*prefix, *SHOW], capture_output=True, preexec_fn=arrange).stdout

    assert shown(INSTALLED, "record", "--sampler", sampler, "--repeat", "2", "--") == 2 * shown()


@pytest.mark.parametrize("trap", ["", "trap '' PIPE;"])
def test_as_a_module_it_learns_from_its_shell_what_was_ignored(trap):
    def shown(*prefix):
        command = ["sh", "-c", f'{trap} "$@"; true', "sh", *prefix, *SHOW]
        return subprocess.run(command, capture_output=True).stdout

    assert shown(*COMMAND, "record", "--") == shown()


def test_the_command_leaves_no_trace_in_the_environment():
    done = subprocess.run([INSTALLED, "record", "--", "env"], capture_output=True, text=True)
    assert "PROFILE_CODELET_JIT_JOURNALS" in done.stdout
    assert "IGNORED_SIGNALS" not in done.stdout
