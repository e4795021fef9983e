"""Dividing samples between the compiler and the program."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profile_codelet.profiler.model.recording import Frame, Module, Recording, SampleGroup, Thread
from profile_codelet.profiler.runtimes.numba.compile_time import gather_compile_time
from profile_codelet.profiler.runtimes.numba.frames import move_frames
from profile_codelet.profiler.runtimes.numba.journals import Compilation

MODULES = (
    Module("python3.11", "/bin/python3.11", "file"),
    Module("libllvmlite.so", "/lib/libllvmlite.so", "file"),
    Module("libopenblas.so", "/lib/libopenblas.so", "file"),
    Module("script.py", "/script.py", "jit"),
)
PYTHON, LLVM, BLAS, KERNEL = range(4)
START_S = 1000.0


def recording(*samples, frames=None):
    """Slices of one second; each sample is thread, slice, frame and hits of 10 ms."""
    return Recording(
        *("perf", "cpu-clock", 100, START_S, 3.0, 1.0, (0.0,) * 3, MODULES),
        threads=(Thread(1, 1, "main", 0, 3), Thread(1, 2, "other", 0, 3)),
        frames=frames or tuple(Frame(module, 16) for module in range(len(MODULES))),
        samples=tuple(SampleGroup(*each, each[3] / 100, each[3] / 200) for each in samples),
    )


def hits_by_module(result):
    totals = {}
    for sample in result.samples:
        name = result.modules[result.frames[sample.frame].module].name
        totals[name] = totals.get(name, 0) + sample.hits
    return totals


def test_a_slice_inside_a_compilation_is_all_the_compilers_but_only_on_its_thread():
    before = recording((0, 1, PYTHON, 60), (0, 1, BLAS, 40), (1, 1, PYTHON, 7), (0, 2, PYTHON, 5))
    after = gather_compile_time(before, [Compilation(1, 1, START_S + 0.5, START_S + 2.0, 1.0)])
    assert hits_by_module(after) == {"[JIT compile]": 100, "python3.11": 12}


def test_part_of_a_slice_takes_llvm_then_the_interpreter_and_never_a_kernel():
    before = recording((0, 0, PYTHON, 40), (0, 0, LLVM, 20), (0, 0, BLAS, 15), (0, 0, KERNEL, 25))
    after = gather_compile_time(before, [Compilation(1, 1, START_S + 0.2, START_S + 0.7, 0.5)])
    expected = {"[JIT compile]": 50, "python3.11": 10, "libopenblas.so": 15, "script.py": 25}
    assert hits_by_module(after) == expected


def test_outside_compilations_only_llvm_is_the_compilers():
    before = recording((0, 0, PYTHON, 40), (0, 0, LLVM, 3))
    early, late = (Compilation(1, 1, START_S + at, START_S + at + 1, 1.0) for at in (-2, 5))
    after = gather_compile_time(before, [early, late])
    assert hits_by_module(after) == {"python3.11": 40, "[JIT compile]": 3}


@given(
    st.lists(st.tuples(*(st.integers(0, most) for most in (1, 2, 3, 50))), max_size=12),
    st.lists(st.tuples(st.floats(-1, 4), st.floats(0, 3), st.floats(0, 1)), max_size=4),
)
def test_no_time_is_lost_or_made(samples, stays):
    before = recording(*samples)
    compilations = [
        Compilation(1, 1, START_S + at, START_S + at + length, length * busy)
        for at, length, busy in stays
    ]
    after = move_frames(gather_compile_time(before, compilations), {})
    for figure in ("hits", "cpu_s", "elapsed_s"):
        totals = [sum(getattr(each, figure) for each in r.samples) for r in (before, after)]
        assert totals[1] == pytest.approx(totals[0])


def test_moved_frames_merge_with_their_callers_and_unused_ones_go():
    frames = (Frame(BLAS, 1, -2), Frame(PYTHON, 1, -2), Frame(PYTHON, 2, -2))
    frames += (Frame(LLVM, 5, 1), Frame(LLVM, 5, 2))
    before = recording((0, 0, 3, 4), (0, 0, 4, 6), frames=frames)
    after = move_frames(before, {1: (KERNEL, 9), 2: (KERNEL, 9)})
    assert after.frames == (Frame(KERNEL, 9, -2), Frame(LLVM, 5, 0))
    assert [sample[:4] for sample in after.samples] == [(0, 0, 1, 10)]
