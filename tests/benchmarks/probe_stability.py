"""Probes this machine again and again: L1 and L2 must be within 25%, in under 20 s."""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from tests.support.cli import run_cli

TOLERANCE = 0.25
LIMIT_S = 20


def probe_once(folder):
    export = Path(folder) / "probe.json"
    started = time.monotonic()
    done = run_cli("probe", "-o", export, env={**os.environ, "XDG_CACHE_HOME": folder})
    assert done.returncode == 0, done.stderr
    return json.loads(export.read_text()), time.monotonic() - started


def describe(level):
    size = f" {level['size_bytes'] >> 10} KiB" if level["size_bytes"] else ""
    return (
        f"{level['name']}{size} {level['latency_cycles']:.1f} cycles "
        f"{level['read_gb_per_s']:.1f}/{level['write_gb_per_s']:.1f} GB/s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    runs, met = parser.parse_args().runs, 0
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            found, seconds = probe_once(folder)
        levels = found["levels"]
        print(
            f"{seconds:.1f} s, {found['clock_ghz']:.2f} GHz, line {found['line_bytes']}, "
            f"{found['peaks'][-1]['gflops']:.1f} GFLOP/s: {'; '.join(map(describe, levels))}"
        )
        errors = [
            (each["size_bytes"] or 0) / each["reported_size_bytes"] - 1 for each in levels[:2]
        ]
        met += seconds < LIMIT_S and max(map(abs, errors)) <= TOLERANCE
    print(f"{met} of {runs} runs met the target")
    return met < runs


if __name__ == "__main__":
    sys.exit(main())
