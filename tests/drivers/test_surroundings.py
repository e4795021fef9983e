"""Streams that are closed or full, and limits that are too low."""

import os
import subprocess

import pytest

from tests.support.cli import COMMAND, UNPRIVILEGED, run_cli
from tests.support.lockdown import WITHOUT_PERF
from tests.support.sampled import BOTH_SAMPLERS, program

LOST = [">&-", ">/dev/full", "2>&-", "2>/dev/full", "<&- >&- 2>&-"]


def shell(before, after, *words, prefix=()):
    command = ["bash", "-c", f'{before} exec "$@" {after}', "bash", *prefix, *COMMAND, *words]
    return subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=120)


@pytest.fixture(scope="module")
def slower(tmp_path_factory):
    """Two profiles, of which the second is a regression."""
    paths = [tmp_path_factory.mktemp("runs") / "r.profile" for _ in range(2)]
    for path, seconds in zip(paths, (0.1, 0.6), strict=True):
        run_cli("record", "-o", path, program("phases"), seconds, 0)
    return ["report", *paths, "--fail-on-regression", 10]


@pytest.mark.parametrize("redirection", LOST)
def test_record_keeps_the_programs_status_streams_and_profile(redirection, tmp_path):
    script = (
        'for n in 0 1 2; do [ -e /proc/$$/fd/$n ] && open=$open$n; done; echo $open >"$0"; exit 7'
    )
    command = ["sh", "-c", script, tmp_path / "open"]
    done = shell("", redirection, "record", "-o", tmp_path / "r.json", "--", *command)
    closed = {">&-": "1", "2>&-": "2", "<&- >&- 2>&-": "012"}.get(redirection, "")
    assert (done.returncode, done.stdout) == (7, "")
    assert set((tmp_path / "open").read_text().strip()) == set("012") - set(closed)
    assert (tmp_path / "r.json").exists()


def test_record_keeps_the_status_when_its_reader_has_left():
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([*COMMAND, "record", "sh", "-c", "exit 7"], stderr=writer).returncode == 7
    os.close(writer)


@pytest.mark.parametrize(("redirection", "cause"), [(">&-", "closed"), (">/dev/full", "No space")])
@pytest.mark.parametrize("command", ["regression", "list", "--help", "completion bash"])
def test_other_commands_say_that_their_output_is_lost(command, redirection, cause, slower):
    done = shell("", redirection, *(slower if command == "regression" else command.split()))
    last_line = done.stderr.splitlines()[-1]
    assert (done.returncode, "standard output" in last_line, cause in last_line) == (2, True, True)
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_an_error_that_cannot_be_told_keeps_its_status(redirection):
    done = shell("", redirection, "report", "missing.profile")
    assert (done.returncode, done.stdout) == (2, "")


@pytest.mark.parametrize("prefix", [[], WITHOUT_PERF], ids=["open", "locked down"])
@pytest.mark.parametrize("limit", [6, 9, 16, 27, 30, 33])
def test_a_low_limit_of_descriptors_is_named_or_suffices(limit, prefix, tmp_path):
    words = ["record", "-o", tmp_path / "r.html", "--", program("phases"), 0.1, 0]
    done = shell(f"ulimit -n {limit};", "", *words, prefix=prefix)
    if done.returncode or limit < 20:
        assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
        assert f"`ulimit -n` is {limit}" in done.stderr
    else:
        assert "early" in done.stderr


@BOTH_SAMPLERS
@pytest.mark.parametrize("limit", [1, 2, 3, 4, 5])
def test_a_low_limit_of_processes_is_named_or_suffices(limit, sampler):
    if not UNPRIVILEGED:
        pytest.skip("it takes root to get a user without other processes")
    # The one capability keeps the checkout readable.
    keep = [f"--{kind}-caps=+dac_override" for kind in ("inh", "ambient")]
    lone_user = ["prlimit", f"--nproc={limit}", "setpriv", f"--reuid={50_000 + os.getpid()}", *keep]
    done = shell("", "", "record", "--sampler", sampler, "--", "true", prefix=lone_user)
    assert "Traceback" not in done.stderr
    if done.returncode or limit == 1:
        assert (done.returncode, f"`ulimit -u` is {limit}" in done.stderr) == (2, True)
