"""What is particular to the fallback, which follows a program without staying attached."""

import ctypes
import json
import os
import signal
import subprocess
import sys

import pytest
from pytest import approx

from profile_codelet.profiler.isa.registers import HOST, X86_64
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.sampling.sources.ptrace import births, registers
from profile_codelet.profiler.system import procfs
from tests.support.cli import COMMAND, UNPRIVILEGED, run_cli
from tests.support.programs import build
from tests.support.sampled import Totals, attached, launched, program, running, sample, wait_until

UNDER_YAMA = [
    sys.executable,
    "-c",
    "from profile_codelet.drivers import cli; from profile_codelet.profiler.system import procfs\n"
    "procfs.yama_scope = lambda: 1; raise SystemExit(cli.main())",
    *("record", "--sampler", "fallback"),
]


def under_yama(*words):
    return subprocess.run([*UNDER_YAMA, *map(str, words)], capture_output=True, text=True)


def test_a_sleeping_program_is_never_traced():
    with launched("sleep", 100, sampler="fallback") as session:
        wait_until(lambda: procfs.stat(session.pid).state == "S")
        session.wait(0.1)
        sleeps = procfs.status_field(session.pid, "voluntary_ctxt_switches")
        session.wait(0.2)
        assert procfs.status_field(session.pid, "TracerPid") == "0"
        assert procfs.status_field(session.pid, "voluntary_ctxt_switches") == sleeps
        os.kill(session.pid, signal.SIGKILL)


def test_work_in_short_bursts_between_harmless_sleeps_is_sampled():
    found = sample(program("handing_over"), sampler="fallback")
    assert found.cpu_s["burst"] > 0.5 * found.total_s  # About 0.85 under perf.


@pytest.mark.parametrize("has_counter", [True, False])
def test_an_orphan_whose_parent_was_never_seen_is_followed(has_counter, monkeypatch):
    if not has_counter:
        monkeypatch.setattr(births.Births, "_read_last_id", lambda _: 0)
    script = f"(setsid {program('phases')} 0.5 0 >/dev/null &); sleep 0.3"
    found = sample("sh", "-c", script, sampler="fallback")
    assert found.cpu_s["early"] == approx(0.5, abs=0.1)


def test_an_orphan_that_is_first_seen_in_the_middle_of_an_exec_is_found():
    # Its environment reads as empty then, and a chain of `env` is there for much of its time.
    script = f"{'env ' * 50} sleep 60 >/dev/null & echo $!"
    finder, found, orphans = births.Births(os.getppid(), b"MARK=1"), set(), set()

    def found_all():
        found.update(birth.pid for birth in finder.find(()))
        return orphans <= found

    try:
        for _ in range(60):
            started = subprocess.check_output(script, shell=True, env={**os.environ, "MARK": "1"})
            orphans.add(int(started))
            wait_until(found_all, patience_s=20)
    finally:
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)


def test_a_process_beside_the_program_is_left_alone():
    with launched("sleep", 0.5, sampler="fallback") as session:
        subprocess.run([program("phases"), "0.1", "0"], stdout=subprocess.DEVNULL)
        session.wait()
        assert [thread.name for thread in session.finish().recording.threads] == ["sleep"]


@pytest.mark.parametrize("how", ["kill", "exit", "exec"])
@pytest.mark.parametrize("as_parent", [False, True])
def test_a_thread_that_ends_while_it_is_held_can_be_waited_for(as_parent, how):
    record = UNDER_YAMA if as_parent else [*COMMAND, "record", "--sampler", "fallback"]
    command = [*record, "--calls", "--frequency", "5000", "--", program("sudden_ends"), how, "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "all were collected\n")


def test_a_program_that_needs_ptrace_and_fails_is_told_why():
    done = run_cli("record", "--sampler", "fallback", "--frequency", 5000, program("debugger"), 100)
    assert done.returncode == 3
    assert "debugger uses ptrace itself" in " ".join(done.stderr.split())


def test_leak_sanitizer_is_named_only_when_the_program_fails():
    binary = build("sampling/orphan.c", "-fsanitize=leak")
    failed = sample(binary, 0, sampler="fallback")
    assert "orphan uses ptrace through LeakSanitizer" in " ".join(failed.recording.warnings)
    assert not sample(program("orphan"), 0, sampler="fallback").recording.warnings


def test_a_process_under_a_debugger_is_refused_by_name():
    script = (
        "import ctypes, os\n"
        "if not (pid := os.fork()): os.read(0, 1), os._exit(0)\n"
        "ctypes.CDLL(None).ptrace(0x4206, pid, 0, 0); print('ready', flush=True); os.wait()"
    )
    with running(sys.executable, "-S", "-c", script) as debugger:
        (traced,) = procfs.child_ids(debugger.pid)
        refusal = pytest.raises(UserError, match=f"already traced, by process {debugger.pid}")
        with refusal, attached(traced, sampler="fallback"):
            pass


def test_two_recordings_can_share_a_process():
    with (
        running(program("phases"), 100, 0) as process,
        attached(process.pid, sampler="fallback") as first,
        attached(process.pid, sampler="fallback") as second,
    ):
        wait_until(lambda: second.wait(0.05) or second.sample_count > 10)
        assert Totals(first.finish()).cpu_s["early"] > 0 < Totals(second.finish()).cpu_s["early"]


def test_under_yama_the_tracer_is_the_parent_and_the_status_is_kept():
    script = f"cat /proc/$PPID/stat; (env -i {program('phases')} 0.2 0 >/dev/null &); exit 9"
    done = under_yama("--", "sh", "-c", script)
    parent = procfs.parse_stat(done.stdout.encode())
    assert parent.parent_pid != os.getpid()
    assert (done.returncode, "early" in done.stderr) == (9, True)


def test_under_yama_a_program_outlives_the_window_and_the_tracer():
    window = under_yama("--seconds", 0.1, "--", "sh", "-c", "sleep 1; kill -0 $PPID && exit 4")
    assert window.returncode == 4
    assert under_yama("--", "sh", "-c", "kill -9 $PPID; sleep 0.1; exit 5").returncode == 5


def test_under_yama_a_program_that_cannot_run_is_refused(tmp_path):
    (noise := tmp_path / "noise").write_bytes(b"\1\2\3")
    noise.chmod(0o755)
    done = under_yama("--", noise)
    assert (done.returncode, "neither an ELF" in done.stderr) == (2, True)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_block_follows_its_python_children(method, tmp_path):
    """Under Yama, each of them must allow it."""
    (script := tmp_path / "pool.py").write_text(
        "import multiprocessing, os, zlib, profile_codelet\n"
        "if __name__ == '__main__':\n"
        "    with profile_codelet.profile(sampler='fallback') as run:\n"
        f"        with multiprocessing.get_context('{method}').Pool(1) as pool:\n"
        "            pool.apply(zlib.compress, [os.urandom(20 << 20)])\n"
        "    print(run.result.to_json())"
    )
    done = subprocess.run([*UNPRIVILEGED, sys.executable, script], capture_output=True, check=True)
    export = json.loads(done.stdout)
    assert not any("could not be sampled" in it for it in export["runs"][0]["warnings"])
    assert (
        sum(row["runs"][0]["samples"] for row in export["rows"] if row["kind"] == "function") > 15
    )


@pytest.mark.skipif(HOST is not X86_64, reason="aarch64 knows a call by the code alone")
@pytest.mark.parametrize(
    ("code", "has_left_call"), [(b"\x0f\x05\x90", True), (b"\x90\x90\x90", False)]
)
def test_a_stop_just_after_a_call_is_told_from_a_jump_through_rcx(code, has_left_call):
    memory, values = ctypes.create_string_buffer(code), [0] * 27
    values[registers.RIP] = values[registers.RCX] = ctypes.addressof(memory) + 2
    assert registers.has_just_left_call(os.getpid(), values) == has_left_call
