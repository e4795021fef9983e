"""Splits a change of time into a change of the work done and one of its rate."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from profile_codelet.profiler.model.comparison import Cause, Change, WorkChange, WorkMeasure
from profile_codelet.profiler.model.listing import instructions_in
from profile_codelet.profiler.model.nest import nest_of
from profile_codelet.profiler.model.profile import Profile, Row
from profile_codelet.profiler.model.work import Work

MOST_UNCOUNTED_PCT = 10.0
# Two builds of one source differ this much in remainder loops, masked lanes and hoisted operations.
LEAST_MARGIN = 0.05
_VECTOR_REGISTER = re.compile(r"\b[xyz]mm|\bq(?=\d)|\.\d+[bhsd]\b")


class WorkAmount(NamedTuple):
    """A count over a whole run. The truth is within `error_pct`, plus what was not counted."""

    total: float
    error_pct: float
    uncounted_pct: float = 0.0


def row_work_change(profile: Profile, row: Row, run: int, change: Change) -> WorkChange | None:
    works = [it.work if (it := row.runs[index]) else None for index in (0, run)]
    if not (any(works) and _has_ratio(change)):
        return None
    reason = "it has no FLOPs or bytes, and was compiled differently"
    for measure, amount_of in _measures(profile, row, run):
        before, after = amount_of(profile, row, 0), amount_of(profile, row, run)
        if before and after and min(before.total, after.total) > 0:
            return _work_change(profile, run, change, measure, before, after)
    for index, work in zip((0, run), works, strict=True):
        if not work:
            reason = f"{profile.runs[index].name} has no work for it"
        elif work.unknown:
            reason = work.unknown
    return WorkChange(unknown=reason)


def run_work_change(profile: Profile, run: int, change: Change) -> WorkChange | None:
    """By FLOPs alone: a whole program's bytes and iterations follow its compiler too closely."""
    before, after = _run_flops(profile, 0), _run_flops(profile, run)
    if not (before and after and _has_ratio(change)):
        return None
    return _work_change(profile, run, change, "flops", before, after)


def _has_ratio(change: Change) -> bool:
    return change.verdict in ("faster", "slower") and change.interval_pct is not None


AmountOf = Callable[[Profile, Row, int], WorkAmount | None]


def _measures(profile: Profile, row: Row, run: int) -> Iterator[tuple[WorkMeasure, AmountOf]]:
    """Vectorising or unrolling changes the iterations of the same work, and keeps FLOPs and bytes.

    An outer loop's iterations say nothing of the work inside them.
    """
    yield "flops", _flops
    is_innermost = row.kind == "loop" and len(nest_of(profile, row)) == 1
    first = _operations(profile, row, 0) if is_innermost else None
    if first and first == _operations(profile, row, run):
        yield "iterations", _iterations
    yield "bytes", _bytes


def _operations(profile: Profile, row: Row, run: int) -> Counter[tuple[str, ...]]:
    """The loop's instructions, whatever their order, addresses and register numbers."""
    functions, figures = profile.runs[run].trace.code.functions, row.runs[run]
    texts = (
        entry.text
        for key in (figures.code if figures else ())
        for loop in functions[key.function].function.all_loops()
        if loop.id == key.loop
        for entry in instructions_in(functions[key.function], loop.ranges)
    )
    return Counter(
        (*text.split()[:1], *_VECTOR_REGISTER.findall(text)) for text in texts if "nop" not in text
    )


def _work_of(row: Row, run: int) -> Work:
    figures = row.runs[run]
    return (figures and figures.work) or Work()


def _iterations(_: Profile, row: Row, run: int) -> WorkAmount | None:
    work = _work_of(row, run)
    if not work.iterations or work.error_pct is None:
        return None
    return WorkAmount(work.iterations, work.error_pct)


def _flops(profile: Profile, row: Row, run: int) -> WorkAmount | None:
    work = _work_of(row, run)
    if work.flops and work.flops_error_pct is not None:
        return WorkAmount(work.flops, work.flops_error_pct, work.uncounted_pct)
    return _summed(profile, row, run, lambda it: it.flops)


def _bytes(profile: Profile, row: Row, run: int) -> WorkAmount | None:
    return _summed(profile, row, run, lambda it: it.bytes)


def _summed(
    profile: Profile, row: Row, run: int, count_of: Callable[[Work], float | None]
) -> WorkAmount | None:
    """Each loop's own part is as uncertain as its iterations, and wholly so without an interval."""
    if not (total := count_of(_work_of(row, run))):
        return None
    nest = nest_of(profile, row)
    own = {inner.id: count_of(_work_of(inner, run)) or 0.0 for inner in nest}
    for inner in nest[1:]:
        if inner.parent is not None:
            own[inner.parent] -= count_of(_work_of(inner, run)) or 0.0
    errors_pct = ((inner, _work_of(inner, run).error_pct) for inner in nest)
    error = sum(abs(own[it.id]) * (100 if pct is None else pct) for it, pct in errors_pct)
    return WorkAmount(total, abs(error / total), _work_of(row, run).uncounted_pct)


def _run_flops(profile: Profile, run: int) -> WorkAmount | None:
    flops = error = uncounted_pct = 0.0
    for row in profile.rows:
        if row.parent is None and (figures := row.runs[run]):
            work = _work_of(row, run)
            uncounted = 1.0 if work.flops is None else work.uncounted_pct / 100
            # The kernel does none of the program's FLOPs.
            uncounted_pct += figures.inclusive_pct * uncounted if figures.samples else 0.0
            if amount := _flops(profile, row, run):
                flops += amount.total
                error += amount.total * amount.error_pct
    return WorkAmount(flops, error / flops, uncounted_pct) if flops > 0 else None


def _work_change(
    profile: Profile,
    run: int,
    change: Change,
    measure: WorkMeasure,
    before: WorkAmount,
    after: WorkAmount,
) -> WorkChange:
    """The work changed if the two intervals don't meet. The rate's interval takes in the time's."""
    if (uncounted_pct := max(before.uncounted_pct, after.uncounted_pct)) > MOST_UNCOUNTED_PCT:
        return WorkChange(unknown=f"{uncounted_pct:.0f}% of its time was not counted")
    before_count = before.total / sum(profile.runs[0].trace.rounds_by_repeat)
    after_count = after.total / sum(profile.runs[run].trace.rounds_by_repeat)
    # All in logarithms: of the ratios, and of how far below and above them the truth may lie.
    work = math.log(after_count / before_count)
    margin = max(LEAST_MARGIN, sum(math.log1p(it.error_pct / 100) for it in (before, after)))
    below = margin - math.log1p(-before.uncounted_pct / 100)
    above = margin - math.log1p(-after.uncounted_pct / 100)
    time = math.log(change.after_s / change.before_s)
    least, most = (math.log(max(1 + pct / 100, 1e-30)) for pct in change.interval_pct or (0, 0))
    rate = work - time
    work_ends = work - below, work + above
    rate_ends = rate - math.hypot(below, most - time), rate + math.hypot(above, time - least)
    cause = _cause(_excludes_zero(work_ends), _excludes_zero(rate_ends))
    return WorkChange(
        cause=cause,
        measure=measure,
        before=before_count,
        after=after_count,
        change_pct=_pct(work),
        interval_pct=(_pct(work_ends[0]), _pct(work_ends[1])),
        rate_change_pct=_pct(rate),
        rate_interval_pct=(_pct(rate_ends[0]), _pct(rate_ends[1])),
        unknown=None if cause else "the intervals are too wide to tell",
    )


def _cause(work_changed: bool, rate_changed: bool) -> Cause | None:
    if work_changed:
        return "both" if rate_changed else "work"
    return "rate" if rate_changed else None


def _excludes_zero(ends: tuple[float, float]) -> bool:
    return ends[0] > 0 or ends[1] < 0


def _pct(logarithm: float) -> float:
    return 100 * math.expm1(min(logarithm, 600))
