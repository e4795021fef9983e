"""What `record` itself costs, beside `perf record -F 997` and `perf report`.

python -m tests.benchmarks.record_cost latency     the time added from launch to printed report
python -m tests.benchmarks.record_cost growth [--program loops|gzip|python] [--calls]
                                                   memory and file size at ten times the length
python -m tests.benchmarks.record_cost deep        --calls on a script that compiles with Numba
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from profile_codelet.profiler.runtimes.numba import JitCapture
from profile_codelet.profiler.sampling.session import Settings, launch
from tests.support.cli import COMMAND
from tests.support.sampled import program
from tests.support.tools import require

TRIES = 5
SHORT_S = 3
PYTHON_WORK = """
import json, re
while True:
    text = json.dumps({str(n): [n, n / 7] for n in range(1000)})
    sorted(json.loads(text)), re.findall(r"[0-9]+", text)
"""
COMPILING = """
import numba, numpy
for kind in ("f4", "f8", "i8"):
    numba.njit(lambda a: numpy.sort(a).cumsum() * 2 + a.mean())(numpy.ones(9, kind))
"""
ENDLESS_PROGRAMS = {
    "loops": lambda: [program("three_loops"), 10**6],
    "gzip": lambda: ["sh", "-c", f'while cat "$0"; do :; done | {require("gzip")}', sys.executable],
    "python": lambda: [sys.executable, "-c", PYTHON_WORK],
}


def added_s(*commands):
    """The time that the commands take together, less what the program says it took."""
    began_s = time.perf_counter()
    done = [subprocess.run([*map(str, each)], capture_output=True, check=True) for each in commands]
    return time.perf_counter() - began_s - json.loads(done[0].stdout)["wall_s"]


def latency(folder, args):
    small, perf, data = [program("three_loops"), 30], require("perf"), folder / "perf.data"
    ways = {
        "record": [[*COMMAND, "record", "--", *small]],
        "record --sampler fallback": [[*COMMAND, "record", "--sampler", "fallback", "--", *small]],
        "perf record, perf report": [
            [perf, "--buildid-dir", folder, "record", "-F", 997, "-o", data, *small],
            [perf, "--buildid-dir", folder, "report", "--stdio", "-i", data],
        ],
    }
    times_s = defaultdict(list)
    for _ in range(TRIES):
        for name, commands in ways.items():
            times_s[name].append(added_s(*commands))
    for name, each in times_s.items():
        print(f"{name:<26} {statistics.median(each):.2f} s ({min(each):.2f} to {max(each):.2f})")


def peak_memory_mb(*command):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*map(str, command)], **quiet) as process:
        return os.wait4(process.pid, 0)[2].ru_maxrss / 1024


def growth(folder, args):
    saved, figures = folder / "r.profile", []
    record = [*COMMAND, "record", "--frequency", args.frequency, "-o", saved]
    record += ["--calls", "--"] if args.calls else ["--"]
    for seconds in (SHORT_S, 10 * SHORT_S):
        memory_mb = peak_memory_mb(*record, "timeout", seconds, *ENDLESS_PROGRAMS[args.program]())
        figures.append((memory_mb, saved.stat().st_size / 1024))
    for name, unit, short, long in zip(("memory", "file"), ("MB", "kB"), *figures, strict=True):
        print(f"{args.program}, {name}: {short:.1f} {unit}, then {long:.1f}: {long / short:.2f}×")


def deep(folder, args):
    with JitCapture() as jit:
        settings = Settings(calls=True, jit_objects=jit.object_at)
        command = [sys.executable, "-c", COMPILING]
        with launch(command, settings, jit.environment(os.environ)) as session:
            before_s = sum(resource.getrusage(resource.RUSAGE_SELF)[:2])
            session.start()
            session.wait()
            own_s = sum(resource.getrusage(resource.RUSAGE_SELF)[:2]) - before_s
            recording = session.finish().recording
    hits = sum(sample.hits for sample in recording.samples)
    print(
        f"{hits} samples, {recording.lost} lost; the recorder took {own_s / hits * 1e6:.0f} µs each"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (latency, growth, deep)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--program", choices=ENDLESS_PROGRAMS, default="loops")
    parser.add_argument("--calls", action="store_true")
    parser.add_argument("--frequency", type=int, default=997)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ["XDG_CACHE_HOME"] = name
        # An installed package has its bytecode, which a checkout may lack.
        os.environ.update(PYTHONPYCACHEPREFIX=name, PYTHONDONTWRITEBYTECODE="")
        subprocess.run([*COMMAND, "record", program("three_loops"), "9"], capture_output=True)
        parts[args.part](Path(name), args)
