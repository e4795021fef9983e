"""Times are right wherever a time namespace lies: around the profiler, the program or both."""

import json
import subprocess
import sys
import time

import pytest
from pytest import approx

from profile_codelet import load
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent import clock
from tests.support.cli import run_cli
from tests.support.numba_programs import environment
from tests.support.sampled import BOTH_SAMPLERS, program, running
from tests.support.tools import require


def in_namespace(offset_s, boot_offset_s=9000, as_user=True):
    """Without privileges it takes a user namespace, from which nothing outside can be sampled."""
    words = [require("unshare"), *["--map-root-user"] * as_user, "--time", "--fork"]
    words += [f"--monotonic={offset_s}", f"--boottime={boot_offset_s}"]
    done = subprocess.run([*words, "true"], capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"no time namespace can be made here ({done.stderr.strip()})")
    return words


def recorded(tmp_path, prefix, *arguments, **options):
    path = tmp_path / "r.profile"
    run_cli("record", "-o", path, *arguments, prefix=prefix, check=True, **options)
    return load(path).profile


def timeline_s(profile, name):
    (row,) = (row for row in profile.rows if row.name == name and row.kind == "function")
    return row.runs[0].timeline_s


@BOTH_SAMPLERS
@pytest.mark.parametrize(("around_all_s", "around_program_s"), [(-3, 0), (0, 5000)])
def test_phases_keep_their_place(sampler, around_all_s, around_program_s, tmp_path):
    outer, inner = (in_namespace(s) if s else [] for s in (around_all_s, around_program_s))
    arguments = ["--sampler", sampler, "--", *inner, program("phases"), 0.2, 0.2]
    profile = recorded(tmp_path, outer, *arguments)
    early, late = timeline_s(profile, "early"), timeline_s(profile, "late")
    assert [sum(early), sum(late)] == approx([0.2, 0.2], abs=0.05)
    change = next(index for index, time_s in enumerate(late) if time_s)
    assert sum(early[change + 2 :]) == 0  # A sample may straddle two slices.
    assert min(sum(map(bool, timeline)) for timeline in (early, late)) > 3
    recording = profile.runs[0].trace.recording
    assert all(-1 < it.started_s < it.ended_s <= recording.wall_s for it in recording.threads)


@BOTH_SAMPLERS
def test_a_window_holds_only_its_own_samples(sampler, tmp_path):
    """The phases end by the wall clock, so a busy machine does not move them."""
    work = f"timeout 0.2 {program('phases')} 9 0; sleep 0.3; timeout 0.8 {program('phases')} 0 9"
    window = ["--delay", 0.45, "--seconds", 0.6]
    arguments = ["--sampler", sampler, *window, "--", "sh", "-c", f"{work}; true"]
    profile = recorded(tmp_path, in_namespace(5000), *arguments)
    assert "early" not in {row.name for row in profile.rows}
    (run,) = profile.runs
    assert 0.8 * run.cpu_s - 0.03 < sum(timeline_s(profile, "late")) <= run.trace.recording.wall_s


@BOTH_SAMPLERS
def test_an_attached_thread_has_its_age_though_it_is_older_than_the_boot(sampler, tmp_path):
    worker, started_unix_s = program("phases"), time.time()
    with running(worker, 100, 0) as process:
        ready_unix_s, uptime_s = time.time(), time.clock_gettime(time.CLOCK_BOOTTIME)
        time.sleep(1 - uptime_s % 1)  # The boot can be moved by whole seconds only.
        prefix = in_namespace(5000, -int(uptime_s + 1), as_user=False)
        arguments = ["--sampler", sampler, "--pid", process.pid, "--seconds", 0.3]
        profile = recorded(tmp_path, prefix, *arguments)
    recording = profile.runs[0].trace.recording
    (thread,) = recording.threads
    assert started_unix_s - 0.2 < recording.started_unix_s + thread.started_s < ready_unix_s + 0.2
    assert sum(timeline_s(profile, "early")) > 0.8 * profile.runs[0].cpu_s - 0.02


def test_a_namespace_made_for_the_children_is_not_the_makers_own():
    code = f"""
import ctypes
from {clock.__name__} import clock_offset_ns
assert not ctypes.CDLL(None).unshare(0x80)  # CLONE_NEWTIME
with open("/proc/self/timens_offsets", "w") as offsets:
    offsets.write("monotonic 77 0")
print(clock_offset_ns())"""
    output = subprocess.check_output([*in_namespace(5000), sys.executable, "-c", code])
    assert int(output) == 5000 * 10**9


BLOCK = """
import json, sys, time
from numba import njit
from profile_codelet import profile

@njit
def kernel(count):
    total = 1.0
    for index in range(count):
        total += 1.0 / (index + total)
    return total

def work():
    before_s = time.thread_time()
    kernel(1)
    compiled_s = time.thread_time()
    while time.thread_time() < compiled_s + 0.2:
        kernel(1_000_000)
    with open("compile.json", "w") as file:
        json.dump(compiled_s - before_s, file)

if sys.argv[1:]:
    with profile(sampler=sys.argv[1]) as block:
        work()
    block.result.save("r.profile")
else:
    work()
"""


@pytest.mark.parametrize(
    ("sampler", "is_block"),
    [pytest.param("perf", True, marks=pytest.mark.perf_events), ("fallback", False)],
)
def test_numbas_compiler_gets_its_own_time(sampler, is_block, tmp_path):
    """A block shares the namespace with its profiler. Under `record` only the program has one."""
    (tmp_path / "block.py").write_text(BLOCK)
    command = [*in_namespace(5000), sys.executable, "block.py"]
    options = {"cwd": tmp_path, "env": environment()}
    if is_block:
        subprocess.run([*command, sampler], check=True, **options)
        profile = load(tmp_path / "r.profile").profile
    else:
        profile = recorded(tmp_path, [], "--sampler", sampler, "--", *command, **options)
    compile_s = json.loads((tmp_path / "compile.json").read_text())
    assert sum(timeline_s(profile, "[JIT compile]")) > 0.65 * compile_s
    assert sum(timeline_s(profile, "kernel")) == approx(0.2, abs=0.05)
