"""Self-timed serial and parallel Numba loops against `record`. The target is 1.5 points a loop."""

import argparse
import tempfile
from pathlib import Path

from tests.support.numba_accuracy import record_self_timed

TARGET_PCT = 1.5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="CPU time in the loops")
    cpu_s, worst_pct = parser.parse_args().seconds, 0.0
    print("Errors in points of all CPU time, and of the time in the four loops")
    for layer in ("workqueue", "omp"):
        with tempfile.TemporaryDirectory() as folder:
            run = record_self_timed(Path(folder), layer, cpu_s)
        print(f"{layer}: [JIT compile] is {run.compiling_ratio:.3f} of the first calls' user time")
        for tag, threads, of_run_pct, of_loops_pct in run.loops:
            print(f"  {tag:<16} on {threads} threads {of_run_pct:+.2f} {of_loops_pct:+.2f}")
            worst_pct = max(worst_pct, abs(of_run_pct), abs(of_loops_pct))
    verdict = "met" if worst_pct <= TARGET_PCT else "missed"
    print(f"Largest error {worst_pct:.2f}; the target of {TARGET_PCT} is {verdict}")


if __name__ == "__main__":
    main()
