"""A block's program can't see its helper, and survives whatever happens to it."""

import json
import os
import subprocess
import sys
import time

import pytest

from profile_codelet.profiler.system import procfs
from tests.support.tools import FIXTURES, require

SCENES = [sys.executable, str(FIXTURES / "api" / "surroundings.py")]
SAMPLERS = [pytest.param("perf", marks=pytest.mark.perf_events), "fallback"]


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def play(*arguments, prefix=()):
    command = [*prefix, *SCENES, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_reaper_of_orphans_meets_only_its_own_children(sampler):
    facts = play("reaping", sampler)
    assert (facts["seen"], facts["signals"], facts["strangers"]) == ([], 0, [])
    assert facts["only_own"]
    # The helper takes several times as much CPU time as these margins.
    assert facts["cpu_s"] == pytest.approx(0.1, abs=0.07)
    assert facts["children_s"] < 0.07


def test_the_copy_that_compiles_again_is_unseen_too():
    assert play("recompiling", "auto") == {"signals": 0, "seen": [], "has_lines": True}


@pytest.mark.parametrize(("sampler", "moment"), [("auto", 0), ("fallback", "inside")])
def test_a_killed_helper_costs_only_the_result(tmp_path, sampler, moment):
    facts = play("attacked", sampler, "helper", "SIGKILL", moment)
    assert "ended early" in facts["outcome"]
    assert (facts["seen"], facts["signals"], os.listdir(tmp_path)) == ([], 0, [])


@pytest.mark.parametrize(
    ("victim", "moment"), [("helper", 0), ("helper", "inside"), ("keeper", "inside")]
)
def test_a_stopped_helper_still_gives_its_result(victim, moment):
    facts = play("attacked", "fallback", victim, "SIGSTOP", moment)
    assert (facts["outcome"], facts["seen"]) == ("fallback", [])


@pytest.mark.perf_events
def test_a_killed_keeper_leaves_no_child():
    facts = play("attacked", "perf", "keeper", "SIGKILL", "inside")
    assert "ended early" in facts["outcome"]
    assert facts["seen"] == []


@pytest.mark.parametrize(("sampler", "stopped"), [("auto", "stopped"), ("fallback", "")])
def test_nothing_outlives_a_killed_program(tmp_path, sampler, stopped):
    command = [*SCENES, "killed", sampler, stopped]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        ours = json.loads(program.stdout.readline())
        assert len(ours) >= 2
        deadline_s = time.monotonic() + 60
        while any(map(procfs.is_running, ours)) and time.monotonic() < deadline_s:
            time.sleep(0.02)
        assert not any(map(procfs.is_running, ours))
        assert os.listdir(tmp_path) == []


def test_closed_standard_streams_stay_closed_and_sigchld_may_be_ignored():
    facts = play("without_streams", "auto")
    assert facts["taken"] == []
    assert facts["samples"] > 0


def test_too_few_descriptors_are_named(tmp_path):
    facts = play("limited", "auto", "RLIMIT_NOFILE", *range(5))
    assert all("`ulimit -n`" in outcome for outcome in facts["outcomes"])
    assert (facts["leaked"], facts["seen"], os.listdir(tmp_path)) == (0, [], [])


def test_too_few_processes_are_named():
    prefix, spares = [], [1]
    if os.geteuid() == 0:
        # The limit binds neither root nor its capabilities. This user has no other process.
        user = f"--ruid={2_000_000 + os.getpid()}"
        prefix, spares = (
            [require("setpriv"), user, "--bounding-set=-all", "--inh-caps=-all"],
            [1, 2],
        )
        if subprocess.run([*prefix, "true"], capture_output=True).returncode:
            pytest.skip("this container has no other user ids")
    facts = play("limited", "auto", "RLIMIT_NPROC", *spares, prefix=prefix)
    assert all("`ulimit -u`" in outcome for outcome in facts["outcomes"])
    assert (facts["leaked"], facts["seen"]) == (0, [])
