"""Runs other tests again, with the sampling's C built under AddressSanitizer and UBSan."""

import os
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

from tests.support.programs import run_compiler
from tests.support.tools import ROOT

HERE = Path(__file__).parent
FLAGS = ("-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
TESTS = (
    "test_fuzz.py",
    "test_records.py",
    "test_pipeline.py",
    "../runtimes/cpython/test_watcher.py",
    "test_stacks.py::test_a_stack_deeper_than_the_copy_is_marked_and_keeps_its_nearest_frames",
)


@pytest.fixture(scope="module")
def sanitized_python(tmp_path_factory):
    folder, headers = tmp_path_factory.mktemp("sanitized"), sysconfig.get_path("include")
    layers = (ROOT / "profiler" / name for name in ("sampling", "runtimes"))
    for manifest in (found for layer in layers for found in layer.rglob("extensions.toml")):
        package = ".".join(("profile_codelet", *manifest.parent.relative_to(ROOT).parts))
        for entry in tomllib.loads(manifest.read_text())["extension"]:
            sources = [manifest.parent / name for name in entry["sources"]]
            options = (*FLAGS, "-shared", "-fPIC", f"-I{headers}")
            run_compiler("gcc", *sources, *options, output=folder / f"{package}.{entry['name']}.so")
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    env = os.environ | {
        "SANITIZED_FOLDER": str(folder),
        # The C++ runtime must be there from the start, or the first exception is fatal.
        "LD_PRELOAD": f"{runtime} libstdc++.so.6",
        # Python never frees some of its memory, and its own allocator would hide an overflow.
        # It allocates so often that a stack for each block would take much of the time.
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=32",
        "PYTHONMALLOC": "malloc",
        "FUZZ_ROUNDS": os.environ.get("FUZZ_ROUNDS", "400"),
    }
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments], env=env, cwd=ROOT, capture_output=True, text=True
    )


def test_the_sanitizers_find_nothing(sanitized_python):
    options = ("-p", "tests.support.sanitized", "-p", "no:cacheprovider", "--capture=no", "-x")
    done = sanitized_python("-m", "pytest", *options, *(HERE / name for name in TESTS))
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_sanitizer_sees_the_parser_read_past_its_input(sanitized_python):
    done = sanitized_python(
        "-c",
        "import ctypes, struct, tests.support.sanitized\n"
        "from profile_codelet.profiler.sampling.sources.perf.records import Layout, RecordParser\n"
        "header = ctypes.create_string_buffer(struct.pack('=IHH', 9, 0, 48), 24)\n"
        "too_long = (ctypes.c_char * 48).from_address(ctypes.addressof(header))\n"
        "RecordParser(Layout(0x147, 1, 0, True, True)).parse(too_long)",
    )
    assert "heap-buffer-overflow" in done.stderr
    assert "records.c" in done.stderr
