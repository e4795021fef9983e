"""What the page needs at once: the tree's columns and rows, and each run's graphs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from profile_codelet.profiler.model.profile import Run
from profile_codelet.reports.columns.figure import FigureKind, RowFigure, RowInRun, row_in_runs
from profile_codelet.reports.columns.selection import shown_figures
from profile_codelet.reports.html.roofline import roofline_data
from profile_codelet.reports.places import notes_text
from profile_codelet.reports.stacks.paths import UNFOLLOWED_NAME, python_label, python_places
from profile_codelet.reports.text import printable
from profile_codelet.reports.view import Outline, row_label, row_title

PageCell = float | str | tuple[float, str] | None
"""A pair is a value to sort by, and the text to show."""


class PageColumn(NamedTuple):
    title: str
    kind: FigureKind
    meaning: str
    cells: list[PageCell]


def table_data(outline: Outline) -> dict[str, object]:
    profile = outline.profile
    columns = list(_columns(outline))
    open_rows = {row.parent for row in outline.shown}
    hot_loops = outline.hot_loops(8)
    return {
        "columns": [(column.title, column.kind, column.meaning) for column in columns],
        "rows": [
            (
                row.parent,
                printable(row_label(row, False) + notes_text(row)),
                row.id in open_rows,
                cells,
            )
            for row, *cells in zip(profile.rows, *(it.cells for it in columns), strict=True)
        ],
        "hotPath": sorted(outline.hot_path),
        "rooflines": roofline_data(outline),
        "unfollowedName": UNFOLLOWED_NAME,
        "runs": [
            {
                **_run_data(run),
                "timelines": [
                    (row.id, printable(row_title(row)), rounded(figures.timeline_s))
                    for row in hot_loops
                    if (figures := row.runs[index])
                ],
            }
            for index, run in enumerate(profile.runs)
        ],
    }


def rounded(seconds: tuple[float, ...]) -> list[float]:
    return [round(value, 5) for value in seconds]


def _run_data(run: Run) -> dict[str, object]:
    recording = run.trace.recording
    return {
        "name": printable(f"{run.name} ({run.file})" if run.file else run.name),
        "startS": recording.delay_s,
        "wallS": recording.wall_s,
        "stacks": [
            (node.row, node.parent, round(node.own_s, 6), node.python) for node in run.stacks
        ],
        "pythonFrames": [printable(python_label(it)) for it in python_places(run)],
    }


def _columns(outline: Outline) -> Iterator[PageColumn]:
    """The search box looks in the names and in the first column."""
    profile, runs = outline.profile, outline.profile.runs
    modules: list[PageCell] = [
        printable(row.module) if row.kind == "function" else None for row in profile.rows
    ]
    yield PageColumn("Module", "text", "The file of code", modules)
    rows = [row_in_runs(profile, row) for row in profile.rows]
    figures = sorted(shown_figures(outline), key=lambda figure: figure.position)
    wanted = ("each",) if len(runs) > 1 else ("each", "none")
    for index, run in enumerate(runs):
        for figure in figures:
            if figure.html in wanted and figure.has_column_in(index):
                cells = [_cell(figure, [row[index]]) for row in rows]
                yield _column(figure, cells, run.name if len(runs) > 1 else "")
    for figure in figures:
        if runs and figure.html == "one":
            yield _column(figure, [_cell(figure, row) for row in rows], "")


def _column(figure: RowFigure, cells: list[PageCell], run_name: str) -> PageColumn:
    title = " ".join(filter(None, [figure.title, figure.unit, run_name]))
    return PageColumn(printable(title), figure.kind, figure.meaning, cells)


def _cell(figure: RowFigure, runs: Sequence[RowInRun]) -> PageCell:
    """The value in the first of these runs to have one."""
    at = next((it for it in runs if figure.value(it) is not None), None)
    if at is None:
        return None
    value = figure.value(at)
    if figure.kind == "text":
        return printable(figure.show(value))
    if figure.text is None:
        # The script formats it, which keeps the page small.
        return round(cast(float, value), 4)
    order = value.after_s - value.before_s if figure.kind == "change" else value
    return order, printable(figure.shown_at(at))
