"""What the page's script needs to list the hot loops, and to draw them under a run's ceilings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from profile_codelet.profiler.model.ceilings import Ceilings, LevelCeiling
from profile_codelet.profiler.model.nest import Arithmetic, main_arithmetic
from profile_codelet.reports.columns.figure import RowInRun, row_in_runs
from profile_codelet.reports.columns.verdict import verdict_of
from profile_codelet.reports.columns.work import (
    bound_text,
    ceiling_of,
    ceiling_text,
    flops_per_byte,
)
from profile_codelet.reports.places import marks_text, short_function, statement_place
from profile_codelet.reports.sections.work_table import (
    MOST_LOOPS_ON_A_PAGE,
    HotLoops,
    reason_of,
    verdict_cell,
)
from profile_codelet.reports.text import (
    counted,
    format_count,
    format_rate,
    precision_name,
    printable,
)
from profile_codelet.reports.view import Outline, row_title


class Spot(NamedTuple):
    """A loop's place in the plot. Without any bytes it lies beyond the right edge."""

    flops_per_byte: float | None
    gflops: float


def roofline_data(outline: Outline) -> list[dict[str, object] | None]:
    """For each run; None if nothing is known of its loops. A loop has one number in all of them."""
    profile, hot = outline.profile, HotLoops(outline)
    rows = hot.first(min(MOST_LOOPS_ON_A_PAGE, len(hot.rows)))
    loops = [row_in_runs(profile, row) for row in rows]
    return [_run_data(loops, run) for run in range(len(profile.runs))]


def _run_data(loops: Sequence[list[RowInRun]], run: int) -> dict[str, object] | None:
    numbered = [(n, it) for n, it in enumerate(loops, 1) if it[run].work or verdict_of(it[run])]
    if not numbered:
        return None
    plotted = [runs[run] for _, runs in numbered if _spot(runs[run])]
    ceilings = loops[0][run].run.trace.subject.ceilings
    kinds = {kind for at in plotted if (kind := main_arithmetic(at.profile, at.row, run))}
    levels = ceilings.levels if ceilings else ()
    return {
        "loops": [_loop_data(number, runs, run) for number, runs in numbered],
        "levels": [(_level_label(it), it.gb_per_s) for it in levels],
        "peaks": list(_peaks(ceilings, kinds)) if ceilings else [],
        "note": _note(ceilings) if plotted else _no_plot_note([it[run] for _, it in numbered]),
    }


def _spot(at: RowInRun) -> Spot | None:
    work = at.work
    if not (work and work.flops and work.gflops) or work.bytes is None:
        return None
    return Spot(flops_per_byte(at), work.gflops) if min(work.flops, work.gflops) > 0 else None


def _loop_data(number: int, runs: list[RowInRun], run: int) -> dict[str, object]:
    at = runs[run]
    arithmetic, ceiling = main_arithmetic(at.profile, at.row, run), ceiling_of(at)
    bound = at.figures and at.figures.bound
    least, verdict = "≥" * at.is_partial, verdict_of(at)
    return {
        "number": number,
        "row": at.row.id,
        "title": printable(row_title(at.row)),
        "function": printable(short_function(at.row)),
        "place": printable(statement_place(at.row) + marks_text(at.row)),
        "trips": format_count(at.work.trips) if at.work and at.work.trips else "",
        "verdict": verdict and (verdict.kind, printable(verdict_cell(at)), printable(verdict.text)),
        "name": printable(at.row.name),
        "sharePct": round(at.figures.coverage_pct if at.figures else 0, 2),
        "spot": _spot(at),
        "spotBefore": _spot(runs[0]) if run else None,
        "elementBits": arithmetic and arithmetic.element_bits,
        "isVector": bool(arithmetic and arithmetic.vector_bits),
        "isPartial": at.is_partial,
        "ceilingPct": ceiling and ceiling.share_pct,
        "rate": least + rate if (rate := _rate_text(at)) else "unknown" * bool(at.work),
        "ceiling": least + printable(ceiling_text(ceiling)) if ceiling else "",
        "bound": bound_text(bound) if bound else "",
        "reason": printable(reason_of(at) or ""),
    }


def _rate_text(at: RowInRun) -> str | None:
    if at.work and at.work.gflops:
        return f"{format_rate(at.work.gflops)} GFLOP/s"
    return f"{format_rate(at.work.gb_per_s)} GB/s" if at.work and at.work.gb_per_s else None


def _level_label(level: LevelCeiling) -> str:
    return f"{printable(level.label)} {format_rate(level.gb_per_s)} GB/s"


def _peaks(ceilings: Ceilings, kinds: set[Arithmetic]) -> Iterator[tuple[str, float, int | None]]:
    """The widest for each precision in use, those of the narrower vectors in use, and the scalar.

    Each is its name, its rate and its element's size, which the scalar one has for any.
    """
    scalar_gflops = ceilings.peak_gflops(64, 0)
    yield f"scalar {format_rate(scalar_gflops)}", scalar_gflops, None
    for element_bits in sorted({kind.element_bits for kind in kinds} or {64}):
        used = (it.vector_bits for it in kinds if it.element_bits == element_bits)
        widths = sorted({ceilings.peaks[-1].vector_bits, *filter(None, used)}, reverse=True)
        by_rate = {ceilings.peak_gflops(element_bits, width): width for width in reversed(widths)}
        precision = precision_name(element_bits).removesuffix(" precision")
        for gflops, width in by_rate.items():
            if gflops > scalar_gflops:
                yield f"{precision}, {width}-bit {format_rate(gflops)}", gflops, element_bits


def _no_plot_note(loops: Sequence[RowInRun]) -> str:
    if not any(at.work for at in loops):
        return "Loops' work was not measured, so there is no roofline."
    return "No hot loop is known to do floating-point arithmetic, so there is nothing to plot."


def _note(ceilings: Ceilings | None) -> str:
    reading = "Rates are per thread, and bytes are those of loads and stores, whatever holds them."
    if ceilings is None:
        return (
            f"{reading} This profile has no ceilings: run profile-codelet probe, then record again."
        )
    source = "a quick probe" if ceilings.is_quick else "the probe"
    return f"{reading} The ceilings are from {source}, for {counted(ceilings.threads, 'thread')}."
