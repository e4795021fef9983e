"""Merging 1,000 ranks, and opening 10,000 rows in a browser.

python -m tests.benchmarks.reports
"""

import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.storage.profile_file import encode_profile, load_profile
from profile_codelet.reports.html.profile import profile_html
from profile_codelet.reports.view import View
from tests.support.browser import chromium
from tests.support.cli import run_cli
from tests.support.programs import build
from tests.support.traces import many_rows_trace

RANKS, ROWS, TRIES = 1000, 10_000, 3


def median_s(action):
    durations_s = []
    for _ in range(TRIES):
        began = time.perf_counter()
        action()
        durations_s.append(time.perf_counter() - began)
    return statistics.median(durations_s)


def merging(folder):
    """One real recording, copied under a thousand rank numbers."""
    program = build("report/two_phases.c", "-O2", "-g", "-lm")
    run_cli("record", "-o", folder / "one.profile", "--", program, check=True)
    profile = load_profile(folder / "one.profile")
    (run,) = profile.runs
    paths = [folder / f"r{rank}.profile" for rank in range(RANKS)]
    for rank, path in enumerate(paths):
        threads = tuple(replace(thread, rank=rank) for thread in run.trace.recording.threads)
        trace = replace(run.trace, recording=replace(run.trace.recording, threads=threads))
        path.write_bytes(encode_profile(replace(profile, runs=(replace(run, trace=trace),))))
    seconds = median_s(lambda: run_cli("report", "--merge", *paths, check=True))
    print(f"merging {RANKS} ranks of {run.samples} samples each: {seconds:.2f} s")


def opening(folder):
    path = folder / "big.html"
    path.write_text(profile_html(single_profile(many_rows_trace(ROWS)), View()), encoding="utf-8")
    with chromium() as browser:
        pages = [browser.new_page() for _ in range(TRIES)]

        def open_page():
            page = pages.pop()
            page.goto(path.as_uri())
            page.evaluate(
                "new Promise(painted => requestAnimationFrame(() => setTimeout(painted)))"
            )

        seconds = median_s(open_page)
    print(
        f"opening {ROWS} rows, {path.stat().st_size / 1e6:.1f} MB, until painted: {seconds:.2f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        merging(Path(name))
        opening(Path(name))
