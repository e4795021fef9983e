"""Real runs: samples must find their function and category in whatever module they fall."""

import sys
from collections import Counter

import pytest

from profile_codelet.profiler.analysis.codemap.mapping import map_code
from profile_codelet.profiler.model.code import Function
from profile_codelet.profiler.model.recording import Module
from profile_codelet.profiler.objfile import debug_files
from profile_codelet.profiler.objfile.categories import categorise
from tests.support.binaries import marked_lines
from tests.support.programs import build
from tests.support.sampled import launched
from tests.support.tools import require

LIBRARIES = ("binary/libraries.c", "-O2", "-g", "-fno-builtin", "-lm")


def sampled(*command):
    """Each hit's module, sampled function and loop."""
    with launched(*command) as session:
        while not session.wait(1.0):
            pass
        capture = session.finish()
        code = map_code(capture)
    hits = []
    for sample in capture.recording.samples:
        place = code.places[sample.frame]
        found = code.functions[place.function]
        loop = next((one for one in found.function.all_loops() if one.id == place.loop), None)
        hits += [(capture.recording.modules[found.module], found, loop)] * sample.hits
    return hits


def commonest(values):
    return Counter(values).most_common(1)[0][0]


@pytest.mark.parametrize(
    "flags",
    [
        "-pie -fPIE",
        "-no-pie -fno-pie",
        "-static",
        "-fuse-ld=lld",
        "-fuse-ld=lld -no-pie -Wl,--no-rosegment",
        "-ffunction-sections -Wl,--section-start=.text=0x900000",
    ],
)
def test_samples_fall_in_the_inner_loop(flags):
    hits = sampled(build("binary/nest.c", "-O2", "-g", *flags.split()), 500)
    line = commonest(loop and loop.source and loop.source.line for _, _, loop in hits)
    assert line == marked_lines("binary/nest.c")["inlined"]


@pytest.mark.parametrize("linking", ["-pie", "-static"])
@pytest.mark.parametrize(
    ("argument", "category", "names"),
    [
        ("pow", "Math", ["pow"]),
        ("copy", "Memory", ["memcpy", "memmove"]),
        ("s", "String", ["strlen"]),
    ],
)
def test_the_c_library(monkeypatch, linking, argument, category, names):
    # As on most machines, where the C library is stripped and its debug files are not installed.
    monkeypatch.setattr(debug_files, "_SYSTEM_DEBUG_FOLDER", "/nowhere")
    hits = sampled(build(*LIBRARIES, linking), argument)
    assert commonest(found.category for _, found, _ in hits) == category
    hottest = commonest(found.function.name for _, found, _ in hits)
    assert any(name in hottest for name in names), hottest


def test_the_vdso():
    hits = [
        found
        for module, found, _ in sampled(build(*LIBRARIES, "-pie"), "v")
        if module.kind == "vdso"
    ]
    if len(hits) < 10:
        pytest.skip("this machine's clock is not read in the vDSO")
    assert {found.category for found in hits} == {"System"}
    assert "clock_gettime" in commonest(found.function.name for found in hits)


def test_stripped_gzip():
    hits = sampled("sh", "-c", f"{require('seq')} 400000 | {require('gzip')} -9 >/dev/null")
    in_loops = [loop is not None for module, _, loop in hits if module.name == "gzip"]
    assert sum(in_loops) > 0.5 * len(in_loops) > 0


def test_blas_under_the_interpreter(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    hits = sampled(sys.executable, "-c", "import numpy; a = numpy.ones((1400, 1400)); a @ a")
    blas = [(found, loop) for module, found, loop in hits if "blas" in module.name]
    python = [found.category for module, found, _ in hits if "python3" in module.name]
    assert {found.category for found, _ in blas} == {"Math"}
    assert commonest(loop is not None for _, loop in blas)
    assert set(python) == {"Python"}


@pytest.mark.parametrize(
    ("path", "symbol", "category"),
    [
        ("/usr/lib/libgomp.so.1.0.0", "sub_1f6a0", "OMP"),
        ("/env/site-packages/scikit_learn.libs/libgomp-a34b3233.so.1.0.0", "sub_10", "OMP"),
        ("/usr/lib/llvm-14/lib/libomp.so.5", "sub_10", "OMP"),
        ("/usr/lib/libmpich.so.12.2.2", "sub_10", "MPI"),
        ("/opt/openmpi/lib/libopen-pal.so.40", "opal_progress", "MPI"),
        ("/usr/lib/libm.so.6", "sub_10", "Math"),
        ("/usr/lib/libblas.so.3.11.0", "dgemm_", "Math"),
        ("/usr/lib/libc.so.6", "_int_malloc", "Memory"),
        ("/usr/lib/libc.so.6", "__GI___pthread_mutex_lock", "Pthread"),
        ("/usr/lib/libc.so.6", "__vfprintf_internal", "IO"),
        ("/usr/lib/libc.so.6", "sched_yield", "System"),
        ("/usr/lib/libmagic.so.1", "sub_10", "Others"),
        ("/env/site-packages/numba/_nrt_python.cpython-311.so", "NRT_dealloc", "Memory"),
        ("/env/site-packages/numba/_dispatcher.cpython-311.so", "sub_10", "Python"),
        ("/env/site-packages/numba/_helperlib.cpython-311.so", "numba_exp", "Math"),
        ("/env/site-packages/numba/workqueue.cpython-311.so", "thread_worker", "OMP"),
        ("/home/user/libmesh.so", "refine", "Exe"),
        ("/home/user/app", "GOMP_parallel", "OMP"),
        ("/home/user/app", "log", "Exe"),
    ],
)
def test_categories(path, symbol, category):
    function = Function(symbol, symbol, symbol, ranges=())
    assert categorise(Module(path.rpartition("/")[2], path, "file"), None, function) == category
