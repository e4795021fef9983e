"""Numba kernels under `record` against the same ones without it. The target is within 2%.

Two processes compile the same kernels and then take turns, so that drift hits both alike.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing

from profile_codelet.profiler.runtimes.registry import Runtimes
from tests.support.cli import COMMAND
from tests.support.numba_programs import NUMBA_FIXTURES, environment

KERNELS = [
    *("inlined helpers", "float64 sum", "float32 sum", "prange", "parallel expression"),
    *("vectorize", "guvectorize", "stencil", "parallel stencil", "jitclass", "cfunc"),
    *("array expression", "typed containers", "generator"),
]
PROGRAM = [sys.executable, str(NUMBA_FIXTURES / "timed_on_request.py")]
TARGET = 1.02


def start(command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, env=environment(), text=True, bufsize=1, **pipes)


def compile_cpu_s(process):
    count, cpu_s = process.stdout.readline().split()
    assert int(count) == len(KERNELS)
    return float(cpu_s)


def call_s(process, kernel):
    print(kernel, file=process.stdin)
    return float(process.stdout.readline())


def kernel_ratios(plain, profiled, rounds):
    ratios = {name: [] for name in KERNELS}
    for turn in range(rounds):
        for kernel, name in enumerate(KERNELS):
            order = (plain, profiled) if turn % 2 else (profiled, plain)
            seconds = {process: call_s(process, kernel) for process in order}
            ratios[name].append(seconds[profiled] / seconds[plain])
    return ratios


def start_up_cost_ms(rounds=40):
    """What the agent adds to a Python that never imports Numba, with bytecode as once installed."""

    def run_s(env):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", "pass"], env=env, check=True)
        return time.perf_counter() - began

    with closing(Runtimes()) as runtimes, tempfile.TemporaryDirectory() as bytecode:
        plain = {**os.environ, "PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        with_agent = runtimes.environment(plain)
        return 1000 * statistics.median(run_s(with_agent) - run_s(plain) for _ in range(rounds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=24)
    rounds = parser.parse_args().rounds
    print(f"Start-up without Numba: {start_up_cost_ms():+.1f} ms")
    with start(PROGRAM) as plain, start([*COMMAND, "record", "--", *PROGRAM]) as profiled:
        print(f"Import and compilation: {compile_cpu_s(profiled) / compile_cpu_s(plain):.3f}× CPU")
        ratios = kernel_ratios(plain, profiled, rounds)
        print("Time under record over time without: median (quartiles)")
        for name, values in ratios.items():
            low, median, high = statistics.quantiles(values)
            print(f"  {name:<20} {median:.3f} ({low:.3f} to {high:.3f})")
        overall = statistics.geometric_mean(map(statistics.median, ratios.values()))
        verdict = "met" if overall <= TARGET else "missed"
        print(f"Geometric mean {overall:.3f}; the target of {TARGET} is {verdict}", flush=True)


if __name__ == "__main__":
    main()
