"""The tree with its guides, fitted to the terminal's width."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from profile_codelet.profiler.model.profile import Row
from profile_codelet.reports.columns.figure import NEVER_DROPPED, row_in_runs
from profile_codelet.reports.terminal.columns import (
    MODULE_COLUMN,
    TreeColumn,
    TreeLine,
    tree_columns,
)
from profile_codelet.reports.text import printable
from profile_codelet.reports.view import Outline, row_label, short_module

HOT_STYLE = "bold red"
VERDICT_STYLES = {"faster": "green", "slower": "red", "appeared": "yellow", "vanished": "yellow"}
# Columns are dropped until the names fit or have this much; function names are then shortened.
ENOUGH_NAME_WIDTH = 44
LEAST_NAME_WIDTH = 16
LEAST_MODULE_WIDTH = 7
MOST_CELL_WIDTH = 28
LEAST_OPTIONS_WIDTH = 24


class FilledColumn(NamedTuple):
    column: TreeColumn
    cells: list[str]
    width: int


def tree_lines(outline: Outline, width: int) -> Iterator[Text]:
    lines = list(_lines_below(outline, None, ""))
    labels = [printable(_label(outline, line)) for line in lines]
    needs = _widths(lines, labels)
    if not outline.profile.runs:
        for line, label in zip(lines, labels, strict=True):
            yield Text.assemble((line.guide, "dim"), (label, "" if line.row.depth else "bold"))
        return
    columns = [_fill(column, lines) for column in tree_columns(outline)]
    columns, gap = _fit(columns, width - _wanted_width(lines, needs, width))
    lacks_modules = all(it.column is not MODULE_COLUMN for it in columns)
    if lacks_modules and len({it.row.module for it in lines if it.row.address is not None}) > 1:
        needs = _widths(lines, _with_modules(lines, labels, width))
        columns, gap = _fit(columns, width - _wanted_width(lines, needs, width))
        labels = _with_modules(lines, labels, width - _span(columns, gap))
    room = width - _span(columns, gap)
    name_width = max(LEAST_NAME_WIDTH, min(max(needs, default=0), room))
    options_width = room - name_width - len(gap)
    has_options = options_width >= LEAST_OPTIONS_WIDTH and any(
        it.row.compilation_options for it in lines
    )
    for part, (name, options) in enumerate([("", ""), ("Name", "Compilation options")]):
        titles = "".join(gap + _aligned(it.column.title[part], it) for it in columns)
        header = name.ljust(name_width) + titles + (gap + options if has_options else "")
        yield Text(header.rstrip(), "bold")
    yield Text("─" * (width if has_options else name_width + _span(columns, gap)), "dim")
    for index, (line, label) in enumerate(zip(lines, labels, strict=True)):
        hot = line.row.id in outline.hot_path and not line.is_callee
        text = _name_cell(line, label, name_width, hot)
        for filled in columns:
            cell = filled.cells[index]
            style = filled.column.style
            if filled.column.kind == "change":
                style = VERDICT_STYLES.get(cell.rpartition(" ")[2], style)
            text.append(gap).append(_aligned(cell, filled), "red" if hot and "█" in cell else style)
        if has_options and line.row.compilation_options and not line.is_callee:
            options = shortened(printable(line.row.compilation_options), options_width)
            text.append(gap).append(options, "dim")
        text.rstrip()
        yield text


def _lines_below(outline: Outline, parent: Row | None, guide: str) -> Iterator[TreeLine]:
    loops = outline.children.get(parent.id if parent else None, [])
    calls = outline.callees(parent) if parent else []
    entries: list[tuple[Row, list[float | None] | None]] = [*((row, None) for row in loops), *calls]
    for position, (row, call_pct) in enumerate(entries, 1):
        branch, stem = ("└─", "  ") if position == len(entries) else ("├─", "│ ")
        runs = row_in_runs(outline.profile, row, call_pct)
        yield TreeLine(guide + branch if parent else "", row, call_pct is not None, runs)
        if call_pct is None and not outline.is_folded(row):
            yield from _lines_below(outline, row, guide + stem if parent else "")


def _label(outline: Outline, line: TreeLine) -> str:
    mark = "→" if line.is_callee else outline.mark(line.row)
    return f"{mark} {row_label(line.row, with_module=False)}"


def _wanted_width(lines: Sequence[TreeLine], needs: Sequence[int], width: int) -> int:
    loop_needs = [need for line, need in zip(lines, needs, strict=True) if line.row.kind == "loop"]
    return max(
        min(max(needs, default=0), ENOUGH_NAME_WIDTH), min(max(loop_needs, default=0), width // 2)
    )


def _with_modules(lines: Sequence[TreeLine], labels: Sequence[str], width: int) -> list[str]:
    """For a tree too narrow to have the column: a function's module gets what its name leaves."""
    return [_with_module(line, label, width) for line, label in zip(lines, labels, strict=True)]


def _with_module(line: TreeLine, label: str, width: int) -> str:
    spare = width - cell_len(label) - len(" ()")
    if line.guide or line.row.address is None or spare < LEAST_MODULE_WIDTH:
        return label
    return f"{label} ({shortened(printable(short_module(line.row)), spare)})"


def _widths(lines: Sequence[TreeLine], labels: Sequence[str]) -> list[int]:
    return [cell_len(line.guide + label) for line, label in zip(lines, labels, strict=True)]


def _name_cell(line: TreeLine, label: str, width: int, hot: bool) -> Text:
    """Under a deep nest the guide gives way before the label does."""
    guide = line.guide
    guide_width = max(width - cell_len(label), width // 4)
    if len(guide) > guide_width:
        guide = "…" + guide[len(guide) - guide_width + 1 :]
    label_width = width - len(guide)
    style = HOT_STYLE if hot else "italic" if line.is_callee else ""
    label = set_cell_size(shortened(label, label_width), label_width)
    return Text.assemble((guide, "dim"), (label, style))


def shortened(text: str, width: int) -> str:
    """Cuts the middle: names differ at both ends, and a loop's lines stand last."""
    if cell_len(text) <= width:
        return text
    tail = set_cell_size(text[::-1], (width - 1) // 2)[::-1]
    return set_cell_size(text, width - 1 - cell_len(tail)) + "…" + tail


def _fill(column: TreeColumn, lines: Sequence[TreeLine]) -> FilledColumn:
    cells = [shortened(printable(column.text(line)), MOST_CELL_WIDTH) for line in lines]
    return FilledColumn(column, cells, max(map(cell_len, [*cells, *column.title])))


def _fit(columns: list[FilledColumn], room: int) -> tuple[list[FilledColumn], str]:
    if _span(columns, "  ") <= room:
        return columns, "  "
    for rank in sorted({it.column.drop_rank for it in columns} - {NEVER_DROPPED}, reverse=True):
        if _span(columns, " ") > room:
            columns = [it for it in columns if it.column.drop_rank < rank]
    return columns, "  " if _span(columns, "  ") <= room else " "


def _span(columns: Sequence[FilledColumn], gap: str) -> int:
    return sum(filled.width + len(gap) for filled in columns)


def _aligned(cell: str, filled: FilledColumn) -> str:
    padding = " " * (filled.width - cell_len(cell))
    return cell + padding if filled.column.kind == "text" else padding + cell
