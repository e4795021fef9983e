"""Scores a profile's work against the truth, and lays the scores out for `work_accuracy`."""

from dataclasses import dataclass
from typing import NamedTuple

from profile_codelet.profiler.model.profile import Row
from profile_codelet.profiler.model.work import Work
from tests.support.binaries import binary_at
from tests.support.callgrind import ExactWork

HOT_PCT = 1.0
TOLERANCE_PCT = {"trips": 5, "flops": 10, "iterations": 10, "bytes": 10}
VERDICTS = ("right", "unknown", "wrong")
SUMMARY_HEADING = (
    f"{'':35}"
    + "".join(f"{f'{figure} ±{pct}%':>17}" for figure, pct in TOLERANCE_PCT.items())
    + f"{'outside':>13}\n{'':24}loops  time"
    + f"{'ok  unk  bad':>17}" * len(TOLERANCE_PCT)
    + f"{'interval':>13}"
)


@dataclass(frozen=True)
class LoopScore:
    row: Row
    own_pct: float
    truth: ExactWork
    estimate: Work

    def verdict(self, figure):
        truth, estimate = getattr(self.truth, figure), getattr(self.estimate, figure)
        tolerance_pct = TOLERANCE_PCT[figure]
        if estimate is None:
            return "unknown"
        if truth is None:
            return "wrong"
        if abs(estimate - truth) <= truth * tolerance_pct / 100:
            return "right"
        # A sum may fall short if it says that it lacks enough inner loops to explain that.
        is_partial = figure in ("flops", "bytes") and self.estimate.uncounted_pct > tolerance_pct
        return "unknown" if is_partial and estimate < truth else "wrong"

    @property
    def is_outside_interval(self):
        """None without a count. A count without an interval claims to be exact."""
        count, error_pct = self.estimate.iterations, self.estimate.error_pct or 0
        if count is None:
            return None
        return abs(self.truth.iterations - count) > count * error_pct / 100


def score_profile(profile, counts):
    """The hot loops of the binary that `counts` is of, hottest first."""
    trace = profile.runs[0].trace
    modules = _modules_of(counts.binary, trace.recording)
    scores = []
    for row in profile.rows:
        figures = row.runs[0]
        if row.kind != "loop" or figures.coverage_pct < HOT_PCT:
            continue
        (key,) = figures.code
        sampled = trace.code.functions[key.function]
        if sampled.module in modules:
            loop = next(each for each in sampled.function.all_loops() if each.id == key.loop)
            estimate = figures.work or Work()
            scores.append(LoopScore(row, figures.coverage_pct, counts.of_loop(loop), estimate))
    return sorted(scores, key=lambda score: -score.own_pct)


def shares_pct(scores, figure):
    """Of the hot loops' time, by verdict. Time is a share of its run, so programs weigh alike."""
    hot_pct = sum(score.own_pct for score in scores)
    return {
        verdict: 100 * sum(s.own_pct for s in scores if s.verdict(figure) == verdict) / hot_pct
        for verdict in VERDICTS
    }


def summary_line(name, scores, programs=1):
    if not scores:
        return f"{name:24} no hot loops"
    line = f"{name:24}{len(scores):5}{sum(score.own_pct for score in scores) / programs:5.0f}%"
    for figure in TOLERANCE_PCT:
        line += "  " + "".join(f"{pct:5.0f}" for pct in shares_pct(scores, figure).values())
    outside = [s.is_outside_interval for s in scores if s.is_outside_interval is not None]
    share = f"{sum(outside)}/{len(outside)} {sum(outside) / len(outside):4.0%}" if outside else "-"
    return f"{line}{share:>13}"


def loop_lines(scores):
    """Each figure is the truth, then the estimate over the truth; `!` marks what is wrong."""
    for score in scores:
        row, estimate = score.row, score.estimate
        place = f"{row.function[:28]}:{row.source.line if row.source else '?'}"
        line = f"  {score.own_pct:5.1f}% {row.address:#8x} {place:34}"
        line += "".join(_figure_cell(score, figure) for figure in TOLERANCE_PCT)
        if estimate.error_pct is not None:
            line += f" ±{estimate.error_pct:.1f}%{'!' if score.is_outside_interval else ''}"
        yield f"{line} {estimate.unknown or ''}".rstrip()


class CodeletErrors(NamedTuple):
    """Relative to the truth. The rest of the time is in code whose FLOPs are unknown."""

    flops: float
    gflops: float
    counted_pct: float


def codelet_errors(profile):
    """The harness knows a codelet's FLOPs from its shape, so this needs no callgrind."""
    run = profile.runs[0]
    codelet = run.trace.subject.codelet
    flops = (codelet.executed_flops or codelet.flops) * codelet.repetitions
    # The mean rate: on a shared host the median repetition is faster than the sampled whole.
    gflops = flops / run.cpu_s / 1e9
    functions = [row.runs[0] for row in profile.rows if row.kind == "function"]
    counted = [each for each in functions if each.work and each.work.flops is not None]
    return CodeletErrors(
        sum(each.work.flops for each in counted) / flops - 1,
        sum((each.work.gflops or 0) * each.inclusive_pct / 100 for each in counted) / gflops - 1,
        sum(each.inclusive_pct * (1 - each.work.uncounted_pct / 100) for each in counted),
    )


def codelet_line(name, profile):
    flops, gflops, counted_pct = codelet_errors(profile)
    return (
        f"{name:28} FLOPs {flops:+7.1%}, GFLOP/s {gflops:+7.1%},"
        f" with {counted_pct:.0f}% of the time counted"
    )


def _figure_cell(score, figure):
    truth, estimate = getattr(score.truth, figure) or 0, getattr(score.estimate, figure)
    if estimate is None:
        found = "?"
    elif truth:
        found = f"×{estimate / truth:.3f}"
    else:
        found = f"={estimate:.2g}"
    mark = "!" if score.verdict(figure) == "wrong" else ""
    return f" {figure} {truth:<10.5g} {found + mark:7}"


def _modules_of(binary, recording):
    build_id = binary_at(binary).elf.build_id
    indices = {
        index
        for index, module in enumerate(recording.modules)
        if (module.build_id == build_id if build_id else module.path == str(binary))
    }
    if not indices:
        raise ValueError(f"the profile is not of this build of {binary}")
    return indices
