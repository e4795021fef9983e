"""How much each sampler slows a program, beside `perf record`.

python -m tests.benchmarks.sampling_slowdown one-thread|all-cores|codelet|python [--only SAMPLER]...

One process repeats a fixed piece of work while the samplers take turns on it, in random order.
Each turn is held against the unsampled turns on either side, which cancels the machine's drift.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np

from profile_codelet.profiler.sampling.session import Session
from profile_codelet.profiler.sampling.settings import Settings
from tests.support.sampled import program, running
from tests.support.tools import require

TURN_S, SETTLING_S, PYTHON_SETTLING_S = 0.1, 0.01, 0.1
OURS = {
    "perf": Settings(sampler="perf"),
    "perf --no-work": Settings(sampler="perf", work=False),
    "perf --calls": Settings(sampler="perf", calls=True),
    "fallback": Settings(sampler="fallback"),
    "fallback --no-work": Settings(sampler="fallback", work=False),
    "fallback --calls": Settings(sampler="fallback", calls=True),
}
YOUNG = "perf, first seconds"  # Before its snapshots are thinned out.
ON_PYTHON = {
    YOUNG: Settings(sampler="perf"),
    **{f"{it} --no-python": Settings(sampler=it, python=False) for it in ("perf", "fallback")},
}
PEERS = {"perf record": [], "perf record --call-graph dwarf": ["--call-graph", "dwarf"]}
CODELET = """
import select, sys, time
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.registry import find_codelet

codelet = find_codelet("cache_block_conv_bp")
workload = codelet.prepare(codelet.plan(Request()))
print("ready", flush=True)
ends = []
while not select.select([sys.stdin], [], [], 0)[0]:
    workload.run(0)
    ends.append(time.monotonic())
print(*ends)
"""
PYTHON_WORK = """
import os, select, sys, threading, time
import numpy as np

def work(ends, a=np.ones(2000), b=np.random.default_rng(0).random(500)):
    while not select.select([sys.stdin], [], [], 0)[0]:
        for _ in range(20):
            sum(i * i for i in range(300))
            np.sin(a)
            np.sort(b)
        ends.append(time.monotonic())

def keep_busy():
    while True:
        np.sin(large, out=large)

large = np.ones(500_000)
for _ in range(int(sys.argv[1]) - 1):
    threading.Thread(target=keep_busy, daemon=True).start()
print("ready", flush=True)
work(ends := [])
print(*ends)
"""
FOR_PYTHON = ["perf", "fallback", *ON_PYTHON]
PARTS = {
    "one-thread": (lambda: [program("steady_work", "-lm"), 1], [*OURS, *PEERS]),
    "naps": (lambda: [program("steady_work", "-lm"), 1, "naps"], [*OURS]),
    "all-cores": (lambda: [program("steady_work", "-lm"), os.cpu_count()], [*OURS, *PEERS]),
    "codelet": (
        lambda: [sys.executable, "-c", CODELET],
        ["perf --no-python", "perf --no-work", "perf record"],
    ),
    "python": (lambda: [sys.executable, "-c", PYTHON_WORK, 1], FOR_PYTHON),
    "python-all-cores": (lambda: [sys.executable, "-c", PYTHON_WORK, os.cpu_count()], FOR_PYTHON),
}


def turn(wait):
    """When the measured part of a turn began and ended."""
    wait(SETTLING_S)
    began = time.monotonic()
    wait(TURN_S)
    return began, time.monotonic()


def our_turn(pid, settings, is_young):
    with Session(settings) as session:
        session.attach(pid)
        # Its pauses grow with its age; this makes them those of a run that is under way.
        session._started_s -= 10
        session.wait(SETTLING_S)
        if session._pipeline._python:  # Its first snapshots are more, and read all the code.
            if settings.sampler == "perf" and not is_young:
                session._sampler._python._began_s -= 20
            session.wait(PYTHON_SETTLING_S)
        return turn(session.wait)


@contextmanager
def peer(pid, options):
    """`perf record` stays attached, and is switched on for its turns."""
    with tempfile.TemporaryDirectory() as folder:
        command = [require("perf"), "record", "-q", "-N", "-B", "-F", "997", "-D", "-1", *options]
        command += ["--control", "fd:0,1", "-o", f"{folder}/perf.data", "-p", str(pid)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, bufsize=0, **pipes) as perf:

            def tell(word):
                perf.stdin.write(word + b"\n")
                assert b"ack" in perf.stdout.read(16)

            def take_turn():
                tell(b"enable")
                bounds = turn(time.sleep)
                tell(b"disable")
                return bounds

            try:
                yield take_turn
            finally:
                perf.kill()


def take_turns(pid, names, seconds):
    """(name, bounds) of each turn; every second one is unsampled."""
    with ExitStack() as stack:
        samplers = {
            name: partial(our_turn, pid, (OURS | ON_PYTHON)[name], name == YOUNG)
            if name not in PEERS
            else stack.enter_context(peer(pid, PEERS[name]))
            for name in names
        }
        for take_turn in samplers.values():
            take_turn()
        turns, deadline = [(None, turn(time.sleep))], time.monotonic() + seconds
        while time.monotonic() < deadline:
            for name in random.sample(names, len(names)):
                turns += [(name, samplers[name]()), (None, turn(time.sleep))]
        return turns


def pieces_per_second(ends_by_thread, bounds):
    done = sum(np.interp(bounds, ends, np.arange(len(ends))) for ends in ends_by_thread)
    return (done[1] - done[0]) / (bounds[1] - bounds[0])


def measure(command, names, seconds):
    with running(*command, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"}) as process:
        turns = take_turns(process.pid, names, seconds)
        lines = process.communicate("")[0].splitlines()
    ends_by_thread = [np.array(line.split(), float) for line in lines]
    rates = [pieces_per_second(ends_by_thread, bounds) for _, bounds in turns]
    slowdowns_pct = defaultdict(list)
    for index in range(1, len(turns), 2):
        unsampled = (rates[index - 1] + rates[index + 1]) / 2
        slowdowns_pct[turns[index][0]].append(100 * (unsampled / rates[index] - 1))
    return slowdowns_pct


def median_interval(values):
    """Holds the true median with 95% confidence, by the bootstrap."""
    medians = np.median(np.random.default_rng(0).choice(values, (2000, len(values))), axis=1)
    return np.percentile(medians, [2.5, 97.5])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--seconds", type=float, default=35)
    parser.add_argument(
        "--only", action="append", choices=[*OURS, *ON_PYTHON, *PEERS], metavar="SAMPLER"
    )
    args = parser.parse_args()
    command, names = PARTS[args.part]
    names = args.only or names
    slowdowns_pct = measure(command(), names, args.seconds)
    for name in names:
        values = slowdowns_pct[name]
        low, high = median_interval(values)
        print(
            f"{name:<31} median {statistics.median(values):5.2f}% ({low:.2f} to {high:.2f}), "
            f"mean {statistics.mean(values):5.2f}%, {len(values)} turns"
        )


if __name__ == "__main__":
    main()
