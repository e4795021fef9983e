"""Decides which differences between runs lie beyond the noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

from profile_codelet.profiler.analysis.compare.machine import (
    RatioBounds,
    machine_bounds,
    machine_warnings,
)
from profile_codelet.profiler.analysis.compare.matching import matched_forest
from profile_codelet.profiler.analysis.compare.work import row_work_change, run_work_change
from profile_codelet.profiler.analysis.rows import tabulate
from profile_codelet.profiler.analysis.statistics import student_quantile
from profile_codelet.profiler.model.comparison import Change, Verdict
from profile_codelet.profiler.model.profile import Profile, Row, Run, Trace

FALSE_ALARM_RATE = 0.05
LEAST_TESTED_PCT = 1.0
LEAST_SAMPLES_TO_BE_NEW = 10
REGRESSION_LOOP_PCT = 5.0
# A single run can't show how runs differ, so this much is assumed: see docs/compare.md. Repeats
# soon outweigh it. What they can't see is the machine's drift from one series to the next.
ASSUMED_RUN_NOISE = 0.025
ASSUMED_NOISE_WEIGHT = 2
ASSUMED_DEGREES = 10
DRIFT = 0.01
CLOCK_TICK_S = 0.004


@dataclass(frozen=True)
class RepeatTimes:
    """CPU time per round of work in each repeat, with the relative variance due to sampling."""

    by_repeat_s: Sequence[float]
    samples: float
    sampling_variance: float

    @property
    def mean_s(self) -> float:
        return fmean(self.by_repeat_s)

    @property
    def relative_squares(self) -> float:
        return sum((seconds / self.mean_s - 1) ** 2 for seconds in self.by_repeat_s)


def compare(traces: Sequence[Trace]) -> Profile:
    return with_changes(tabulate(traces, matched_forest(traces)))


def with_changes(profile: Profile) -> Profile:
    """Holds every later run against the first. All tests together keep to the false-alarm rate."""
    later = range(1, len(profile.runs))
    tests = len(later) + sum(_is_tested(row, run) for row in profile.rows for run in later)
    level = FALSE_ALARM_RATE / tests
    runs = [profile.runs[0], *(_with_change(profile, run, level) for run in later)]
    rows: list[Row] = []
    for row in profile.rows:
        if row.parent is None:
            function = row
        changes = (_row_change(profile, row, function, run, level) for run in later)
        rows.append(replace(row, changes=(None, *changes)))
    return Profile(tuple(runs), tuple(rows))


def regressions(profile: Profile, limit_pct: float) -> list[tuple[Run, Row | None, Change]]:
    """The whole runs (no row) and large loops that are slower, and by more than the limit."""
    found: list[tuple[Run, Row | None, Change | None]] = []
    for index, run in enumerate(profile.runs[1:], 1):
        found.append((run, None, run.change))
        found += [
            (run, row, row.changes[index])
            for row in profile.rows
            if row.kind == "loop" and _largest_share_pct(row, index) >= REGRESSION_LOOP_PCT
        ]
    return [
        (run, row, change)
        for run, row, change in found
        if change and change.verdict == "slower"
        if change.change_pct is None or change.change_pct > limit_pct
    ]


def _with_change(profile: Profile, index: int, level: float) -> Run:
    first, run = profile.runs[0], profile.runs[index]
    machine = machine_bounds(first.trace, run.trace)
    change = _change(_run_times(first), _run_times(run), level, machine)
    change = replace(change, work=run_work_change(profile, index, change))
    warnings = run.warnings + machine_warnings(first.trace, run.trace)
    return replace(run, change=change, warnings=warnings)


def _largest_share_pct(row: Row, run: int) -> float:
    return max((it.inclusive_pct for it in (row.runs[0], row.runs[run]) if it), default=0.0)


def _is_tested(row: Row, run: int) -> bool:
    """Accounted time, such as the kernel's, counts in the whole run only."""
    sampled = row.kind == "loop" or any(it and it.samples for it in (row.runs[0], row.runs[run]))
    return sampled and _largest_share_pct(row, run) >= LEAST_TESTED_PCT


def _row_change(profile: Profile, row: Row, function: Row, run: int, level: float) -> Change | None:
    in_one_run_only = (row.runs[0] is None) != (row.runs[run] is None)
    if not (in_one_run_only or _is_tested(row, run)):
        return None
    before, after = _row_times(profile, row, 0), _row_times(profile, row, run)
    if in_one_run_only:
        # A function may be missing only because no sample happened to hit it.
        compiled_in_both = function.runs[0] and function.runs[run]
        if compiled_in_both or before.samples + after.samples >= LEAST_SAMPLES_TO_BE_NEW:
            verdict: Verdict = "appeared" if row.runs[0] is None else "vanished"
            return Change(verdict, before.mean_s, after.mean_s, None, None)
        return None
    machine = machine_bounds(profile.runs[0].trace, profile.runs[run].trace)
    change = _change(before, after, level, machine)
    return replace(change, work=row_work_change(profile, row, run, change))


def _row_times(profile: Profile, row: Row, index: int) -> RepeatTimes:
    run, figures = profile.runs[index], row.runs[index]
    if figures is None or not figures.inclusive_pct:
        return RepeatTimes([0.0], 0, 0.0)
    share = min(1.0, figures.inclusive_pct / 100)
    samples = max(1.0, share * run.samples)
    variance = (1 - share) / samples + 1 / samples**2
    return RepeatTimes(_per_round_s(run.trace, figures.timeline_s), samples, variance)


def _run_times(run: Run) -> RepeatTimes:
    by_slice_s = [0.0] * len(run.trace.recording.serial_s)
    for sample in run.trace.recording.samples:
        by_slice_s[sample.slice] += sample.cpu_s
    variance = (CLOCK_TICK_S / run.cpu_s) ** 2 if run.cpu_s else 0.0
    return RepeatTimes(_per_round_s(run.trace, by_slice_s), run.samples, variance)


def _per_round_s(trace: Trace, by_slice_s: Sequence[float]) -> list[float]:
    edges = pairwise([*trace.repeat_slices, len(by_slice_s)])
    return [
        sum(by_slice_s[start:end]) / rounds
        for (start, end), rounds in zip(edges, trace.rounds_by_repeat, strict=True)
    ]


def _change(before: RepeatTimes, after: RepeatTimes, level: float, machine: RatioBounds) -> Change:
    """A t-test on the logarithm of the ratio, widened by what the machine may explain."""
    if not (before.mean_s and after.mean_s):
        certain = before.samples + after.samples >= LEAST_SAMPLES_TO_BE_NEW
        verdict: Verdict = "same" if not certain else "slower" if after.mean_s else "faster"
        return Change(verdict, before.mean_s, after.mean_s, None, None)
    counts = len(before.by_repeat_s), len(after.by_repeat_s)
    degrees = sum(counts) - 2
    squares = before.relative_squares + after.relative_squares
    assumed = ASSUMED_NOISE_WEIGHT * ASSUMED_RUN_NOISE**2
    run_variance = (assumed + squares) / (ASSUMED_NOISE_WEIGHT + degrees)
    variance = run_variance * sum(1 / count for count in counts) + DRIFT**2
    variance += before.sampling_variance + after.sampling_variance
    margin = student_quantile(1 - level / 2, ASSUMED_DEGREES + degrees) * math.sqrt(variance)
    ratio = after.mean_s / before.mean_s
    spread = math.exp(min(margin, 50))
    low, high = ratio / machine[1] / spread, ratio / machine[0] * spread
    verdict = "slower" if low > 1 else "faster" if high < 1 else "same"
    interval_pct = (100 * (low - 1), 100 * (high - 1))
    return Change(verdict, before.mean_s, after.mean_s, 100 * (ratio - 1), interval_pct)
