"""The table of the hot loops' work, fitted to the terminal's width."""

from collections.abc import Iterator

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from profile_codelet.profiler.model.profile import Row
from profile_codelet.reports.blocks import Block, Paragraph
from profile_codelet.reports.columns.figure import NEVER_DROPPED, RowInRun
from profile_codelet.reports.sections.work_table import (
    TITLE,
    UNKNOWN,
    WorkColumn,
    WorkTable,
    reason_of,
    time_text,
    work_table,
)
from profile_codelet.reports.terminal.columns import TreeColumn, fit, shortened, span
from profile_codelet.reports.text import printable
from profile_codelet.reports.view import Outline, row_place, row_title

MOST_LOOPS = 8
MOST_LINES_COMPARED = 12
# With less room than this beside the figures, each name goes on a line of its own above them.
LEAST_NAME_WIDTH = 24
LEAST_FUNCTION_WIDTH = 20
MOST_TITLE_WIDTH = 12


def terminal_work_table(outline: Outline) -> WorkTable:
    runs = max(1, len(outline.profile.runs))
    return work_table(outline, max(1, min(MOST_LOOPS, MOST_LINES_COMPARED // runs)))


def work_lines(table: WorkTable, width: int) -> Iterator[Text]:
    if not table.columns:
        return
    columns = list(_columns(table))
    is_stacked = width - span(columns, " ") < LEAST_NAME_WIDTH
    widest = 0 if is_stacked else max(len(TITLE), *(cell_len(_name(at.row)) for at in table.lines))
    if is_stacked:
        columns, gap = fit(columns, width)
        yield Text(TITLE, "bold")
    else:
        gap = "  " if widest + span(columns, "  ") <= width else " "
    name_width = min(widest, width - span(columns, gap))
    for part, name in enumerate(["", "" if is_stacked else TITLE]):
        titles = "".join(gap + it.aligned(it.title[part]) for it in columns)
        yield Text((name.ljust(name_width) + titles).rstrip(), "bold")
    yield Text("─" * min(width, name_width + span(columns, gap)), "dim")
    for index, at in enumerate(table.lines):
        is_new = not index or table.lines[index - 1].row is not at.row
        if is_stacked and is_new:
            yield Text(_name(at.row, width), "cyan")
        name = _name(at.row, name_width) if is_new and not is_stacked else ""
        line = Text(set_cell_size(name, name_width))
        for column in columns:
            cell = column.cells[index]
            line.append(gap).append(column.aligned(cell), "dim" * (cell == UNKNOWN) or column.style)
        line.rstrip()
        yield line


def work_notes(table: WorkTable) -> list[Block]:
    if not table.columns:
        return table.nothing_known
    reasons = (f"[{number}] {reason}" for number, reason in enumerate(table.reasons, 1))
    return [Paragraph(text, "quiet") for text in (*reasons, table.key)]


def _columns(table: WorkTable) -> Iterator[TreeColumn]:
    lines = table.lines
    if len(lines[0].profile.runs) > 1:
        yield TreeColumn(("", "Run"), [at.run.name for at in lines], NEVER_DROPPED, "text", "dim")
    yield TreeColumn(("Own", "%"), list(map(time_text, lines)), NEVER_DROPPED, "number", "")
    for column in table.columns:
        look, figure = column.look, column.figure
        cells = [look.abbreviations.get(cell, cell) for cell in column.cells]
        yield TreeColumn(_title(column), cells, look.drop_rank, figure.kind, look.style)
    if reasons := table.reasons:
        marks = [_mark(reasons, at) for at in lines]
        yield TreeColumn(("", ""), marks, NEVER_DROPPED, "text", "dim")


def _mark(reasons: list[str], at: RowInRun) -> str:
    return f"[{reasons.index(reason) + 1}]" if (reason := reason_of(at)) else ""


def _title(column: WorkColumn) -> tuple[str, str]:
    """The name of an event is broken after its last hyphen."""
    if column.look.title:
        return column.look.title
    head, hyphen, tail = printable(column.figure.title).rpartition("-")
    return shortened(head + hyphen, MOST_TITLE_WIDTH), shortened(tail, MOST_TITLE_WIDTH)


def _name(row: Row, width: int | None = None) -> str:
    """The loop's id always stays: first its place gives way, then the function's name."""
    title = printable(row_title(row))
    if width is None or cell_len(title) <= width:
        return title
    function, place = printable(row.function), printable(row_place(row))
    for tail in (f", {row.name} - {place}", f", {row.name}"):
        room = width - cell_len(tail)
        if room >= min(cell_len(function), LEAST_FUNCTION_WIDTH):
            break
    return shortened(shortened(function, max(2, room)) + printable(tail), width)
