"""The registry's figures as columns of the tree, with two-line titles and a rank for dropping."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from profile_codelet.profiler.model.profile import Row
from profile_codelet.reports.columns.figure import (
    NEVER_DROPPED,
    FigureKind,
    InTerminal,
    RowFigure,
    RowInRun,
)
from profile_codelet.reports.columns.registry import MODULE_DROP_RANK
from profile_codelet.reports.columns.selection import shown_figures
from profile_codelet.reports.text import printable
from profile_codelet.reports.view import Outline, short_module

FIRST_DEFAULT_RANK = 100
MOST_CELL_WIDTH = 28
MODULE_TITLE = ("", "Module")


class TreeLine(NamedTuple):
    guide: str
    label: str
    row: Row
    is_callee: bool  # Shown beneath the row that calls it.
    runs: list[RowInRun]
    notes: str = ""  # They follow the label, and give way before it does.


class TreeColumn:
    def __init__(
        self, title: tuple[str, str], texts: list[str], drop_rank: int, kind: FigureKind, style: str
    ) -> None:
        self.title = tuple(map(printable, title))
        self.cells = [shortened(printable(text), MOST_CELL_WIDTH) for text in texts]
        self.width = max(map(cell_len, [*self.cells, *self.title]))
        self.drop_rank, self.kind, self.style = drop_rank, kind, style

    def aligned(self, cell: str) -> str:
        padding = " " * (self.width - cell_len(cell))
        return cell + padding if self.kind == "text" else padding + cell


def tree_columns(outline: Outline, lines: Sequence[TreeLine]) -> Iterator[TreeColumn]:
    runs = outline.profile.runs
    compared = len(runs) > 1
    if not compared:
        modules = [short_module(it.row) if it.row.kind == "function" else "" for it in lines]
        yield TreeColumn(MODULE_TITLE, modules, MODULE_DROP_RANK, "text", "dim")
    ranked = enumerate(shown_figures(outline), FIRST_DEFAULT_RANK)
    figures = sorted(ranked, key=lambda it: it[1].position)
    for index, run in enumerate(runs):
        for default_rank, figure in figures:
            look = figure.terminal_compared if compared else figure.terminal
            if look and figure.has_column_in(index):
                rank = look.drop_rank(outline) if callable(look.drop_rank) else look.drop_rank
                yield TreeColumn(
                    _title(figure, look, run.name if compared else None),
                    [figure.show(figure.value(line.runs[index]), look.text) for line in lines],
                    default_rank if rank is None else rank,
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


def fit(columns: list[TreeColumn], room: int) -> tuple[list[TreeColumn], str]:
    """The columns that there is room for, and the gap between them."""
    if span(columns, "  ") <= room:
        return columns, "  "
    for rank in sorted({it.drop_rank for it in columns} - {NEVER_DROPPED}, reverse=True):
        if span(columns, " ") > room:
            columns = [it for it in columns if it.drop_rank < rank]
    return columns, "  " if span(columns, "  ") <= room else " "


def span(columns: Sequence[TreeColumn], gap: str) -> int:
    return sum(column.width + len(gap) for column in columns)


def shortened(text: str, width: int) -> str:
    """Cuts the middle: names differ at both ends, and a loop's lines stand last."""
    if cell_len(text) <= width:
        return text
    tail = set_cell_size(text[::-1], (width - 1) // 2)[::-1]
    return set_cell_size(text, width - 1 - cell_len(tail)) + "…" + tail
