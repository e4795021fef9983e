"""The flat table of the hot loops, fitted to the terminal's width."""

from collections.abc import Iterator

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from profile_codelet.profiler.model.profile import Row
from profile_codelet.reports.columns.figure import NEVER_DROPPED, RowInRun
from profile_codelet.reports.columns.verdict import verdict_of
from profile_codelet.reports.places import marks_text, short_function, statement_place
from profile_codelet.reports.sections.work_table import UNKNOWN, WorkColumn, WorkTable, reason_of
from profile_codelet.reports.terminal.columns import TreeColumn, fit, shortened, span
from profile_codelet.reports.text import printable
from profile_codelet.reports.view import row_title

TITLE = "Hot loops"
# Further columns give way until the places have this much.
ENOUGH_PLACE_WIDTH = 48
# With less room than this beside the figures, each name goes on a line of its own above them.
LEAST_PLACE_WIDTH = 24
LEAST_FUNCTION_WIDTH = 6
MOST_TITLE_WIDTH = 12
SHARE_TITLES = {"Inclusive": "Incl.", "Elapsed": "Elaps."}
VERDICT_STYLES = {"finding": "yellow", "near_bound": "green", "unknown": "dim"}
VERDICT_TITLE = ("", "Verdict")


class LoopLines:
    """A line for each loop; or two, where `keeps_columns` or a narrow terminal needs them."""

    def __init__(self, table: WorkTable, width: int, keeps_columns: bool, has_marks: bool) -> None:
        self._table, self._width = table, width
        self._id_width = max(len("Loop"), *(len(str(at.row.loop_id)) for at in table.lines))
        widest = self._id_width + 1 + max(cell_len(_place(at.row)) for at in table.lines)
        widest = max(widest, len(TITLE) + 1)
        wanted_width = min(widest, ENOUGH_PLACE_WIDTH)
        offered = list(_columns(table, has_marks))
        columns, gap = fit(offered, width - wanted_width)
        room = width - span(columns, gap)
        self._is_stacked = room < min(widest, LEAST_PLACE_WIDTH) or (
            keeps_columns and len(columns) < len(offered)
        )
        if self._is_stacked:
            offered = [it for it in offered if it.title != VERDICT_TITLE]
            columns, gap = fit(offered, width)
        self._columns, self._gap = columns, gap
        self._name_width = 0 if self._is_stacked else min(widest, room)
        self.dropped_columns = len(offered) - len(columns)

    def __iter__(self) -> Iterator[Text]:
        gap, columns, lines = self._gap, self._columns, self._table.lines
        headers = [TITLE, f"{'Loop':>{self._id_width}} Place"]
        if self._is_stacked:
            yield Text(TITLE, "bold")
        for part, name in enumerate(headers):
            titles = "".join(gap + it.aligned(it.title[part]) for it in columns)
            yield Text((set_cell_size(name, self._name_width) + titles).rstrip(), "bold")
        yield Text("─" * min(self._width, self._name_width + span(columns, gap)), "dim")
        for index, at in enumerate(lines):
            is_new = not index or lines[index - 1].row is not at.row
            if self._is_stacked and is_new:
                yield self._title_line(at.row)
            line = self._name(at.row) if is_new and not self._is_stacked else Text()
            line.pad_right(self._name_width - line.cell_len)
            for column in columns:
                cell = column.cells[index]
                style = "dim" if cell == UNKNOWN else column.style
                style = _verdict_style(at) if column.title == VERDICT_TITLE else style
                line.append(gap).append(column.aligned(cell), style)
            line.rstrip()
            yield line

    def _name(self, row: Row) -> Text:
        place = _place(row, self._name_width - self._id_width - 1)
        return Text.assemble((f"{row.loop_id!s:>{self._id_width}} ", "cyan"), place)

    def _title_line(self, row: Row) -> Text:
        """It ends in the verdict of the last run that has the loop."""
        table = self._table
        last = max(index for index, at in enumerate(table.lines) if at.row is row)
        label = printable(table.verdicts[last]) if table.verdicts else ""
        tail = f"  {shortened(label, self._width // 2)}" if label else ""
        room = self._width - cell_len(tail)
        title = printable(row_title(row))
        if cell_len(title) > room:
            title = shortened(f"{printable(row.name)} - {_place(row)}", room)
        return Text.assemble((title, "cyan"), (tail, _verdict_style(table.lines[last])))


def _columns(table: WorkTable, has_marks: bool) -> Iterator[TreeColumn]:
    lines = table.lines
    if len(lines[0].profile.runs) > 1:
        yield TreeColumn(("", "Run"), [at.run.name for at in lines], NEVER_DROPPED, "text", "dim")
    for name, cells in table.shares.items():
        yield TreeColumn((SHARE_TITLES.get(name, name), "%"), cells, NEVER_DROPPED, "number", "")
    for column in table.columns:
        look, figure = column.look, column.figure
        cells = [look.abbreviations.get(cell, cell) for cell in column.cells]
        yield TreeColumn(_title(column), cells, look.drop_rank, figure.kind, look.style)
    if table.verdicts:
        yield TreeColumn(VERDICT_TITLE, table.verdicts, NEVER_DROPPED, "text", "")
    if has_marks and (reasons := table.reasons):
        marks = [_mark(reasons, at) for at in lines]
        yield TreeColumn(("", ""), marks, NEVER_DROPPED, "text", "dim")


def _verdict_style(at: RowInRun) -> str:
    return VERDICT_STYLES[verdict.kind] if (verdict := verdict_of(at)) else ""


def _mark(reasons: list[str], at: RowInRun) -> str:
    return f"[{reasons.index(reason) + 1}]" if (reason := reason_of(at)) else ""


def _title(column: WorkColumn) -> tuple[str, str]:
    """The name of an event is broken after its last hyphen."""
    if column.look.title:
        return column.look.title
    head, hyphen, tail = printable(column.figure.title).rpartition("-")
    return shortened(head + hyphen, MOST_TITLE_WIDTH), shortened(tail, MOST_TITLE_WIDTH)


def _place(row: Row, width: int | None = None) -> str:
    """`k.c:12 axpy`: the statement, and the function that it was written in, which gives way."""
    line, function = printable(statement_place(row)), printable(short_function(row))
    tail = marks_text(row)
    text = f"{line} {function}{tail}"
    if width is None or cell_len(text) <= width:
        return text
    room = width - cell_len(f"{line} {tail}")
    if room >= LEAST_FUNCTION_WIDTH:
        return f"{line} {set_cell_size(function, room - 1)}…{tail}"
    return shortened(line + tail, width)
