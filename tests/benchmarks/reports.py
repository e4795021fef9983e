"""How analysis and reports grow with their input; merging 1,000 ranks; 10,000 rows in a browser.

python -m tests.benchmarks.reports [growth] [tables] [merging] [opening]

`growth` and `tables` print the CPU time of each step at 10n over that at n: about 10 if linear.
"""

import gc
import io
import random
import statistics
import sys
import tempfile
import time
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

from profile_codelet.drivers.cli import main
from profile_codelet.drivers.formats import PROFILE_FORMATS
from profile_codelet.profiler.analysis.annotation import instruction_heat
from profile_codelet.profiler.analysis.compare.changes import compare
from profile_codelet.profiler.analysis.merge.ranks import merge_ranks
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.analysis.selection import select_rows
from profile_codelet.profiler.model.diagnosis import Diagnosis
from profile_codelet.profiler.storage.profile_file import encode_profile, load_profile
from profile_codelet.reports.html.profile import profile_html
from profile_codelet.reports.terminal.console import open_console
from profile_codelet.reports.terminal.profile import print_profile
from profile_codelet.reports.view import View
from tests.support import large_traces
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


def cpu_s(action):
    """The least of a few tries, or of one that is long. Collections would blur the ratio."""
    durations_s = []
    while len(durations_s) < TRIES and sum(durations_s) < 1:
        gc.collect()
        gc.disable()
        began = time.process_time()
        result = action()
        durations_s.append(time.process_time() - began)
        gc.enable()
    return min(durations_s), result


def analyse(traces):
    if len(traces) > 1:
        return compare(traces)
    profile = single_profile(traces[0])
    run = replace(profile.runs[0], diagnosis=Diagnosis(heat=instruction_heat(traces[0])))
    select_rows(profile, None, None, None)
    return replace(profile, runs=(run,))


def step_times_s(traces):
    times_s = {}
    if traces[0].recording.threads[0].rank is not None:
        times_s["merge"], merged = cpu_s(partial(merge_ranks, traces))
        traces = [merged]
    times_s["analysis"], profile = cpu_s(partial(analyse, traces))
    view = View(min_coverage_pct=0, per_thread=True)
    times_s["terminal"], _ = cpu_s(
        lambda: print_profile(open_console(io.StringIO()), profile, view)
    )
    for extension in (".md", ".html", ".json", ".csv", ".folded", ".speedscope", ".profile"):
        times_s[extension], _ = cpu_s(partial(PROFILE_FORMATS[extension], profile, view))
    return times_s


def two_builds(loops, **options):
    return [large_traces.one_function(loops, edited=it, **options) for it in (False, True)]


GROWING = {
    "functions": (250, lambda n: [large_traces.functions(n)]),
    "loops of one function": (1000, lambda n: [large_traces.one_function(n)]),
    "threads, a function each": (200, lambda n: [large_traces.workers(n)]),
    "processes, a function each": (200, lambda n: [large_traces.workers(n, processes=True)]),
    "ranks": (100, lambda n: [large_traces.rank(rank) for rank in range(n)]),
    "stacks": (2000, lambda n: [large_traces.stacks(n)]),
    "depth of a recursion": (200, lambda n: [large_traces.recursion(n)]),
    "runs compared": (4, lambda n: [large_traces.functions(50)] * n),
    "functions compared": (250, lambda n: [large_traces.functions(n)] * 2),
    "loops compared, with source": (1000, two_builds),
    "loops compared, without debug information": (1000, partial(two_builds, with_lines=False)),
    "loops compared, inlined in one build": (1000, partial(two_builds, inlined=True)),
}


def growth(_):
    for name, (size, traces_of) in GROWING.items():
        small_s, large_s = (step_times_s(traces_of(n)) for n in (size, 10 * size))
        ratios = (f"{step} {s / small_s[step]:.0f}× ({s:.2f} s)" for step, s in large_s.items())
        print(f"{name}, {size} to {10 * size}:\n  {', '.join(ratios)}", flush=True)


def random_table(rows, names):
    rng = random.Random(1)
    lines = ([row, *(f"{rng.uniform(1, 9):.3f}" for _ in names[1:])] for row in range(rows))
    return "\n".join(",".join(map(str, line)) for line in (names, *lines))


TUNE = "tune --minimize x0 --minimize x1 --minimize x2 --from"
TABLES = {
    "apps": (1000, "correlate", lambda n: random_table(n, ["name", "hardware", "model"])),
    "accesses": (1000, "probe --from", lambda n: random_table(n, ["index", "cycles"])),
    "points": (1000, TUNE, lambda n: random_table(n, ["tile", "x0", "x1", "x2"])),
    "columns": (10, TUNE, lambda n: random_table(500, ["tile", *(f"x{i}" for i in range(n))])),
}


def tables(folder):
    path = folder / "table.csv"

    def command_s(command, text):
        path.write_text(text)
        with redirect_stdout(io.StringIO()):
            seconds, status = cpu_s(partial(main, [*command.split(), str(path)]))
        assert status == 0
        return seconds

    for name, (size, command, text_of) in TABLES.items():
        # The first of the three loads the command's modules.
        _, small_s, large_s = (command_s(command, text_of(n)) for n in (size, size, 10 * size))
        ratio = f"{large_s / small_s:.0f}× ({large_s:.2f} s)"
        print(f"{command.split()[0]}, {size} to {10 * size} {name}: {ratio}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (growth, tables, merging, opening)}
    with tempfile.TemporaryDirectory() as folder:
        for chosen in sys.argv[1:] or parts:
            parts[chosen](Path(folder))
