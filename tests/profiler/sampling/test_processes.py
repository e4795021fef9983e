"""Real programs under both samplers. Their own CPU clocks give the expected values."""

import multiprocessing
import os
import shutil
import signal
import sys
import time

import pytest
from pytest import approx

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.sampling.process import survivors
from profile_codelet.profiler.sampling.session import Session
from profile_codelet.profiler.sampling.settings import Settings
from profile_codelet.profiler.system import procfs
from tests.support.sampled import (
    BOTH_SAMPLERS,
    Totals,
    assert_adds_up,
    attached,
    launched,
    program,
    running,
    sample,
    so_far,
)

# A fallback sample stands for all the time since the last. A busy machine can hold the tracer up
# for several time slices, and that much may fall on the wrong side of a change of phase.
MARGIN_S = {"perf": 0.03, "fallback": 0.08}


@BOTH_SAMPLERS
@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
def test_time_goes_to_the_functions_that_spent_it(sampler, flags):
    found = sample("sh", "-c", f"exec {program('phases', *flags)} 0.3 0.15", sampler=sampler)
    assert found.recording.sampler == sampler
    assert found.cpu_s["early"] == approx(0.3, abs=MARGIN_S[sampler])
    assert found.cpu_s["late"] == approx(0.15, abs=MARGIN_S[sampler])
    assert [thread.name for thread in found.recording.threads] == ["phases"]


@BOTH_SAMPLERS
def test_a_child_that_outlives_its_parent_is_followed(sampler):
    found = sample(program("orphan"), 0, sampler=sampler)
    assert found.exit_status == 7
    assert found.cpu_s["in_child"] == approx(0.4, abs=MARGIN_S[sampler] + 0.01)
    assert_adds_up(found, 0.5)
    assert len({thread.pid for thread in found.recording.threads}) == 2


def test_a_daemon_does_not_hold_the_recording_open(monkeypatch):
    monkeypatch.setattr(survivors, "_IDLE_S", 0.7)
    found = sample(program("orphan"), 200)
    (daemon,) = found.threads_in("in_child")
    assert procfs.is_running(daemon.pid)
    os.kill(daemon.pid, signal.SIGKILL)
    assert str(daemon.pid) in found.recording.warnings[-1]


@BOTH_SAMPLERS
def test_a_pool_of_short_processes_adds_up(sampler):
    script = f"for i in $(seq 60); do {program('phases')} 0.004 0 >/dev/null & done; wait"
    before = os.times()
    with launched("sh", "-c", script, sampler=sampler) as session:
        session.wait()
        after = os.times()
        found = Totals(session.finish())
    accounted_s = sum(after[2:4]) - sum(before[2:4])
    # The fallback looks every few milliseconds, and misses what comes and goes in between.
    assert (62 if sampler == "perf" else 10) <= len(found.recording.threads) <= 62
    assert found.total_s >= 0.24
    # The fallback's tracer is a child of ours too.
    assert found.total_s == approx(accounted_s, abs=0.03) or sampler == "fallback"
    assert found.total_s <= accounted_s + 0.03


@BOTH_SAMPLERS
def test_page_faults_are_kernel_time_in_the_slices_where_they_happened(sampler, capfd):
    found = sample(program("page_faults"), sampler=sampler)
    computed_s, total_s = map(float, capfd.readouterr().out.split())
    assert found.total_s == approx(total_s, rel=0.03)
    assert found.cpu_s["compute"] == approx(computed_s, abs=2 * MARGIN_S[sampler])
    assert found.module_s["kernel"] > 0.2
    samples = found.recording.samples
    last = max(s.slice for s in samples if found.names[s.frame] == "compute")
    early = [s for s in samples if found.names[s.frame] == "[kernel]" and s.slice < last]
    assert sum(s.cpu_s for s in early) < 0.2 * found.module_s["kernel"] + MARGIN_S[sampler]
    assert {s.thread for s in samples} == {0}


@BOTH_SAMPLERS
def test_code_without_a_file_is_shown_as_such(sampler):
    found = sample(program("anonymous_code"), sampler=sampler)
    assert found.module_s["anonymous"] == approx(0.25, abs=MARGIN_S[sampler])


@BOTH_SAMPLERS
def test_work_in_thousands_of_new_mappings_keeps_its_name(sampler, capfd):
    found = sample(program("many_mappings"), 4000, sampler=sampler)
    worked_s, total_s = map(float, capfd.readouterr().out.split())
    assert found.module_s["anonymous"] < 0.02 * total_s
    assert found.cpu_s["mapped_again"] == approx(worked_s, rel=0.2)


@BOTH_SAMPLERS
def test_a_library_loaded_where_another_was_gets_its_own_time(sampler, capfd):
    one, two = (program("plugin", "-shared", "-fPIC", f"-DNAME={name}") for name in ("one", "two"))
    found = sample(program("reload"), one, "one", two, "two", sampler=sampler)
    assert len(set(capfd.readouterr().out.split())) == 1
    both_s = found.cpu_s["one"] + found.cpu_s["two"]
    assert both_s > 0.3  # Of 0.5. In a crowd, the kernel takes a part to switch between threads.
    assert found.cpu_s["one"] == approx(both_s / 2, abs=MARGIN_S[sampler])


@BOTH_SAMPLERS
@pytest.mark.parametrize("fate", ["deleted", "rebuilt", "overwritten"])
def test_a_binary_that_changes_during_the_run_keeps_its_own_functions(sampler, fate, tmp_path):
    binary = shutil.copy(program("phases"), tmp_path)
    with launched(binary, "0.3", "0", sampler=sampler) as session:
        while not any(sample.hits > 0 for sample in so_far(session).recording.samples[5:]):
            session.wait(0.02)
        if fate == "overwritten":
            session.wait()  # The kernel refuses to overwrite a program while it runs.
        else:
            os.unlink(binary)
        if fate != "deleted":
            shutil.copyfile(program("crash"), binary)
        session.wait()
        found = Totals(session.finish())
    assert found.cpu_s["early"] == approx(0.3, abs=MARGIN_S[sampler])
    assert not found.recording.warnings


@pytest.mark.perf_events
def test_a_binary_replaced_before_it_was_seen_gets_a_warning_and_no_image(tmp_path):
    binary = shutil.copy(program("phases"), tmp_path)
    with launched(binary, "0.05", "0", sampler="perf") as session:
        os.waitid(os.P_PID, session.pid, os.WEXITED | os.WNOWAIT)
        os.unlink(binary)
        shutil.copy(program("crash"), binary)
        session.wait()
        capture = session.finish()
    paths = [module.path for module in capture.recording.modules]
    assert paths.index(binary) not in capture.images
    assert binary in capture.recording.warnings[0]


@BOTH_SAMPLERS
def test_attaching_follows_old_and_new_threads_and_leaves_the_process_running(sampler):
    with running(program("late_thread"), 3) as process:
        with attached(process.pid, sampler=sampler) as session:
            print(file=process.stdin, flush=True)
            assert not session.wait(100, wake_fd=process.stdout.fileno())
            found = Totals(session.finish())
        assert procfs.status_field(process.pid, "TracerPid") == "0"
        assert process.communicate("\n")[0] == "done\n"
        assert process.returncode == 0
    assert found.cpu_s["in_old_thread"] == approx(0.3, abs=MARGIN_S[sampler])
    assert found.cpu_s["in_new_thread"] == approx(0.3, abs=MARGIN_S[sampler])
    assert len(found.recording.threads) == 6


@BOTH_SAMPLERS
def test_threads_older_than_the_recording_keep_their_ages(sampler):
    """Pools are told apart by when their threads began."""
    script = (
        "import threading, time\n"
        "for _ in 1, 2: threading.Thread(target=time.sleep, args=[99]).start(); time.sleep(0.3)\n"
        "print('ready', flush=True)"
    )
    began_s = time.monotonic()
    with (
        running(sys.executable, "-S", "-c", script) as process,
        attached(process.pid, sampler=sampler, delay_s=0.05, seconds=0.01) as session,
    ):
        session.wait()
        main, first, second = sorted(t.started_s for t in session.finish().recording.threads)
    assert began_s - time.monotonic() - 0.02 < main <= first < second - 0.28 < -0.6


@BOTH_SAMPLERS
def test_attaching_to_user_mode_work_invents_no_other_time(sampler, tmp_path):
    binary = shutil.copy(program("phases"), tmp_path)
    with running(binary, 100, 0) as process:
        os.unlink(binary)
        with attached(process.pid, sampler=sampler) as session:
            before_ns = procfs.process_cpu_ns(process.pid)
            while procfs.process_cpu_ns(process.pid) - before_ns < 1e9:
                session.wait(0.05)
            found = Totals(session.finish())
    assert found.module_s["unsampled"] / found.total_s < 0.01
    assert found.cpu_s["early"] / found.total_s > 0.96


@BOTH_SAMPLERS
def test_a_window_leaves_out_what_came_before_and_after(sampler):
    script = f"{program('phases')} 0.02 0; sleep 1; exec {program('phases')} 0 100"
    with launched("sh", "-c", script, sampler=sampler, delay_s=0.9, seconds=1.0) as session:
        assert session.wait(100)
        found = Totals(session.finish())
        assert session.exit_status is None
        os.kill(session.pid, signal.SIGKILL)
        assert session.wait_for_exit() == 128 + signal.SIGKILL
    assert found.recording.delay_s == 0.9
    assert found.recording.wall_s == approx(1.0, abs=0.2)
    assert "early" not in found.cpu_s
    assert found.cpu_s["late"] > 0.8 * found.total_s


def test_a_run_that_ends_within_the_delay_says_so():
    found = sample("true", delay_s=50)
    assert not found.recording.samples
    assert "before the delay" in found.recording.warnings[-1]


@BOTH_SAMPLERS
@pytest.mark.parametrize("policy", ["passive", "active"])
def test_waiting_openmp_workers_get_no_elapsed_time(sampler, policy, capfd):
    env = {**os.environ, "OMP_WAIT_POLICY": policy}
    found = sample(program("serial_then_parallel", "-fopenmp"), 0.3, env=env, sampler=sampler)
    assert found.cpu_s["parallel"] == approx(0.6, abs=2 * MARGIN_S[sampler])
    # Whatever else the machine does, a thread that works alone has all of its time to itself.
    assert found.elapsed_s["serial"] == approx(found.cpu_s["serial"], rel=0.15)
    assert 0.27 < found.elapsed_s["parallel"] < 0.7
    assert sum(found.recording.serial_s) > 0.27
    assert found.elapsed_s.total() <= found.recording.wall_s * 1.02


@BOTH_SAMPLERS
def test_threads_that_start_at_once_live_until_they_end(sampler):
    threads = sample(program("many_threads", "-static"), 2, 0.2, sampler=sampler).recording.threads
    assert [thread.ended_s - thread.started_s > 0.1 for thread in threads] == [True] * 3


@BOTH_SAMPLERS
@pytest.mark.parametrize("first_thread", ["waits", "works", "ends"])
def test_exec_from_another_thread_counts_all_time_once(sampler, first_thread):
    found = sample(program("thread_exec"), first_thread, sampler=sampler)
    worked_s = 0.45 if first_thread == "works" else 0
    assert_adds_up(found, 0.5 + worked_s)
    expected = {"before": 0.25, "after": 0.25, "in_first_thread": worked_s}
    assert {name: found.cpu_s[name] for name in expected} == approx(expected, abs=MARGIN_S[sampler])


def test_a_program_that_cannot_be_sampled_is_never_started(tmp_path):
    with Session(Settings(sampler="other")) as session, pytest.raises(UserError, match="other"):
        session.launch(["touch", str(tmp_path / "ran")])
    assert not procfs.is_running(session.pid)
    assert not (tmp_path / "ran").exists()


@BOTH_SAMPLERS
def test_a_fork_can_capture_and_the_recording_goes_on(sampler):
    """Checkpoints are saved so. A fork lacks the other threads, and must not wait for one."""
    with launched(program("phases"), 0.4, 0.1, sampler=sampler) as session:
        while Totals(so_far(session)).cpu_s["early"] < 0.05:
            session.wait(0.02)
        saver = multiprocessing.get_context("fork").Process(target=session.capture)
        saver.start()
        saver.join(60)
        assert saver.exitcode == 0
        session.wait()
        assert_adds_up(Totals(session.finish()), 0.5)


@BOTH_SAMPLERS
def test_a_session_leaves_no_descriptor_and_no_ring_behind(sampler):
    before = set(os.listdir("/proc/self/fd"))
    with launched(sys.executable, "-S", "-c", "pass", sampler=sampler) as session:
        session.wait()
    assert set(os.listdir("/proc/self/fd")) == before
    assert b"[perf_event]" not in procfs.read("/proc/self/maps")
