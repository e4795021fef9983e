"""Each figure of a profile against the program's own timing.

python -m tests.benchmarks.sampling_accuracy loops|callers [--sampler fallback] [--no-work]
python -m tests.benchmarks.sampling_accuracy elapsed [--sampler fallback]    (on an idle machine)
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.cli import COMMAND, record_json
from tests.support.exports import marked_loop, report_json
from tests.support.mpi import MPICH
from tests.support.programs import build
from tests.support.sampled import program
from tests.support.tools import require

SAMPLES = 10_000
RATE = ["--frequency", 991]  # At its own default the fallback would take a minute.
OPTIONS = []  # For every recording.
STEPS, RANKS = "report/steps.c", "report/unequal_ranks.c"


def output_of(*command):
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def show(title, found_pct, truth_pct):
    worst = max(abs(found - truth) for found, truth in zip(found_pct, truth_pct, strict=True))
    found, truth = (" ".join(f"{pct:.2f}" for pct in each) for each in (found_pct, truth_pct))
    print(f"{title}: {found} against {truth}; off by at most {worst:.2f} points")


def shares_pct(seconds):
    return [100 * each / sum(seconds) for each in seconds]


def rounds_for_enough_samples(folder, binary, options):
    trial = record_json(folder, binary, 30, options=options)["runs"][0]
    return round(30 * SAMPLES / trial["samples"])


def loops(folder, sampler):
    binary, options = program("three_loops"), [*RATE, *OPTIONS, "--sampler", sampler]
    rounds = rounds_for_enough_samples(folder, binary, options)
    export = record_json(folder, binary, rounds, options=options)
    truth_s = json.loads(export["process"].stdout)["loops"]
    rows = [row for row in export["rows"] if row["kind"] == "loop"]
    found_pct = [
        sum(row["runs"][0]["coverage_pct"] for row in rows if row["line"] == int(line))
        for line in truth_s
    ]
    show(
        f"{sampler}, {export['runs'][0]['samples']} samples",
        found_pct,
        shares_pct(truth_s.values()),
    )
    if sampler == "perf":
        loops_by_perf_report(folder, binary, rounds)


def loops_by_perf_report(folder, binary, rounds):
    """It knows no loops, but each of these has a line to itself."""
    perf, data = require("perf"), folder / "perf.data"
    timed = output_of(perf, "record", "-q", "-N", "-F", 997, "-o", data, binary, rounds)
    truth_s = json.loads(timed)["loops"]
    report = output_of(perf, "report", "-i", data, "--stdio", "--sort", "srcline")
    by_place = {line.split()[1]: line.split()[0] for line in report.splitlines() if "% " in line}
    found_pct = [float(by_place[f"three_loops.c:{line}"].rstrip("%")) for line in truth_s]
    show("perf record and perf report", found_pct, shares_pct(truth_s.values()))


def callers(folder, sampler):
    binary = program("callers", "-fomit-frame-pointer", "-lm")
    options = [*RATE, *OPTIONS, "--sampler", sampler, "--calls"]
    rounds = rounds_for_enough_samples(folder, binary, options)
    export = record_json(folder, binary, rounds, options=options)
    truth = json.loads(export["process"].stdout)
    hottest = {}
    for row in export["rows"]:
        if row["kind"] == "loop":
            hottest.setdefault(row["function"], row["runs"][0]["with_calls_pct"])
    show(
        f"{sampler}, {export['runs'][0]['samples']} samples",
        [hottest["often"], hottest["seldom"]],
        shares_pct([truth["often"], truth["seldom"]]),
    )


def elapsed(folder, sampler):
    for policy in ("passive", "active"):
        elapsed_with_openmp(folder, sampler, policy)
    elapsed_with_mpi(folder, sampler)


def elapsed_with_openmp(folder, sampler, policy):
    command = [build(STEPS, "-O2", "-g", "-fopenmp"), 20, 10_000_000]
    environment = {**os.environ, "OMP_WAIT_POLICY": policy}
    export = record_json(
        folder, *command, options=[*OPTIONS, "--sampler", sampler], env=environment
    )
    walls_s = [float(word) for word in export["process"].stdout.split()[-2:]]
    rows = [marked_loop(export, STEPS, mark)["runs"][0] for mark in ("serial", "parallel")]
    truth_pct = [100 * wall_s / export["runs"][0]["wall_s"] for wall_s in walls_s]
    show(f"{sampler}, {policy} workers", [row["elapsed_pct"] for row in rows], truth_pct)


def elapsed_with_mpi(folder, sampler):
    """The loop runs for as long as its slower rank is in it.

    Its wall clock also counts the time for which the recorders had its core.
    """
    record = [*COMMAND, "record", *OPTIONS, "--sampler", sampler, "-o", folder / "r{rank}.profile"]
    solver = [build(RANKS, "-O2", "-g", compiler=MPICH.compiler()), 20, 20_000_000]
    lines = output_of(*MPICH.launcher(2), *record, "--", *solver).splitlines()
    export = report_json(folder, "--merge", *folder.glob("r?.profile"))
    found_pct = marked_loop(export, RANKS, "work")["runs"][0]["elapsed_pct"]
    for column, clock in ((2, "wall"), (1, "CPU")):
        truth_s = max(float(line.split()[column]) for line in lines)
        truth_pct = 100 * truth_s / export["runs"][0]["wall_s"]
        show(f"{sampler}, two ranks, by the {clock} clock", [found_pct], [truth_pct])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (loops, callers, elapsed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--sampler", choices=["perf", "fallback"], default="perf")
    parser.add_argument("--no-work", action="store_true")
    args = parser.parse_args()
    OPTIONS += ["--no-work"] * args.no_work
    with tempfile.TemporaryDirectory() as name:
        os.environ["XDG_CACHE_HOME"] = name
        parts[args.part](Path(name), args.sampler)
