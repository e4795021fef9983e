"""How often two runs of one unchanged program are reported to differ, and what change is seen.

python -m tests.benchmarks.false_alarms [RUNS [latency|throughput|codelet]...]
"""

import statistics
import sys
import tempfile
from dataclasses import replace
from itertools import combinations, permutations
from pathlib import Path

from profile_codelet.profiler.analysis.compare.changes import compare
from profile_codelet.profiler.storage.profile_file import load_traces
from tests.support.cli import run_cli
from tests.support.programs import build


def differ(before, after):
    profile = compare([before, after])
    changes = [profile.runs[1].change, *(row.changes[1] for row in profile.rows)]
    return any(change and change.verdict != "same" for change in changes)


def with_recording(trace, **fields):
    return replace(trace, recording=replace(trace.recording, **fields))


def slowed(trace, factor):
    samples = tuple(it._replace(cpu_s=it.cpu_s * factor) for it in trace.recording.samples)
    return with_recording(trace, samples=samples)


def share(outcomes):
    outcomes = list(outcomes)
    return f"{sum(outcomes)} of {len(outcomes)}"


def summarise(name, traces):
    times_s = [
        sum(sample.cpu_s for sample in trace.recording.samples) / sum(trace.rounds_by_repeat)
        for trace in traces
    ]
    unpaced = [with_recording(trace, pace=None) for trace in traces]
    print(f"{name}: runs scatter by {statistics.stdev(times_s) / statistics.mean(times_s):.1%}")
    print(f"  pairs that differ: {share(differ(*pair) for pair in combinations(traces, 2))}")
    print(f"  without the pace: {share(differ(*pair) for pair in combinations(unpaced, 2))}")
    for factor in (1.25, 1.5, 2):
        seen = share(
            compare([before, slowed(after, factor)]).runs[1].change.verdict == "slower"
            for before, after in permutations(traces, 2)
        )
        print(f"  called slower with one run's times scaled by {factor}: {seen}")


def main(runs, chosen):
    commands = {
        "latency": ["record", "--", build("report/before.c", "-O1", "-g"), 700_000],
        "throughput": ["record", "--", build("report/product.c", "-O2", "-g"), 300],
        "codelet": ["cache_block_conv_bp", "--seconds", 1],
    }
    commands = {name: commands[name] for name in chosen or commands}
    traces = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "run.profile"
        for _ in range(runs):
            for name, (command, *words) in commands.items():
                run_cli(command, "-o", path, *words, check=True)
                traces[name] += load_traces(path)
    for name in commands:
        summarise(name, traces[name])


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20, sys.argv[2:])
