"""Holds each finding's estimated gain against the gain measured when its advice is followed.

    python -m tests.benchmarks.mends [KIND... | numba]

Fails if a slow program does not get its finding, or a mend is not faster.
"""

import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

from tests.support import diagnoses
from tests.support.mends import HAS_AVX2, MENDS, NUMBA_KERNELS, NUMBA_KINDS, uncached_kernels

ROUNDS = 3
SECONDS = "0.1"
RECORDED_SECONDS = "0.4"
LARGE_SECONDS = ("3", "0.2")  # Filling the arrays must be a small part of the recording.


def printed_s(command):
    """Each program prints the best time of its rounds of work."""
    return float(subprocess.check_output(command))


def wall_s(command):
    return timeit.timeit(lambda: subprocess.check_output(command), number=1)


def best_times_s(commands, time_s=printed_s):
    """The programs take turns."""
    times = [list(map(time_s, commands)) for _ in range(ROUNDS)]
    return [min(column) for column in zip(*times, strict=True)]


def estimate_pct(diagnosis, kind, function=None):
    """For one function of several, as a share of that function's time."""
    for finding in diagnoses.all_findings(diagnosis):
        if finding["kind"] == kind and function in (None, finding["function"]):
            shares = [
                one["elapsed_pct"]
                for one in diagnosis["loop_analyses"]
                if one["function"] == function
            ]
            return 100 * finding["estimated_gain_pct"] / (sum(shares) or 100)
    return None


def c_results(folder, wanted):
    for mend in MENDS:
        if (not wanted or mend.kind in wanted) and (HAS_AVX2 or not mend.needs_avx2):
            recorded, timed = LARGE_SECONDS if mend.needs_ceilings else (RECORDED_SECONDS, SECONDS)
            diagnosis = diagnoses.recorded(folder, *mend.command(False, recorded))
            times = best_times_s([mend.command(mended, timed) for mended in (False, True)])
            yield f"{mend.kind} ({mend.source})", estimate_pct(diagnosis, mend.kind), *times


def numba_results(folder):
    program = [sys.executable, NUMBA_KERNELS]
    slow, mended = ([f"{kind}_{state}" for kind in NUMBA_KINDS] for state in ("slow", "mended"))
    brief = [
        [sys.executable, it, SECONDS, *slow, *mended]
        for it in (uncached_kernels(folder), NUMBA_KERNELS)
    ]
    estimate = estimate_pct(diagnoses.recorded(folder, *brief[0]), "jit_compilation")
    yield "jit_compilation", estimate, *best_times_s(brief, wall_s)
    diagnosis = diagnoses.recorded(folder, *program, RECORDED_SECONDS, *slow)
    for kind in NUMBA_KINDS:
        names = [f"{kind}_slow", f"{kind}_mended"] * ROUNDS
        times = list(map(float, subprocess.check_output([*program, SECONDS, *names]).split()))
        estimate = estimate_pct(diagnosis, kind, names[0])
        yield f"{kind} (Numba)", estimate, min(times[::2]), min(times[1::2])


def results(wanted):
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(XDG_CACHE_HOME=folder, NUMBA_CACHE_DIR=f"{folder}/numba")
        yield from c_results(Path(folder), wanted)
        if not wanted or "numba" in wanted:
            yield from numba_results(Path(folder))


def main(wanted):
    print(f"{'finding':32}{'estimated gain':>16}{'measured gain':>16}{'speed-up':>10}")
    passed = True
    for name, estimate, slow_s, mended_s in results(wanted):
        shown = "not found" if estimate is None else f"{estimate:.0f}%"
        print(f"{name:32}{shown:>16}{1 - mended_s / slow_s:16.0%}{slow_s / mended_s:9.1f}×")
        passed &= estimate is not None and mended_s < slow_s
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
