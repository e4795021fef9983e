"""What whole calls keep: its bounds, and its safety across threads, forks and signals."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from profile_codelet import codelets
from profile_codelet.codelets import PreparedConv2d, conv2d, conv2d_backward_weights, functions
from profile_codelet.codelets.calls import workspaces
from profile_codelet.profiler.system import procfs

needs_two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
PROLOGUE = """
import ctypes, os, resource, signal, sys, threading, time, warnings
import numpy as np
from profile_codelet.codelets import conv2d

rng = np.random.default_rng(0)
x, w = rng.random((4, 32, 28, 28), np.float32), rng.random((32, 32, 3, 3), np.float32)

def call():
    return conv2d(x, w, threads=2)

def helpers():
    tids = os.listdir("/proc/self/task")
    return [tid for tid in tids if open(f"/proc/self/task/{tid}/comm").read() == "conv2d\\n"]

def in_child(fork):
    if (pid := fork()) == 0:
        signal.alarm(60)
        os._exit(not (np.array_equal(call(), expected) and len(helpers()) == 1))
    assert os.waitpid(pid, 0)[1] == 0
"""


@pytest.fixture(autouse=True)
def _nothing_kept():
    codelets.clear_conv2d_cache()
    yield
    codelets.clear_conv2d_cache()


def operands(channels=32, image=28):
    rng = np.random.default_rng(channels)
    dims = (4, channels, image, image), (channels, channels, 3, 3)
    return [rng.standard_normal(each, np.float32) for each in dims]


def helpers():
    found = []
    for tid in procfs.thread_ids(os.getpid()):
        try:
            with open(f"/proc/self/task/{tid}/comm") as name:
                found += [tid] * (name.read() == "conv2d\n")
        except OSError:  # A thread that was joined is listed for a moment more.
            continue
    return found


def run_script(script):
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", PROLOGUE + script]
    done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


@needs_two_cpus
def test_the_plan_the_memory_and_the_helper_serve_the_next_call():
    x, w = operands()
    conv2d(x, w, threads=2)
    with workspaces.take_workspace() as workspace:
        memory, helper = workspace.memory, helpers()
    conv2d(x, w, threads=2)
    assert (workspace.memory is memory, helpers(), len(helper)) == (True, helper, 1)
    assert functions.planned_call.cache_info()[:2] == (1, 1)


@needs_two_cpus
def test_clearing_the_cache_ends_the_helpers():
    run_script("""
from profile_codelet.codelets import clear_conv2d_cache
call()
assert helpers()
clear_conv2d_cache()
time.sleep(0.2)
assert not helpers()""")


def test_idle_memory_and_workspaces_stay_within_their_bounds():
    bound = workspaces.MOST_IDLE_BYTES
    for floats in 16, bound // 12, bound // 4 + 16:
        with ExitStack() as calls:
            for _ in range(workspaces.MOST_IDLE_WORKSPACES + 2):
                calls.enter_context(workspaces.take_workspace()).areas(0, 1, floats)
        assert workspaces.idle_bytes() <= bound
        assert 1 <= len(workspaces._idle) <= workspaces.MOST_IDLE_WORKSPACES
        assert (workspaces.idle_bytes() > 0) == (4 * floats <= bound)


def test_a_result_is_the_callers_own():
    x, w = operands()
    first = conv2d(x, w)
    copy = first.copy()
    second = conv2d(-x, w)
    assert first.flags.owndata
    assert np.array_equal(first, copy)
    assert np.array_equal(second, -copy)


def test_calls_from_many_threads_give_the_same_bits_as_alone():
    layers = [operands(channels, image) for channels, image in [(8, 9), (32, 28), (48, 14)]]
    shared = [PreparedConv2d(w, pad=1, threads=2) for _, w in layers]

    def call(number, prepared=shared):
        x, w = layers[number % 3]
        return [
            lambda: conv2d(x, w, pad=1, threads=2),
            lambda: conv2d(x, w, stride=2, threads=3),
            lambda: conv2d_backward_weights(x, x, w.shape, pad=1, threads=2),
            lambda: prepared[number % 3](x),
        ][number % 4]().tobytes()

    own = [PreparedConv2d(w, pad=1, threads=2) for _, w in layers]
    alone = [call(number, own) for number in range(12)]
    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(call, range(240))) == 20 * alone


def test_the_bits_do_not_depend_on_how_many_threads_really_run(monkeypatch):
    x, w = operands(64, 40)
    results = set()
    for cpus in (1, 7, 3) * 10:
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, cpus=cpus: range(cpus))
        for algorithm in "direct", "winograd":
            options = {"pad": 1, "threads": 7, "algorithm": algorithm}
            both = conv2d(x, w, **options), conv2d_backward_weights(x, x, w.shape, **options)
            results.update(result.tobytes() for result in both)
    assert (len(results), len(helpers())) == (4, 6)


@needs_two_cpus
def test_helpers_keep_to_the_callers_cpus_and_leave_its_own_alone():
    x, w = operands()
    cpus = set(sorted(os.sched_getaffinity(0))[:2])
    conv2d(x, w, threads=2)
    seen = []

    def confined():
        os.sched_setaffinity(0, cpus)
        conv2d(x, w, threads=2)
        seen.extend(os.sched_getaffinity(tid) for tid in (0, *helpers()))

    thread = threading.Thread(target=confined)
    thread.start()
    thread.join()
    assert seen[0] == cpus
    assert seen[1] < cpus


@needs_two_cpus
@pytest.mark.parametrize("fork", ["os.fork", "ctypes.PyDLL(None).fork"], ids=["python", "c"])
def test_a_forked_child_starts_its_own_helper(fork):
    run_script(f"""
warnings.simplefilter("error", DeprecationWarning)
expected = call()
for _ in range(3):
    in_child({fork})
    assert np.array_equal(call(), expected)""")


@needs_two_cpus
def test_a_fork_in_the_middle_of_another_threads_call():
    run_script("""
warnings.simplefilter("ignore", DeprecationWarning)
expected, stop, outcomes = call(), threading.Event(), set()
def busy():
    while not stop.is_set():
        outcomes.add(np.array_equal(call(), expected))
thread = threading.Thread(target=busy)
thread.start()
try:
    for _ in range(20):
        in_child(os.fork)
finally:
    stop.set()
    thread.join()
assert outcomes == {True}""")


@needs_two_cpus
def test_helpers_take_no_signal_and_sleep_when_idle():
    run_script("""
call()
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
os.kill(os.getpid(), signal.SIGTERM)
assert signal.sigwait([signal.SIGTERM]) == signal.SIGTERM
(helper,) = helpers()
deadline = time.monotonic() + 30
while open(f"/proc/self/task/{helper}/stat").read().split()[2] != "S":
    assert time.monotonic() < deadline
    time.sleep(0.01)""")


@needs_two_cpus
def test_a_helper_that_cannot_be_started_is_done_without():
    run_script("""
expected = conv2d(x, w)
libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
libc.pthread_attr_init(attributes)
libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 60))
assert libc.pthread_setattr_default_np(attributes) == 0
assert np.allclose(call(), expected, rtol=1e-4) and not helpers()""")
