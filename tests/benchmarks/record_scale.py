"""Whether the cost of `record` and of `report perf.data` grows faster than the job.

python -m tests.benchmarks.record_scale [losses|perf_data|mappings|threads|processes|lives]...

Each job runs at one size and at ten times that. `record` runs without privileges.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.cli import COMMAND, UNPRIVILEGED
from tests.support.sampled import program
from tests.support.tools import require

WAYS = {"perf": (), "--calls": ("--calls",), "fallback": ("--sampler", "fallback")}


def run(*command):
    """Its output, and the wall and CPU time of all its processes."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    began_s = time.monotonic()
    with subprocess.Popen([*map(str, command)], **pipes) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return output, time.monotonic() - began_s, usage.ru_utime + usage.ru_stime


def record(folder, options, *command):
    """The run as exported, the shares of its functions, and the recorder's own CPU time."""
    recorder = [*UNPRIVILEGED, *COMMAND, "record", *options, "-o", folder / "r.json"]
    output, _, cpu_s = run(*recorder, "--", *command)
    export = json.loads((folder / "r.json").read_text())
    shares = {row["name"]: row["runs"][0]["coverage_pct"] for row in export["rows"][::-1]}
    program_s = sum(float(line.split()[-1]) for line in output.splitlines())
    return export["runs"][0], shares, cpu_s - program_s


def tenfold(folder, unit, size, command_of):
    for way, options in WAYS.items():
        for count in (size, 10 * size):
            run, shares, recorder_s = record(folder, options, *command_of(count))
            print(
                f"{count:>6} {unit}, {way:<9} program {run['cpu_s']:.2f} s, recorder "
                f"{recorder_s:.2f} s; {run['samples']} samples, {run['lost']} lost, "
                f"{shares.get('[unsampled]', 0):.1f}% unsampled"
            )


def losses(folder):
    command, data = [program("many_threads"), 200, 0.025], folder / "perf.data"
    for _ in range(3):
        ours, _, _ = record(folder, ["--calls"], *command)
        lost_pct = 100 * ours["lost"] / (ours["samples"] + ours["lost"])
        perf = [require("perf"), "record", "-N", "-F", 997, "--call-graph", "dwarf", "-o", data]
        due = 997 * float(run(*perf, *command)[0])
        found = len(run("perf", "script", "-G", "-F", "tid", "-i", data)[0].splitlines())
        print(
            f"200 threads: --calls lost {lost_pct:.1f}% and has {ours['samples']} samples; "
            f"perf with DWARF stacks has {found}, of about {due:.0f}"
        )


def perf_data(folder):
    data, perf = folder / "perf.data", require("perf")
    for seconds in (0.4, 4):
        run(perf, "record", "-N", "-F", 40_000, "-o", data, program("many_threads"), 2, seconds)
        _, ours_s, _ = run(*COMMAND, "report", data)
        _, theirs_s, _ = run(perf, "report", "--stdio", "-i", data)
        size_mb = data.stat().st_size / 1e6
        print(f"{size_mb:.1f} MB: report {ours_s:.2f} s, perf report {theirs_s:.2f} s")


def mappings(folder):
    tenfold(folder, "mappings", 1000, lambda count: [program("many_mappings"), count])


def threads(folder):
    tenfold(folder, "threads", 200, lambda count: [program("many_threads"), count, 0.01])


def processes(folder):
    tenfold(folder, "processes", 100, lambda count: [program("many_threads"), 1, 0.01, count])


def lives(folder):
    """Short programs, one after another."""
    script = f"for n in $(seq $0); do {program('many_threads')} 1 0.002; done"
    tenfold(folder, "commands", 300, lambda count: ["sh", "-c", script, count])


if __name__ == "__main__":
    parts = {it.__name__: it for it in (losses, perf_data, mappings, threads, processes, lives)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    names = parser.parse_args().parts
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(XDG_CACHE_HOME=folder, HOME=folder)
        # An installed package has its bytecode, which a checkout may lack.
        os.environ.update(PYTHONPYCACHEPREFIX=folder, PYTHONDONTWRITEBYTECODE="")
        record(Path(folder), (), program("many_threads"), 1, 0.1)
        for name in names:
            parts[name](Path(folder))
