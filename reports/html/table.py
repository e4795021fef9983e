"""What the page needs at once: the tree's columns and rows, and each run's graphs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

from profile_codelet.profiler.model.profile import Row, Run
from profile_codelet.reports.columns.figure import FigureKind, RowFigure, RowInRun, row_in_runs
from profile_codelet.reports.columns.selection import shown_figures
from profile_codelet.reports.stacks.paths import UNFOLLOWED_NAME
from profile_codelet.reports.text import printable
from profile_codelet.reports.view import Outline, row_label, row_title

PageCell = float | str | tuple[float, str] | None
"""A pair is a value to sort by, and the text to show."""


class PageColumn(NamedTuple):
    title: str
    kind: FigureKind
    meaning: str
    value: Callable[[Row, list[RowInRun]], PageCell]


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
                printable(row_label(row, False)),
                row.id in open_rows,
                [it.value(row, runs) for it in columns],
            )
            for row, runs in ((row, row_in_runs(profile, row)) for row in profile.rows)
        ],
        "hotPath": sorted(outline.hot_path),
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
        "stacks": [(node.row, node.parent, round(node.own_s, 6)) for node in run.stacks],
    }


def _columns(outline: Outline) -> Iterator[PageColumn]:
    """The search box looks in the names and in the first column."""
    yield PageColumn("Module", "text", "The file of code", _module)
    runs = outline.profile.runs
    figures = sorted(shown_figures(outline), key=lambda figure: figure.position)
    for index, run in enumerate(runs):
        wanted = ("each",) if len(runs) > 1 else ("each", "none")
        for figure in figures:
            if figure.html and figure.html.compared in wanted and figure.has_column_in(index):
                yield _column(figure, [index], run.name if len(runs) > 1 else "")
    for figure in figures:
        if runs and figure.html and figure.html.compared == "one":
            yield _column(figure, range(len(runs)), "")


def _module(row: Row, _: list[RowInRun]) -> PageCell:
    return printable(row.module) if row.kind == "function" else None


def _column(figure: RowFigure, indices: Sequence[int], run_name: str) -> PageColumn:
    """Its value is that of the first of these runs to have one."""

    def value(_: Row, runs: list[RowInRun]) -> PageCell:
        for index in indices:
            if (found := figure.value(runs[index])) is not None:
                return _cell(figure, found)
        return None

    title = " ".join(filter(None, [figure.title, figure.unit, run_name]))
    return PageColumn(printable(title), figure.kind, figure.meaning, value)


def _cell(figure: RowFigure, value: Any) -> PageCell:
    """A number in its kind's usual format is left to the script, which keeps the page small."""
    if figure.kind == "text":
        return printable(figure.show(value))
    if figure.text is None:
        return round(cast(float, value), 4)
    sort_key = figure.html.sort_key if figure.html else None
    return sort_key(value) if sort_key else value, printable(figure.show(value))
