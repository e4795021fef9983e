"""Records programs that print their own work, and finds the rows to hold against it."""

import re
from typing import NamedTuple

from pytest import approx

from profile_codelet.profiler.storage.profile_file import load_profile
from tests.support.cli import run_cli
from tests.support.programs import build

AS_WRITTEN = {
    "gcc": ("-fno-tree-vectorize", "-fno-loop-interchange", "-fno-split-loops"),
    "clang": ("-fno-vectorize", "-fno-slp-vectorize", "-fno-unroll-loops"),
}
"""With these flags a machine loop has the iterations of the source's."""


class Truth(NamedTuple):
    entries: float
    iterations: float
    flops: float

    @property
    def trips(self):
        return self.iterations / self.entries


def counting_kernels(*flags, compiler="gcc"):
    return build("work/kernels.c", "-g", *(flags or ("-O2", *AS_WRITTEN["gcc"])), compiler=compiler)


def truths_in(output):
    lines = map(str.split, output.splitlines())
    return {name: Truth(*map(float, counts)) for name, *counts in lines}


def record_counted(path, *command, options=(), **run_options):
    """The profile, and the truth by kernel."""
    done = run_cli("record", *options, "-o", path, "--", *command, check=True, **run_options)
    return load_profile(path), truths_in(done.stdout)


def rows_of(profile, function, kind, run=0):
    """Compilers add suffixes to the names of copies, and of the parts that OpenMP runs."""
    rows = (row for row in profile.rows if row.kind == kind and row.runs[run])
    return [row.runs[run] for row in rows if re.match(rf"{function}\b", row.function)]


def loop_figures(profile, function, run=0):
    """Of its hottest loop."""
    return max(rows_of(profile, function, "loop", run), key=lambda it: it.coverage_pct)


def loop_work(profile, function, run=0):
    return loop_figures(profile, function, run).work


def function_work(profile, function, run=0):
    return max(rows_of(profile, function, "function", run), key=lambda it: it.inclusive_pct).work


def assert_is_counted(work, truth, trips_tolerance=0.05, flops_tolerance=0.05):
    """The interval is doubled, since one in twenty would miss, and must not be a wide one."""
    assert work.trips == approx(truth.trips, rel=trips_tolerance), work
    assert work.iterations, work
    assert work.error_pct < 35, work
    tolerance = max(0.05, 2 * work.error_pct / 100)
    assert work.iterations == approx(truth.iterations, rel=tolerance), work
    assert work.flops == approx(truth.flops, rel=max(tolerance, flops_tolerance)), work
