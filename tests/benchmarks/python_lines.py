"""Python lines' shares against scripts that time their own, beside py-spy and Scalene.

python -m tests.benchmarks.python_lines shares|slowdown [--peers FOLDER] [--python PYTHON]

FOLDER holds the commands py-spy and scalene. Shares are of the time of a script's timed lines.
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.cli import COMMAND
from tests.support.python_scripts import (
    POOLS,
    SCRIPTS,
    TWO_LIBRARIES,
    marked_lines,
    pools_library,
    record_script,
)

ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "2"}
FIXED_WORK = """
import time, numpy as np
a, b = np.ones(2000), np.random.default_rng(0).random(500)
time.sleep(0.3)
began = time.perf_counter()
for _ in range(20_000):
    sum(i * i for i in range(300))
    np.sin(a)
    np.sort(b)
print("took", time.perf_counter() - began)
"""


def cases():
    """A script, its arguments, its scale, and the native code of its lines."""
    yield "phases.py", [], 5, {"native": r"libz\.| deflate|longest_match"}
    for turn_us in (5, 100, 2000, 30_000):
        yield "interleaved.py", [turn_us], 5, TWO_LIBRARIES
    yield "interleaved.py", [100], 30, TWO_LIBRARIES
    yield "workers.py", ["threads"], 5, {"waits": "libcrypto", "zlib": r"libz\.|longest_match"}
    yield "pools.py", [pools_library()], 5, POOLS


def largest_error(measured, timed_s):
    total, timed_total = sum(measured[name] for name in timed_s), sum(timed_s.values())
    shares = (measured[name] / (total or 1) - it / timed_total for name, it in timed_s.items())
    return 100 * max(map(abs, shares))


def run_peer(command, env):
    """The script's own timings."""
    done = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
    return json.loads(re.search(r"^\{.*\}", done.stdout, re.MULTILINE)[0])


def py_spy(peers, python, script, arguments, env, output):
    command = [peers / "py-spy", "record", "-f", "raw", "-o", output, "--"]
    timed_s = run_peer([*command, python, SCRIPTS / script, *arguments], env)
    by_number = Counter()
    for stack in output.read_text().splitlines():
        if numbers := re.findall(rf"{script}:(\d+)", stack):
            by_number[int(numbers[-1])] += int(stack.rpartition(" ")[2])
    return by_number, timed_s


def scalene(peers, python, script, arguments, env, output):
    command = [peers / "scalene", "run", "--cpu-only", "-o", output, SCRIPTS / script]
    timed_s = run_peer([*command, "---", *arguments], env)
    lines = json.loads(output.read_text())["files"][str(SCRIPTS / script)]["lines"]
    parts = ("n_cpu_percent_python", "n_cpu_percent_c", "n_sys_percent")
    return Counter({it["lineno"]: sum(it[part] for part in parts) for it in lines}), timed_s


def shares(args, folder):
    print("The median of each run's largest error in points; then native time under its line.")
    for script, arguments, scale, native in cases():
        env, cells = {**ENVIRONMENT, "SCALE": str(scale)}, []
        for sampler in ("perf", "fallback"):
            options = {"python": [args.python], "env": env, "sampler": sampler, "work": True}
            runs = [record_script(script, *arguments, **options) for _ in range(args.runs)]
            error = statistics.median(
                largest_error({name: it.seconds(name) for name in it.timed_s}, it.timed_s)
                for it in runs
            )
            right = statistics.median(it.under_right_line(native) for it in runs)
            cells.append(f"{sampler} {error:4.1f} {right:6.1%}")
        for peer in (py_spy, scalene) if args.peers else ():
            errors = []
            for _ in range(args.runs):
                by_number, timed_s = peer(
                    args.peers, args.python, script, arguments, os.environ | env, folder / "o.json"
                )
                named = {name: by_number[number] for name, number in marked_lines(script).items()}
                errors.append(largest_error(named, timed_s))
            cells.append(f"{peer.__name__} {statistics.median(errors):4.1f}")
        label = " ".join([script, *(str(it) for it in arguments if not isinstance(it, Path))])
        print(f"{label:<22} x{scale:<2}", " | ".join(cells), flush=True)


def slowdown(args, folder):
    """Whole runs in random order, each between two without a profiler."""
    script, output = folder / "work.py", folder / "o.json"
    script.write_text(FIXED_WORK)
    alone = [args.python, script]
    commands = {
        "record": [*COMMAND, "record", "--", *alone],
        "record --no-python": [*COMMAND, "record", "--no-python", "--", *alone],
        "record --sampler fallback": [*COMMAND, "record", "--sampler", "fallback", "--", *alone],
    }
    if args.peers:
        commands["py-spy"] = [args.peers / "py-spy", "record", "-f", "raw", "-o", output, *alone]
        commands["scalene"] = [args.peers / "scalene", "run", "--cpu-only", "-o", output, script]
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "XDG_CACHE_HOME": str(folder)}

    def took_s(command):
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        return float(re.search(r"took (\S+)", done.stdout)[1])

    ratios, before_s = {name: [] for name in commands}, took_s(alone)
    for _ in range(args.runs):
        for name in random.sample(list(commands), len(commands)):
            profiled_s, after_s = took_s(commands[name]), took_s(alone)
            ratios[name].append(200 * profiled_s / (before_s + after_s) - 100)
            before_s = after_s
    for name, values in ratios.items():
        low, median, high = statistics.quantiles(values)
        print(f"{name:<26} median {median:5.1f}%, quartiles {low:.1f} to {high:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("shares", "slowdown"))
    parser.add_argument("--peers", type=Path, metavar="FOLDER")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"shares": shares, "slowdown": slowdown}[args.part](args, Path(folder))


if __name__ == "__main__":
    main()
