"""How often two runs of one unchanged program are reported to differ, and what change is seen.

python -m tests.benchmarks.false_alarms [RUNS]
"""

import statistics
import sys
import tempfile
from itertools import combinations
from pathlib import Path

from profile_codelet.profiler.analysis.compare.changes import compare
from profile_codelet.profiler.storage.profile_file import load_traces
from tests.support.cli import run_cli
from tests.support.programs import build

ROUNDS = 500_000


def differ(before, after):
    profile = compare([before, after])
    changes = [profile.runs[1].change, *(row.changes[1] for row in profile.rows)]
    return any(change and change.verdict != "same" for change in changes)


def record(path, *command):
    run_cli(command[0], "-o", path, *command[1:], check=True)
    return load_traces(path)[0]


def summarise(name, traces):
    times_s = [
        sum(sample.cpu_s for sample in trace.recording.samples) / sum(trace.rounds_by_repeat)
        for trace in traces
    ]
    noise_pct = 100 * statistics.stdev(times_s) / statistics.mean(times_s)
    alarms = [differ(*pair) for pair in combinations(traces, 2)]
    print(f"{name}: runs scatter by {noise_pct:.1f}%; {sum(alarms)} of {len(alarms)} pairs differ")


def main(runs):
    program = build("report/before.c", "-O1", "-g")
    same, longer, codelet = [], [], []
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "run.profile"
        for _ in range(runs):
            same.append(record(path, "record", "--", program, ROUNDS))
            longer.append(record(path, "record", "--", program, ROUNDS * 5 // 4))
            codelet.append(record(path, "cache_block_conv_bp", "--seconds", 0.7))
    summarise("program", same)
    summarise("codelet", codelet)
    print(f"25% more work is seen in {sum(map(differ, same, longer))} of {runs} pairs")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 15)
