"""Dividing samples between the compiler and the program."""

from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profile_codelet.profiler.model.recording import Frame, Module, Recording, SampleGroup, Thread
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent import journal
from profile_codelet.profiler.runtimes.registry import Runtimes
from profile_codelet.profiler.sampling.events import Map
from tests.support.batches import MS, aggregate, hits

IN_PYTHON, IN_LLVM, IN_BLAS = 0x1010, 0x3010, 0x4010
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


def by_module(samples, compilations_ms, figure="hits"):
    """Thread 1 compiles from the start to the end of each pair, the start not included."""
    libraries = [
        Map(0, 1, 0x3000, 0x4000, 0, "/none/libllvmlite.so"),
        Map(0, 1, 0x4000, 0x5000, 0, "/none/libopenblas.so"),
    ]
    with closing(Runtimes()) as runtimes:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(journal.os, "getpid", lambda: 1)
            writer = journal.Journal(str(runtimes.folder))
        for span_ms in compilations_ms:
            for time_ms, is_entering in zip(span_ms, (True, False), strict=False):
                writer.write("compiler", tid=1, time_ns=time_ms * MS + 1, is_entering=is_entering)
        capture = aggregate([*libraries, *samples], 300, runtimes=runtimes.all)
        result = runtimes.resolve(capture).recording
    totals = Counter()
    for sample in result.samples:
        totals[result.modules[result.frames[sample.frame].module].name] += getattr(sample, figure)
    return totals


def test_all_within_a_compilation_is_the_compilers_but_only_on_its_thread():
    samples = hits(1, IN_PYTHON, 0, 60) + hits(1, IN_BLAS, 60, 100) + hits(2, IN_PYTHON, 0, 7)
    samples += hits(1, IN_PYTHON, 100, 105)
    assert by_module(samples, [(0, 100)]) == {"[JIT compile]": 100, "solver": 12}


def test_work_between_compilations_stays_the_programs_however_short():
    samples = hits(1, IN_PYTHON, 0, 40) + hits(1, IN_BLAS, 40, 41) + hits(1, IN_PYTHON, 41, 90)
    expected = {"[JIT compile]": 30 + 39, "solver": 20, "libopenblas.so": 1}
    assert by_module(samples, [(10, 40), (41, 80)]) == expected


def test_a_compilation_that_has_not_ended_has_all_since_its_start():
    assert by_module(hits(1, IN_PYTHON, 0, 50), [(20,)]) == {"solver": 20, "[JIT compile]": 30}


def test_outside_compilations_only_llvm_is_the_compilers():
    samples = hits(1, IN_PYTHON, 0, 40) + hits(1, IN_LLVM, 40, 43)
    assert by_module(samples, [(-20, -10), (500, 600)]) == {"solver": 40, "[JIT compile]": 3}


@given(
    st.lists(st.sampled_from([IN_PYTHON, IN_LLVM, IN_BLAS]), min_size=1, max_size=12),
    st.lists(st.integers(-5, 130), max_size=8).map(sorted),
    st.sampled_from(["hits", "cpu_s", "elapsed_s"]),
)
def test_no_time_is_lost_or_made(addresses, times_ms, figure):
    samples = [it for n, at in enumerate(addresses) for it in hits(1, at, 10 * n, 10 * n + 10)]
    compilations_ms = [times_ms[at : at + 2] for at in range(0, len(times_ms), 2)]
    total = by_module(samples, compilations_ms, figure).total()
    assert total == pytest.approx(len(samples) / (1 if figure == "hits" else 1000))


def test_moved_frames_merge_with_their_callers_and_unused_ones_go():
    frames = (Frame(BLAS, 1, -2), Frame(PYTHON, 1, -2), Frame(PYTHON, 2, -2))
    frames += (Frame(LLVM, 5, 1), Frame(LLVM, 5, 2))
    before = recording((0, 0, 3, 4), (0, 0, 4, 6), frames=frames)
    after = before.with_moved_frames({1: (KERNEL, 9), 2: (KERNEL, 9)})
    assert after.frames == (Frame(KERNEL, 9, -2), Frame(LLVM, 5, 0))
    assert [sample[:4] for sample in after.samples] == [(0, 0, 1, 10)]
