import sys
from pathlib import Path

import pytest

from profile_codelet.profiler.tuning.process import KEPT_BYTES, run_command
from tests.support.programs import build

MEBIBYTE = 1 << 20


def test_peak_memory_is_the_programs_own():
    """This process holds far more than either, and the kernel would pass that on to a child."""
    program = str(build("tune/touch_memory.c"))
    small, large = (run_command([program, mib], 60, {}).peak_memory_bytes for mib in ("0", "20"))
    assert small < 4 * MEBIBYTE
    assert large - small == pytest.approx(20 * MEBIBYTE, abs=3 * MEBIBYTE)


def test_time_covers_the_run():
    outcome = run_command(["sleep", "0.2"], 60, {})
    assert outcome.cpu_s < 0.2 <= outcome.wall_s


def test_the_program_sees_nothing_of_the_launcher():
    script = 'echo "${LD_PRELOAD-unset} $N"; grep SigBlk /proc/self/status; ls /proc/self/fd'
    words = run_command(["bash", "-c", script], 60, {"N": "4"}).stdout.split()
    assert words == ["unset", "4", "SigBlk:", "0" * 16, "0", "1", "2", "3"]
    preload = {"LD_PRELOAD": "libm.so.6"}
    assert run_command(["printenv", "LD_PRELOAD"], 60, preload).stdout == "libm.so.6\n"


def test_a_timeout_ends_all_that_the_program_started():
    script = "sleep 100 & echo $!; setsid sleep 100 & echo $!; trap '' TERM; wait"
    outcome = run_command(["sh", "-c", script], 1, {})
    assert outcome.status == "timeout"
    assert [Path("/proc", pid).exists() for pid in outcome.stdout.split()] == [False, False]


def test_a_child_that_keeps_the_output_open_does_not_hold_the_search():
    assert run_command(["sh", "-c", "sleep 1000 & echo done"], 1000, {}).stdout == "done\n"


def test_long_output_keeps_both_ends():
    script = "print('first'); print('filler\\n' * 3_000_000); print('last')"
    output = run_command([sys.executable, "-c", script], 60, {}).stdout
    assert set(output.split()) == {"first", "filler", "last"}
    assert len(output) < 3 * KEPT_BYTES


def test_a_missing_program_is_a_failure():
    outcome = run_command(["./absent"], 60, {})
    assert (outcome.status, outcome.detail) == (
        "failed",
        "cannot run ./absent: No such file or directory",
    )
