"""`record` as users run it."""

import json
import os
import pty
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest
from pytest import approx

from profile_codelet.drivers.profiles import open_profile
from profile_codelet.profiler.storage.profile_file import load_profile
from profile_codelet.profiler.system import procfs
from tests.support.cli import COMMAND, UNPRIVILEGED, record_json, run_cli
from tests.support.lockdown import WITHOUT_PERF, WITHOUT_SAMPLERS
from tests.support.programs import build
from tests.support.sampled import (
    BOTH_SAMPLERS,
    child_named,
    program,
    running,
    wait_for_cpu,
    wait_until,
)
from tests.support.tools import FIXTURES

FAST = ["--frequency", 1009]  # The fallback's default would need a longer run.


def run(*words, **options):
    return subprocess.run([*map(str, words)], capture_output=True, text=True, **options)


OPEN_AND_LOCKED_DOWN = pytest.mark.parametrize(
    "prefix",
    [pytest.param([], marks=pytest.mark.perf_events), WITHOUT_PERF],
    ids=["perf", "locked down"],
)


def limited(limit):
    return ["sh", "-c", f'ulimit {limit} && exec "$@"', "sh", *UNPRIVILEGED]


def seconds_in(export, function):
    rows = [row for row in export["rows"] if row["kind"] == "function" and row["name"] == function]
    return sum(row["runs"][0]["coverage_pct"] for row in rows) / 100 * export["runs"][0]["cpu_s"]


def read(path):
    return json.loads(path.read_text())


@OPEN_AND_LOCKED_DOWN
def test_loops_match_their_own_timing_without_privileges(prefix, tmp_path):
    command = ["record", *FAST, "-o", tmp_path / "r.json", "--", program("three_loops"), 60]
    done = run(*UNPRIVILEGED, *prefix, *COMMAND, *command)
    export, truth = read(tmp_path / "r.json"), json.loads(done.stdout)["loops"]
    assert export["runs"][0]["sampler"] == ("fallback" if prefix else "perf")
    assert any("seccomp" in warning for warning in export["runs"][0]["warnings"]) == bool(prefix)
    for line, time_s in truth.items():
        rows = [row for row in export["rows"] if row["kind"] == "loop" and row["line"] == int(line)]
        found_pct = sum(row["runs"][0]["coverage_pct"] for row in rows)
        assert found_pct == approx(100 * time_s / sum(truth.values()), abs=8 if prefix else 4)


@BOTH_SAMPLERS
def test_a_thousand_short_threads_add_up_under_a_low_descriptor_limit(sampler, tmp_path):
    command = ["record", "--sampler", sampler, "-o", tmp_path / "r.json", program("short_threads")]
    done = run(*limited("-n 40"), *COMMAND, *command)
    export = read(tmp_path / "r.json")
    assert export["runs"][0]["cpu_s"] == approx(float(done.stdout), rel=0.03)
    # Most of these threads end between two of the fallback's rounds.
    assert seconds_in(export, "brief") > (0.5 if sampler == "perf" else 0.05)


@BOTH_SAMPLERS
def test_a_pool_of_forked_python_workers_adds_up(sampler, tmp_path):
    command = [sys.executable, FIXTURES / "sampling/pool.py"]
    export = record_json(tmp_path, *command, options=["--sampler", sampler], unprivileged=True)
    in_library_s, total_s = map(float, export["process"].stdout.split())
    in_zlib = [row for row in export["rows"] if "libz" in row["module"]]
    found_pct = sum(row["runs"][0]["coverage_pct"] for row in in_zlib if row["kind"] == "function")
    # The interpreter's own exit comes after its last look at the clock.
    assert total_s * 0.97 < export["runs"][0]["cpu_s"] < total_s * 1.03 + 0.02
    assert found_pct == approx(100 * in_library_s / total_s, abs=8)
    assert max(row["runs"][0]["threads"] for row in in_zlib) == 3


@OPEN_AND_LOCKED_DOWN
def test_loops_are_charged_with_what_they_call_without_privileges(prefix, tmp_path):
    binary = program("callers", "-fomit-frame-pointer", "-lm")
    command = ["record", *FAST, "--calls", "-o", tmp_path / "r.json", binary, 50]
    truth = json.loads(run(*UNPRIVILEGED, *prefix, *COMMAND, *command).stdout)
    rows = [row for row in read(tmp_path / "r.json")["rows"] if row["kind"] == "loop"]
    for name in ("often", "seldom"):
        loop = next(row["runs"][0] for row in rows if row["function"] == name)
        expected_pct = 100 * truth[name] / (truth["often"] + truth["seldom"])
        assert loop["with_calls_pct"] == approx(expected_pct, abs=10 if prefix else 5)
        assert loop["inclusive_pct"] < 0.6 * loop["with_calls_pct"]


def test_recursion_is_not_counted_twice(tmp_path):
    export = record_json(tmp_path, program("recursion"), 28, 100, options=["--calls"])
    (branch,) = (row["runs"][0] for row in export["rows"] if row["name"] == "branch")
    assert branch["coverage_pct"] > 80
    assert branch["with_calls_pct"] == approx(branch["coverage_pct"], abs=1)


def test_a_source_file_edited_since_the_build_is_flagged(tmp_path):
    for name in ("phases.c", "burn.h"):
        shutil.copy(FIXTURES / "sampling" / name, tmp_path)
    binary = build(tmp_path / "phases.c", "-O2", "-g", output=tmp_path / "app")
    (tmp_path / "phases.c").write_text("\n" + (tmp_path / "phases.c").read_text())
    os.utime(binary, (time.time() - 60,) * 2)
    os.utime(tmp_path / "burn.h", (time.time() - 90,) * 2)
    (warning,) = (
        w for w in record_json(tmp_path, binary, 0.2, 0)["runs"][0]["warnings"] if "edit" in w
    )
    assert "phases.c" in warning


@pytest.mark.perf_events
def test_attaching_to_hundreds_of_threads_needs_few_descriptors(tmp_path):
    with running(*UNPRIVILEGED, program("late_thread"), 200) as target:
        command = ["record", "--pid", target.pid, "-o", tmp_path / "r.json"]
        words = [*map(str, [*limited("-n 40"), *COMMAND, *command])]
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as recorder:
            assert "Ctrl-C" in recorder.stderr.readline()
            print(file=target.stdin, flush=True)
            assert target.stdout.readline() == "done\n"
            recorder.send_signal(signal.SIGINT)
            assert "in_new_thread" in recorder.stderr.read()
        assert (recorder.returncode, target.poll()) == (0, None)
    export = read(tmp_path / "r.json")
    assert export["runs"][0]["sampler"] == "perf"
    assert seconds_in(export, "in_old_thread") == approx(0.3, abs=0.03)
    assert seconds_in(export, "in_new_thread") > 0.15


@pytest.mark.perf_events
def test_rings_shrink_to_the_locked_memory_limit(tmp_path):
    command = ["record", "--calls", "-o", tmp_path / "r.json", program("phases"), 0.3, 0]
    run(*limited("-l 1024"), *COMMAND, *command)
    export = read(tmp_path / "r.json")
    assert export["runs"][0]["sampler"] == "perf"
    assert any("locked memory" in warning for warning in export["runs"][0]["warnings"])
    assert seconds_in(export, "early") > 0.1


def test_the_program_keeps_its_streams_limits_and_status():
    script = "cat; ulimit -n; echo oops >&2; exit 9"
    prefix = ["sh", "-c", 'ulimit -S -n 50 && exec "$@"', "sh"]
    plain = run(*prefix, "sh", "-c", script, input="hello\n")
    done = run(*prefix, *COMMAND, "record", "--", "sh", "-c", script, input="hello\n")
    assert (done.stdout, done.returncode) == (plain.stdout, 9)
    assert done.stderr.startswith("oops\n")


def test_the_status_survives_a_parent_that_ignores_its_children():
    def ignore():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    assert run_cli("record", "--", "sh", "-c", "exit 3", preexec_fn=ignore).returncode == 3


@BOTH_SAMPLERS
def test_a_crash_still_gives_the_report(sampler, tmp_path):
    done = run_cli("record", "--sampler", sampler, "--", program("crash"), cwd=tmp_path)
    assert done.returncode == 128 + signal.SIGSEGV
    assert "doomed" in done.stderr


@BOTH_SAMPLERS
def test_sigterm_is_passed_on_and_gives_the_report(sampler):
    command = [*COMMAND, "record", "--sampler", sampler, "--", program("phases"), 100, 0]
    with running(*command, stderr=subprocess.PIPE) as recorder:
        wait_for_cpu(child_named(recorder.pid, "phases"), 0.1)
        recorder.terminate()
        assert "early" in recorder.stderr.read()
        assert recorder.wait() == 128 + signal.SIGTERM


@BOTH_SAMPLERS
def test_ctrl_c_reaches_the_program_once(sampler, tmp_path):
    script = (
        "import signal\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, {2}); print('ready', flush=True)\n"
        "signal.sigwait({2}); print('twice' if signal.sigtimedwait({2}, 0.4) else 'once')"
    )
    command = [
        "record",
        "--sampler",
        sampler,
        "-o",
        tmp_path / "r.json",
        sys.executable,
        "-c",
        script,
    ]
    keyboard, terminal = pty.openpty()
    words = ["setsid", "--ctty", "--wait", *COMMAND, *map(str, command)]
    with subprocess.Popen(words, stdin=terminal, stdout=subprocess.PIPE, text=True) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        os.write(keyboard, b"\x03")
        assert recorder.stdout.read() == "once\n"
    os.close(keyboard)
    os.close(terminal)
    assert recorder.returncode == 0
    assert "SIGINT" in " ".join(read(tmp_path / "r.json")["runs"][0]["warnings"])


def test_a_killed_job_leaves_a_profile_and_a_program_that_runs(tmp_path):
    saved = tmp_path / "r.profile"
    command = ["record", "--sampler", "fallback", "-o", saved, "--", program("phases"), 200, 0]
    hurried = (
        "from profile_codelet.drivers import cli; from profile_codelet.drivers.record import "
        "checkpoints; checkpoints._FIRST_PAUSE_S = 0.5; cli.main()"
    )
    with running(sys.executable, "-c", hurried, *command) as recorder:
        pid = child_named(recorder.pid, "phases")
        try:
            wait_until(saved.exists, patience_s=120)
            recorder.kill()
            wait_for_cpu(pid, procfs.process_cpu_ns(pid) / 1e9 + 0.05)
        finally:
            os.kill(pid, signal.SIGKILL)
    profile = open_profile(saved)
    assert profile.rows[0].name == "early"
    assert not profile.runs[0].trace.subject.complete


@BOTH_SAMPLERS
def test_a_starved_recorder_saves_early_and_the_analysis_is_made_up_for(sampler, tmp_path):
    saved, binary = tmp_path / "r.profile", shutil.copy(program("many_threads"), tmp_path)
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    command = [*one_cpu, *COMMAND, "record", "--sampler", sampler, "-o", saved, binary, 40, 100]
    with subprocess.Popen([*map(str, command)], start_new_session=True) as recorder:
        try:
            wait_until(saved.exists, patience_s=120)
        finally:
            os.killpg(recorder.pid, signal.SIGKILL)
    assert load_profile(saved).runs[0].trace.code.is_postponed
    assert "longer" in {row.function for row in open_profile(saved).rows if row.kind == "loop"}
    shutil.copy(program("crash"), binary)
    after_rebuild = open_profile(saved)
    assert "doomed" not in {row.function for row in after_rebuild.rows}
    assert any("found as it ran" in warning for warning in after_rebuild.runs[0].warnings)


def test_repeats_are_joined_and_a_failure_ends_them(tmp_path):
    run_cli("record", "--repeat", 3, "-o", tmp_path / "r.profile", program("phases"), 0.1, 0)
    (joined,) = load_profile(tmp_path / "r.profile").runs
    assert len(joined.trace.repeat_slices) == 3
    failing = run_cli("record", "--repeat", 3, "--", "sh", "-c", "echo once; exit 4")
    assert (failing.stdout, failing.returncode) == ("once\n", 4)


def test_after_its_window_the_program_runs_to_its_end(tmp_path):
    script = "sleep 1.5; echo end; exit 5"
    export = record_json(tmp_path, "sh", "-c", script, options=["--seconds", "0.3"])
    assert export["runs"][0]["wall_s"] == approx(0.3, abs=0.2)
    assert (export["process"].stdout, export["process"].returncode) == ("end\n", 5)
    assert any("sample" in warning for warning in export["runs"][0]["warnings"])


def test_a_window_of_a_running_process_on_a_locked_down_machine(tmp_path):
    with running(*UNPRIVILEGED, program("phases"), 100, 0) as target:
        window = ["--delay", 0.2, "--seconds", 0.5, "-o", tmp_path / "r.profile"]
        done = run(*UNPRIVILEGED, *WITHOUT_PERF, *COMMAND, "record", "--pid", target.pid, *window)
        if "ptrace_scope" in done.stderr:
            pytest.skip("Yama denies attaching here")
        assert (done.returncode, target.poll()) == (0, None)
    profile = load_profile(tmp_path / "r.profile")
    recording = profile.runs[0].trace.recording
    assert (recording.sampler, recording.delay_s, profile.rows[0].name) == (
        "fallback",
        0.2,
        "early",
    )
    assert recording.wall_s == approx(0.5, abs=0.2)


def test_a_program_in_a_closed_folder_is_not_called_missing(tmp_path):
    (tmp_path / "closed").mkdir(mode=0)
    done = run_cli("record", "--", tmp_path / "closed/app", unprivileged=True)
    assert (done.returncode, "Permission denied" in done.stderr) == (2, True)


def test_a_run_too_short_for_a_sample_says_so():
    done = run_cli("record", "--frequency", 5, "--", "true")
    assert done.returncode == 0
    assert "too short" in done.stderr


def test_a_machine_that_denies_both_samplers_gets_both_remedies(tmp_path):
    done = run(*WITHOUT_SAMPLERS, *COMMAND, "record", "--", "touch", tmp_path / "ran")
    assert done.returncode == 2
    assert "PERFMON" in done.stderr
    assert "ptrace" in done.stderr
    assert not (tmp_path / "ran").exists()


def test_the_checks_for_doctor_tell_what_is_denied():
    script = (
        "from profile_codelet.profiler.sampling.sources.support import check_samplers\n"
        "for check in check_samplers()[:2]: print(check.works, bool(check.remedy))"
    )
    assert run(*WITHOUT_PERF, sys.executable, "-c", script).stdout == "False True\nTrue False\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "nothing to record"),
        ("-- no-such-program", "not found"),
        ("-- plain.txt", "./plain.txt"),
        ("-- ./plain.txt", "not executable"),
        ("-- ./noise", "neither an ELF"),
        ("-- ./script", "interpreter"),
        ("-- ./", "folder"),
        ("-- plain.txt/app", "Not a directory"),
        ("--pid 4194305", "no process"),
        ("--pid 99999999999999999999", "no process"),
        ("--pid 1 -- true", "exclude"),
        ("-o missing/r.json -- touch ran", "no folder"),
        ("-o r{rank}.profile -- touch ran", "mpirun"),
    ],
)
def test_bad_input_is_refused_by_its_cause(words, cause, tmp_path):
    (tmp_path / "plain.txt").write_text("text")
    for name, content in (("noise", b"\1\2\3"), ("script", b"#!/no/such/shell\n")):
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).chmod(0o755)
    done = run_cli("record", *shlex.split(words), cwd=tmp_path)
    assert done.returncode == 2
    assert cause in done.stderr
    assert not (tmp_path / "ran").exists()
