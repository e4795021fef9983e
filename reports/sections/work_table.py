"""The table of the hot loops' work, as text that each format lays out in its own way."""

from collections.abc import Iterator
from typing import NamedTuple

from profile_codelet.profiler.model.profile import Row
from profile_codelet.reports.blocks import Block, Paragraph, Table
from profile_codelet.reports.columns.figure import InWorkTable, RowFigure, RowInRun, row_in_runs
from profile_codelet.reports.columns.selection import flat_figures
from profile_codelet.reports.view import (
    DEFAULT_MIN_COVERAGE_PCT,
    Outline,
    is_runtime,
    own_pct,
    row_title,
)

TITLE = "Work of the hot loops"
UNKNOWN = "?"
LEAST_OWN_PCT = 1.0
MOST_LOOPS_ON_A_PAGE = 20


class WorkColumn(NamedTuple):
    figure: RowFigure
    look: InWorkTable
    cells: list[str]


class WorkTable(NamedTuple):
    """It has a line for each loop in each run that has the loop."""

    lines: list[RowInRun]
    columns: list[WorkColumn]
    left_out: int  # Hot loops for which there was no room.

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(reason_of, self.lines))))

    @property
    def key(self) -> str:
        """How to read it."""
        marks = {cell[:1] for column in self.columns for cell in column.cells}
        first = self.lines[0]
        repeated = any(sum(run.trace.rounds_by_repeat) > 1 for run in first.profile.runs)
        once = "repetition" if first.run.trace.subject.codelet else "run"
        parts = ["Figures include inner loops"]
        parts += ["rates are per thread"] * any(at.work for at in self.lines)
        parts += [f"iterations per {once}"] * (repeated and len(first.profile.runs) > 1)
        parts += ["≥ is a partial sum"] * ("≥" in marks)
        more = f" {self.left_out:,} more are hot: see --all." if self.left_out else ""
        return "; ".join(parts) + "." + more

    @property
    def nothing_known(self) -> list[Block]:
        """What is said in place of a table that has no column."""
        text = f"The hot loops' work is unknown: {'; '.join(self.reasons)}."
        return [Paragraph(text, "quiet")] if self.reasons else []


def reason_of(at: RowInRun) -> str | None:
    """Why figures are missing or partial."""
    if not at.work:
        return None
    partial = f"{at.work.uncounted_pct:.0f}% of its time was not counted" if at.is_partial else None
    return at.work.unknown or partial


def measured_loops(outline: Outline) -> list[Row]:
    """The hot loops that have work or events, by their own time."""
    least_pct = outline.view.min_coverage_pct
    least_pct = least_pct if _asks_for_more(outline) else max(least_pct, LEAST_OWN_PCT)
    loops = []
    for row in outline.shown:
        if row.parent is None:
            is_folded = bool(least_pct) and is_runtime(row)
        elif not is_folded and any(it and (it.work or it.bound or it.events) for it in row.runs):
            loops.append(row)
    hot = (row for row in loops if own_pct(row) and own_pct(row) >= least_pct)
    return sorted(hot, key=own_pct, reverse=True)


def work_table(outline: Outline, most_loops: int) -> WorkTable:
    loops = measured_loops(outline)
    listed = loops if _asks_for_more(outline) else loops[:most_loops]
    lines = [at for row in listed for at in row_in_runs(outline.profile, row) if at.figures]
    columns = list(_columns(outline, lines)) if lines else []
    return WorkTable(lines, columns, len(loops) - len(listed))


def work_blocks(outline: Outline) -> list[Block]:
    """For Markdown and HTML, which have room for every column."""
    table = work_table(outline, MOST_LOOPS_ON_A_PAGE)
    if not table.columns:
        return table.nothing_known
    compared = len(outline.profile.runs) > 1
    records = [
        {
            "Loop": row_title(at.row),
            **({"Run": at.run.name} if compared else {}),
            "Own time (%)": time_text(at),
        }
        for at in table.lines
    ]
    names = [*records[0], *(column.figure.title for column in table.columns)]
    rows = [
        [*record.values(), *(column.cells[index] for column in table.columns)]
        + ([reason_of(at) or ""] if table.reasons else [])
        for index, (at, record) in enumerate(zip(table.lines, records, strict=True))
    ]
    names += ["Why unknown"] * bool(table.reasons)
    return [Table(names, rows, TITLE), Paragraph(table.key, "quiet")]


def time_text(at: RowInRun) -> str:
    return f"{at.figures.coverage_pct:.1f}" if at.figures else ""


def _asks_for_more(outline: Outline) -> bool:
    return outline.view.min_coverage_pct < DEFAULT_MIN_COVERAGE_PCT


def _columns(outline: Outline, lines: list[RowInRun]) -> Iterator[WorkColumn]:
    """Those in which some line has a figure."""
    for figure in flat_figures(outline.profile):
        if (look := figure.work_table) and any(texts := list(map(figure.shown_at, lines))):
            cells = [
                text or (UNKNOWN if look.is_expected and at.work else "")
                for text, at in zip(texts, lines, strict=True)
            ]
            yield WorkColumn(figure, look, cells)
