"""Real runs: samples must find their function and category in whatever module they fall."""

import sys
from collections import Counter

import pytest

from profile_codelet.profiler.analysis.codemap.mapping import map_code
from profile_codelet.profiler.objfile import debug_files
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
