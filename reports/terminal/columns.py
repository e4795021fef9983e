"""The registry's figures as columns of the tree, with two-line titles and a rank for dropping."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

from profile_codelet.profiler.model.profile import Row
from profile_codelet.reports.columns.figure import FigureKind, InTerminal, RowFigure, RowInRun
from profile_codelet.reports.columns.registry import MODULE_DROP_RANK
from profile_codelet.reports.columns.selection import shown_figures
from profile_codelet.reports.text import printable
from profile_codelet.reports.view import Outline, short_module

FIRST_DEFAULT_RANK = 100


class TreeLine(NamedTuple):
    guide: str
    row: Row
    is_callee: bool  # Shown beneath the row that calls it.
    runs: list[RowInRun]


class TreeColumn(NamedTuple):
    title: tuple[str, str]
    drop_rank: int
    text: Callable[[TreeLine], str]
    kind: FigureKind
    style: str


MODULE_COLUMN = TreeColumn(
    ("", "Module"),
    MODULE_DROP_RANK,
    lambda line: short_module(line.row) if line.row.kind == "function" else "",
    "text",
    "dim",
)


def tree_columns(outline: Outline) -> Iterator[TreeColumn]:
    runs = outline.profile.runs
    compared = len(runs) > 1
    if not compared:
        yield MODULE_COLUMN
    ranked = zip(shown_figures(outline), count(FIRST_DEFAULT_RANK))
    figures = sorted(ranked, key=lambda it: it[0].position)
    for index, run in enumerate(runs):
        for figure, default_rank in figures:
            look = figure.terminal_compared if compared else figure.terminal
            if look and figure.has_column_in(index):
                rank = look.drop_rank(outline) if callable(look.drop_rank) else look.drop_rank
                top, bottom = _title(figure, look, run.name if compared else None)
                yield TreeColumn(
                    (printable(top), printable(bottom)),
                    default_rank if rank is None else rank,
                    _text_of(figure, look, index),
                    figure.kind,
                    look.style,
                )


def _title(figure: RowFigure, look: InTerminal, run_name: str | None) -> tuple[str, str]:
    if isinstance(look.title, tuple):
        return look.title
    if run_name is not None:
        return run_name, look.title or f"{figure.title} {figure.unit}".strip()
    title = look.title or figure.title
    return (title, figure.unit) if figure.unit else ("", title)


def _text_of(figure: RowFigure, look: InTerminal, run: int) -> Callable[[TreeLine], str]:
    return lambda line: figure.show(figure.value(line.runs[run]), look.text)
