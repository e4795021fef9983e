"""Stacks without frame pointers, under both samplers."""

import json
import os
import sys

import pytest
from pytest import approx

from profile_codelet.profiler.model.recording import OUTERMOST, UNFOLLOWED
from tests.support.programs import build
from tests.support.sampled import BOTH_SAMPLERS, program, sample

NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
NO_PROBES = "-fno-stack-clash-protection"


def share_ending(found, end):
    stacks = found.stacks()
    sampled_s = sum(stacks[stack] for stack in stacks if stack[-1] in (OUTERMOST, UNFOLLOWED))
    return sum(stacks[stack] for stack in stacks if stack[-1] == end) / sampled_s


@pytest.mark.parametrize(("flags", "compiler"), [(("-static",), "gcc"), ((), "clang")])
def test_time_in_libm_goes_to_its_callers(flags, compiler, capfd):
    binary = program("callers", "-fomit-frame-pointer", "-lm", *flags, compiler=compiler)
    found = sample(binary, 50, calls=True)
    truth = json.loads(capfd.readouterr().out)
    often_s, seldom_s = found.under_s("often"), found.under_s("seldom")
    expected = truth["often"] / (truth["often"] + truth["seldom"])
    assert often_s / (often_s + seldom_s) == approx(expected, abs=0.08)
    assert found.cpu_s["often"] < 0.5 * often_s
    assert share_ending(found, OUTERMOST) > 0.95


@BOTH_SAMPLERS
def test_recursion_stays_small_and_is_followed_through_a_signal_and_untouched_pages(sampler):
    found = sample(program("recursion", NO_PROBES), 28, 30_000, sampler=sampler, calls=True)
    assert found.under_s("padded") > 0.8 * found.cpu_s["branch"] > 0.2
    assert max(stack.count("branch") for stack in found.stacks()) <= 5


def test_a_stack_deeper_than_the_copy_is_marked_and_keeps_its_nearest_frames():
    found = sample(program("recursion", NO_PROBES), 28, 200_000, calls=True)
    assert share_ending(found, UNFOLLOWED) > 0.95
    assert found.under_s("in_handler") > 0.9 * found.cpu_s["branch"]
    assert found.under_s("main") < 0.01


@BOTH_SAMPLERS
def test_openmp_workers_are_followed_to_their_first_frame(sampler):
    found = sample(program("serial_then_parallel", "-fopenmp"), 0.15, sampler=sampler, calls=True)
    assert share_ending(found, OUTERMOST) > 0.95
    assert len(found.threads_in("parallel")) == 2


@pytest.mark.perf_events
def test_the_stacks_of_many_busy_threads_are_all_followed():
    found = sample(program("many_threads"), 100, 0.01, calls=True)
    assert share_ending(found, OUTERMOST) > 0.95
    assert found.cpu_s["longer"] / found.under_s("work") == approx(0.75, abs=0.1)
    assert len(found.threads_in("longer")) > 50


@BOTH_SAMPLERS
def test_blas_kernels_without_unwind_rules_are_followed(sampler):
    """Until the recorder has seen the first, perf's copies end at the kernel's untouched pages."""
    script = "import numpy; a = numpy.ones((600, 600)); [a @ a for _ in range(60)]"
    env = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    found = sample(sys.executable, "-c", script, env=env, sampler=sampler, calls=True)
    in_kernel = {s: t for s, t in found.stacks().items() if s[0].startswith("dgemm_kernel")}
    followed = [t for s, t in in_kernel.items() if any("cblas_dgemm" in str(name) for name in s)]
    assert sum(followed) > 0.8 * sum(in_kernel.values()) > 0


NUMBA_SCRIPT = """
import math, time, numba

@numba.njit
def caller(count):
    total = 0.0
    for i in range(count):
        total += math.tan(i)
    return total

caller(1)
start = time.thread_time()
while time.thread_time() - start < 0.5:
    caller(1_000_000)
"""


@BOTH_SAMPLERS
def test_stacks_pass_through_numba_code(sampler, tmp_path):
    (tmp_path / "kernel.py").write_text(NUMBA_SCRIPT)
    found = sample(sys.executable, tmp_path / "kernel.py", sampler=sampler, calls=True)
    through = {s: t for s, t in found.stacks().items() if "caller" in s[1:]}
    assert sum(t for s, t in through.items() if s[-1] == OUTERMOST) > 0.3
    in_tan = {s: t for s, t in found.stacks().items() if "tan" in s[0]}
    assert sum(t for s, t in in_tan.items() if "caller" in s) > 0.9 * sum(in_tan.values())


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("musl-gcc", ()),
        ("musl-gcc", ("-static", *NO_TABLES)),
        ("gcc", ("-g", *NO_TABLES)),
        ("gcc", ("-fno-omit-frame-pointer", *NO_TABLES)),
    ],
    ids=["musl", "static musl without tables", ".debug_frame", "frame pointers"],
)
def test_stacks_are_followed_without_eh_frame(compiler, flags):
    binary = build("code/libm_callers.c", "-O2", "-pthread", *flags, "-lm", compiler=compiler)
    found = sample(binary, calls=True)
    assert [found.under_s("waves"), found.under_s("copies")] == approx([0.15, 0.15], abs=0.05)
    assert found.under_s("main") == approx(0.15, abs=0.05)
    if os.uname().machine == "x86_64" or compiler == "gcc":
        assert share_ending(found, OUTERMOST) > 0.95
