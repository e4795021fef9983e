"""What `record` itself costs, beside `perf record -F 997` and `perf report`.

python -m tests.benchmarks.record_cost share [--seconds S]
                                                   the recorder's CPU time, with every core busy
python -m tests.benchmarks.record_cost latency     the time added from launch to printed report
python -m tests.benchmarks.record_cost growth [--program loops|gzip|python] [--calls]
                                                   memory and file size at ten times the length
python -m tests.benchmarks.record_cost deep        --calls on a script that compiles with Numba
python -m tests.benchmarks.record_cost checkpoint  the time to the first one, among busy threads
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from profile_codelet.profiler.system import procfs
from tests.support.cgroups import limited_group
from tests.support.cli import COMMAND, UNPRIVILEGED
from tests.support.sampled import launched, program
from tests.support.tools import require

TRIES = 5
SETTLING_S = 1.0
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
    "gzip": lambda: ["sh", "-c", f"{require('gzip')} < /dev/urandom"],
    "python": lambda: [sys.executable, "-c", PYTHON_WORK],
}


def recorder_cpu_s(recorder):
    """With all that it has started but the program, which is a child of another name."""
    stat, children = procfs.stat(recorder), procfs.child_ids(recorder)
    helpers = [pid for pid in children if (it := procfs.stat(pid)) and it.name == stat.name]
    living_ns = sum(procfs.process_cpu_ns(pid) or 0 for pid in (recorder, *helpers))
    return (living_ns + stat.children_user_ns + stat.children_system_ns) / 1e9


def shares_pct(recorder, seconds):
    """While the program runs, checkpoints included; and in all, with start-up and report."""
    cores = len(os.sched_getaffinity(0))
    command = [*recorder, "--", program("many_threads"), cores, seconds]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*map(str, command)], **pipes) as process:
        time.sleep(SETTLING_S)
        before_s = recorder_cpu_s(process.pid)
        time.sleep(window_s := seconds - 2 * SETTLING_S)
        running_s = recorder_cpu_s(process.pid) - before_s
        program_s = float(process.stdout.read())
        all_s = sum(os.wait4(process.pid, 0)[2][:2]) - program_s
    return 100 * running_s / (cores * window_s - running_s), 100 * all_s / program_s, all_s


def share(folder, args):
    perf = [require("perf"), "--buildid-dir", folder, "record", "-F", 997, "-o", folder / "data"]
    fallback = [*UNPRIVILEGED, *COMMAND, "record", "--sampler", "fallback"]
    ways = {
        "record": [*UNPRIVILEGED, *COMMAND, "record"],
        "record --no-work": [*UNPRIVILEGED, *COMMAND, "record", "--no-work"],
        "record --calls": [*UNPRIVILEGED, *COMMAND, "record", "--calls"],
        "record --sampler fallback": fallback,
        "the same, --no-work": [*fallback, "--no-work"],
        "perf record": perf,
        "perf record --call-graph dwarf": [*perf, "--call-graph", "dwarf"],
    }
    figures = defaultdict(list)
    for _ in range(3):
        for name, recorder in ways.items():
            figures[name].append(shares_pct(recorder, args.seconds))
    for name, each in figures.items():
        running_pct, all_pct, all_s = map(statistics.median, zip(*each, strict=True))
        print(f"{name:<31} {running_pct:.2f}% while it runs; {all_pct:.2f}% ({all_s:.2f} s) in all")


def added_s(*commands):
    """The time that the commands take together, less what the program says it took."""
    began_s = time.perf_counter()
    done = [subprocess.run([*map(str, each)], capture_output=True, check=True) for each in commands]
    return time.perf_counter() - began_s - json.loads(done[0].stdout)["wall_s"]


def latency(folder, args):
    small, perf, data = [program("three_loops"), 30], require("perf"), folder / "perf.data"
    ways = {
        "record": [[*COMMAND, "record", "--", *small]],
        "record --no-work": [[*COMMAND, "record", "--no-work", "--", *small]],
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
    with launched(sys.executable, "-c", COMPILING, calls=True) as session:
        before_s = time.process_time()
        session.wait()
        own_s = time.process_time() - before_s
        recording = session.finish().recording
    hits = sum(sample.hits for sample in recording.samples)
    print(
        f"{hits} samples, {recording.lost} lost; the recorder took {own_s / hits * 1e6:.0f} µs each"
    )


def first_checkpoint_s(command, saved):
    saved.unlink(missing_ok=True)
    began_s = time.monotonic()
    with subprocess.Popen([*map(str, command)], start_new_session=True) as recorder:
        while not saved.exists() and time.monotonic() < began_s + 60:
            time.sleep(0.05)
        os.killpg(recorder.pid, signal.SIGKILL)
        return time.monotonic() - began_s


def checkpoint(folder, args):
    """In a cgroup, as in a container: there a session of its own gains the saver nothing."""
    saved = folder / "r.profile"
    with limited_group(cpus=os.cpu_count()) as confined:
        for options in ([], ["--calls"], ["--sampler", "fallback"]):
            record = [*confined, *UNPRIVILEGED, *COMMAND, "record", *options, "-o", saved]
            for threads in (2, 16, 200, 1000):
                command = [*record, program("many_threads"), threads, 100]
                times_s = sorted(first_checkpoint_s(command, saved) for _ in range(3))
                print(
                    f"record {' '.join(options):<19}{threads:>5} threads:",
                    *map("{:.1f}".format, times_s),
                )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (share, latency, growth, deep, checkpoint)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--program", choices=ENDLESS_PROGRAMS, default="loops")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--calls", action="store_true")
    parser.add_argument("--frequency", type=int, default=997)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ["XDG_CACHE_HOME"] = name
        # An installed package has its bytecode, which a checkout may lack.
        os.environ.update(PYTHONPYCACHEPREFIX=name, PYTHONDONTWRITEBYTECODE="")
        subprocess.run([*COMMAND, "record", program("three_loops"), "9"], capture_output=True)
        parts[args.part](Path(name), args)
